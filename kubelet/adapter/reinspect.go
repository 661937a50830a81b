package adapter

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/pleg"
)

// postponeFor is a pod worker's own back-off after an error.
const postponeFor = 10 * time.Second

// reinspections slows those of pods whose updates the guard holds back. The
// kubelet asks for one after every attempt at a resize, and its PodSync starts the
// next attempt. As the guard refuses at once, each such pod would otherwise fail a
// sync every period, for minutes.
type reinspections struct {
	generator pleg.Generator

	mu        sync.Mutex
	postponed sets.Set[string]
}

func (r *reinspections) request(podUID string) {
	heldBack := func(p pleg.Problem) bool { return p.Reason == pleg.ReasonUpdateCut && p.Pod.UID == podUID }
	if !slices.ContainsFunc(r.generator.Health().Problems, heldBack) {
		r.generator.RequestReinspect(podUID)
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.postponed.Insert(podUID)
}

// run passes the postponed requests on until ctx ends. None may be dropped: another
// of the pod's containers may have been resized.
func (r *reinspections) run(ctx context.Context, clock clock.Clock) {
	timer := clock.NewTimer(postponeFor)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C():
		}
		r.mu.Lock()
		due := r.postponed.UnsortedList()
		r.postponed.Clear()
		r.mu.Unlock()
		for _, podUID := range due {
			r.generator.RequestReinspect(podUID)
		}
		timer.Reset(postponeFor)
	}
}
