package shims

import (
	"context"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/internal/calls/safely"
	"github.com/plegkit/plegkit/internal/runtimes/extras"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

// learnShare divides the timeout. After that much silence it is worth a call to know the shim.
const learnShare = 4

// shimKinds tells runc's shim from those of VMs and gVisor, whose statistics are slow by right.
// It is safe for concurrent use.
type shimKinds struct {
	// reader is nil if the runtime has no verbose status.
	reader extras.ProcessReader
	clock  clock.Clock

	mu sync.Mutex
	// told holds a verbose status's answer, by sandbox id.
	told map[string]pleg.Process
}

func newShimKinds(stats extras.StatsLister, clk clock.Clock) *shimKinds {
	reader, _ := stats.(extras.ProcessReader)
	return &shimKinds{reader: reader, clock: clk, told: map[string]pleg.Process{}}
}

// learnIfSilent reads a container's verbose status, which calls no shim, unless answered is called first.
func (k *shimKinds) learnIfSilent(ctx context.Context, sandbox Sandbox, silence time.Duration) (answered func()) {
	if k.reader == nil || sandbox.mayBeEmpty() {
		return func() {}
	}
	ctx, answered = context.WithCancel(ctx)
	timer := k.clock.NewTimer(silence)
	go func() {
		defer timer.Stop()
		select {
		case <-ctx.Done():
			return
		case <-timer.C():
		}
		// If it fails, the handler's name is all there is to go by.
		process, _ := safely.Result(func() (pleg.Process, error) { return k.reader.ContainerProcess(ctx, sandbox.Occupant) })
		k.mu.Lock()
		defer k.mu.Unlock()
		k.told[sandbox.ID] = process
	}()
	return answered
}

func (k *shimKinds) mayBeAnother(sandbox Sandbox) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	told := k.told[sandbox.ID]
	return reply.UnderAnotherShim(told) || !reply.UnderRunc(told) && sandbox.Handler != ""
}
