package adapter

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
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
		// wokenFor is the status of the last event that made the kubelet sync a pod.
		wokenFor *pleg.PodStatus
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
			if a.onlyWakesAgain(event, wokenFor) {
				klog.FromContext(ctx).V(2).Info("PLEG event shares the sync of the one before", "type", event.Type,
					"pod", klog.KRef(event.Pod.Namespace, event.Pod.Name), "podUID", event.Pod.UID, "containerID", event.Container.ID)
				continue
			}
			if event.Type == pleg.ContainerStarted || event.Type == pleg.ContainerDied {
				wokenFor = event.Pod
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

// onlyWakesAgain reports whether an event would cost a sync that can find nothing new. All that a
// kubelet does with a start is to wake the pod's worker, which reads that status or a later one.
func (a *Adapter) onlyWakesAgain(event pleg.Event, wokenFor *pleg.PodStatus) bool {
	return event.Type == pleg.ContainerStarted && event.Pod == wokenFor && a.hasWorkers.Load()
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
