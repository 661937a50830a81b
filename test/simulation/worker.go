package simulation

import (
	"slices"
	"time"

	"github.com/plegkit/plegkit/internal/engine"
	"github.com/plegkit/plegkit/pleg"
)

// worker keeps one container of its pod running, the way that the kubelet's pod
// worker does: each sync acts on a status newer than the end of the last sync.
// Unlike the kubelet's it has no timer to fall back on, so a lost wake-up shows.
type worker struct {
	pod      *pod
	lastSync time.Time
	// woken is a wake-up that came during a sync.
	syncing, woken bool
}

func (s *sim) startWorker(pod *pod) {
	pod.worker = &worker{pod: pod}
	s.wakeWorker(pod.worker)
	// Probes and updates of the pod wake a worker too, at the worst of times.
	s.often(6*time.Second, func() { s.wakeWorker(pod.worker) })
}

func (s *sim) wakeWorker(w *worker) {
	if w.syncing {
		w.woken = true
		return
	}
	w.syncing = true
	s.startReader(&reader{pod: w.pod, t: w.lastSync, done: func(status *pleg.PodStatus, err error) {
		s.after(s.upTo(usualLatency), func() { s.sync(w, status, err) })
	}})
}

func (s *sim) sync(w *worker, status *pleg.PodStatus, err error) {
	isRunning := func(c pleg.Container) bool { return c.State == pleg.StateRunning }
	if err != nil || s.users.retired || slices.ContainsFunc(status.Containers, isRunning) {
		s.endSync(w)
		return
	}
	if w.pod.runningContainer() != nil {
		s.fail(honestFreshness, w.pod.uid, "the worker starts a container twice: %s is running", w.pod.runningContainer().id)
		return
	}

	for _, container := range status.Containers {
		if item := s.node.byID[container.ID]; item.stage == exited && s.chance(0.7) {
			s.advance(item, gone)
		}
	}
	s.tally["worker starts"]++
	container := s.addItem(w.pod, false, created)
	s.after(s.upTo(pick(s, []time.Duration{usualLatency, time.Second})), func() {
		if container.stage == created {
			s.advance(container, running)
		}
		if s.chance(0.5) {
			s.request(engine.Request{PodUID: w.pod.uid, Relist: true})
		}
		w.woken = w.woken || s.chance(0.5)
		s.endSync(w)
	})
}

func (s *sim) endSync(w *worker) {
	w.lastSync, w.syncing = s.now, false
	if w.woken {
		w.woken = false
		s.wakeWorker(w)
	}
}

func (p *pod) runningContainer() *item {
	for _, item := range p.items {
		if !item.sandbox && item.stage == running {
			return item
		}
	}
	return nil
}
