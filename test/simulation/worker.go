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
	// terminating is set, for good, when the pod is deleted.
	terminating bool
	waiting     *reader
}

// bestKnownAfter is how long a terminating worker waits for a fresh status of a stuck pod.
const bestKnownAfter = 3 * time.Second

func (s *sim) startWorker(pod *pod) {
	pod.worker = &worker{pod: pod}
	s.wakeWorker(pod.worker)
	// Probes and updates of the pod wake a worker too, at the worst of times.
	s.often(6*time.Second, func() { s.wakeWorker(pod.worker) })
	if s.chance(0.3) {
		s.after(s.upTo(activeFor), func() { s.deletePod(pod.worker) })
	}
}

// deletePod ends a sync's wait, as the kubelet does by cancelling its context. A sync that
// has its status already runs on, so the deletion races with it.
func (s *sim) deletePod(w *worker) {
	if !s.active() {
		return
	}
	s.log(w.pod.uid, "the pod is deleted")
	w.terminating = true
	if slices.Contains(s.users.readers, w.waiting) {
		s.tally["deletions during a wait"]++
		s.dropReader(w.waiting)
		w.syncing = false
	}
	s.wakeWorker(w)
}

func (s *sim) wakeWorker(w *worker) {
	if w.syncing {
		w.woken = true
		return
	}
	w.syncing = true
	// The kind of work is fixed before the status is asked for, and decides both.
	if w.terminating {
		w.waiting = &reader{pod: w.pod, t: w.lastSync, patient: true, done: func(status *pleg.PodStatus, _ error) { s.terminate(w, status) }}
		s.offerBestKnown(w.waiting)
	} else {
		w.waiting = &reader{pod: w.pod, t: w.lastSync, patient: s.chance(0.5), done: func(status *pleg.PodStatus, err error) {
			s.after(s.upTo(usualLatency), func() { s.sync(w, status, err) })
		}}
	}
	s.startReader(w.waiting)
}

// offerBestKnown ends the wait with whatever the cache has, once the pod is stuck.
func (s *sim) offerBestKnown(r *reader) {
	s.after(bestKnownAfter, func() {
		switch status, err := s.cache.Get(r.pod.uid); {
		case !slices.Contains(s.users.readers, r):
		case err == nil:
			s.offerBestKnown(r)
		default:
			s.tally["stuck pods stopped"]++
			s.dropReader(r)
			s.oracle.bestKnown[status] = r
			r.done(status, nil)
		}
	})
}

// terminate stops what the status shows, and can start nothing.
func (s *sim) terminate(w *worker, status *pleg.PodStatus) {
	s.after(s.upTo(usualLatency), func() {
		for _, container := range status.Containers {
			if item := s.node.byID[container.ID]; item.stage == running {
				s.advance(item, exited)
			}
		}
		// The kubelet then asks the runtime itself, and tries again if anything runs.
		w.woken = w.woken || w.pod.runningContainer() != nil
		s.endSync(w)
	})
}

func (s *sim) sync(w *worker, status *pleg.PodStatus, err error) {
	if s.oracle.bestKnown[status] == w.waiting {
		s.fail(honestFreshness, w.pod.uid, "a status that is only the best known reaches a sync that can start a container")
	}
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
	w.lastSync = s.now
	w.syncing = false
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
