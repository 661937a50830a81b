package adapter

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	kubepleg "k8s.io/kubernetes/pkg/kubelet/pleg"

	"github.com/plegkit/plegkit/pleg"
)

// forward passes events to the kubelet. It blocks while the kubelet does not
// read: the subscription folds its backlog, so nothing is lost.
//
// A pod gets at most one PodSync a period, as from the kubelet's PLEG. A resize
// that keeps failing asks for a reinspection on every sync, whose PodSync starts
// the next sync, and nothing else slows that loop.
func (a *Adapter) forward(ctx context.Context, events <-chan pleg.Event) {
	var (
		// paced holds the pods that had a PodSync in this period, and whether
		// another is due at its end.
		paced     = map[string]bool{}
		periodEnd <-chan time.Time
	)
	for {
		if periodEnd == nil && len(paced) > 0 {
			periodEnd = a.clock.After(a.period)
		}
		select {
		case event, open := <-events:
			if !open {
				return
			}
			if event.Type != pleg.PodSync {
				a.send(ctx, event.Pod.UID, kubepleg.PodLifeCycleEventType(event.Type), event.Container.ID)
				continue
			}
			_, pending := paced[event.Pod.UID]
			paced[event.Pod.UID] = pending
			if !pending {
				a.send(ctx, event.Pod.UID, kubepleg.PodSync, "")
			}
		case <-periodEnd:
			periodEnd = nil
			for uid, pending := range paced {
				if !pending {
					delete(paced, uid)
					continue
				}
				paced[uid] = false
				a.send(ctx, uid, kubepleg.PodSync, "")
			}
		}
	}
}

func (a *Adapter) send(ctx context.Context, podUID string, eventType kubepleg.PodLifeCycleEventType, containerID string) {
	event := &kubepleg.PodLifecycleEvent{ID: types.UID(podUID), Type: eventType}
	if containerID != "" {
		event.Data = containerID
	}
	select {
	case a.events <- event:
	case <-ctx.Done():
	}
}
