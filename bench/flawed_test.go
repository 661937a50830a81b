package bench_test

import (
	"context"
	"time"

	"github.com/plegkit/plegkit/bench"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/relist"
)

// Sides with known flaws, which the suite must find.

const (
	wastedAllocations = 5000
	wastedHeap        = 8e6
)

// newWasteful makes wastedAllocations on each list, and keeps wastedHeap bytes.
func newWasteful(runtime pleg.EventRuntime, options pleg.Options) (pleg.Generator, error) {
	generator, err := relist.New(runtime, options)
	if err != nil {
		return nil, err
	}
	const blockSize = 64
	blocks := make([]*[blockSize]byte, (wastedHeap-wastedAllocations*blockSize)/8)
	generator.Observe(context.Background(), pleg.Observer{ListDone: func(pleg.ListTiming) {
		for i := range wastedAllocations {
			blocks[i] = new([blockSize]byte)
		}
	}})
	return generator, nil
}

func reportOnlyLists(ctx context.Context, host *bench.Host) error {
	for ; ctx.Err() == nil; time.Sleep(host.Period()) {
		host.ReportList()
	}
	return nil
}
