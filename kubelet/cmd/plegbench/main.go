// Command plegbench runs the scenario suite of package bench on the kubelet's
// own PLEG, in both its modes, on plegkit's, and on the floors. See docs/benchmarks.md.
package main

import (
	"context"
	"slices"

	"github.com/plegkit/plegkit/bench"
	"github.com/plegkit/plegkit/kubelet/test/stock"
	"github.com/plegkit/plegkit/pleg"
)

func main() {
	sides := []bench.Side{kubelet("kubelet-generic", false), kubelet("kubelet-evented", true), bench.Relist(), bench.Evented()}
	bench.Main(slices.Concat(sides, bench.EventedVariants(), bench.Floors())...)
}

func kubelet(name string, evented bool) bench.Side {
	return bench.Side{Name: name, Baseline: true, Evented: evented, Run: func(ctx context.Context, host *bench.Host) error {
		stack, err := stock.Dial(ctx, host.Endpoint(), stock.Options{
			Dir: host.TempDir(), Evented: evented, Period: host.Period(), OnList: host.ReportList,
		})
		if err != nil {
			return err
		}
		host.SetHealthCheck(stack.PLEG.Healthy)
		stack.Start(ctx)
		// The kubelet never closes this channel.
		for event := range stack.PLEG.Watch() {
			id, _ := event.Data.(string)
			host.ReportEvent(pleg.EventType(event.Type), id)
		}
		return stack.Close()
	}}
}
