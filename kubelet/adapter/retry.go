package adapter

import (
	"context"

	"github.com/plegkit/plegkit/pleg"
)

// retryFailingStatuses has each failing status read again every period, as the kubelet's
// PLEG does. The generator's back-off would keep a pod that has recovered from its sync.
func (a *Adapter) retryFailingStatuses(ctx context.Context) {
	timer := a.clock.NewTimer(a.period)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C():
		}
		for _, problem := range a.brief.Health().Problems {
			if problem.Reason == pleg.ReasonStatusFailing {
				a.generator.RequestRelist(problem.Pod.UID)
			}
		}
		timer.Reset(a.period)
	}
}
