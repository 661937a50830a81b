package cache

import (
	"time"

	"github.com/plegkit/plegkit/pleg"
)

// Entry is what the cache holds of one pod.
type Entry struct {
	// Status must not change once it is set. Nil stands for an empty status.
	Status *pleg.PodStatus
	// Err is set while one of the pod's status calls is stuck or failing.
	Err *pleg.InspectError
	// FreshAsOf is the start of the latest list that Status fully accounts for.
	// While it is zero, the entry is fresh for no reader.
	FreshAsOf time.Time

	setAt time.Time
}

func (e Entry) newerThan(t time.Time) bool {
	return !e.FreshAsOf.IsZero() && e.FreshAsOf.After(t)
}

// Writer is the side of a cache that changes it. [New] makes one.
type Writer struct {
	store *store
}

// Set replaces the pod's entry.
func (w *Writer) Set(podUID string, entry Entry) {
	s := w.store
	if entry.Status == nil {
		entry.Status = &pleg.PodStatus{PodRef: pleg.PodRef{UID: podUID}}
	}
	if entry.Err != nil {
		entry.setAt = s.options.Clock.Now()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.entries[podUID] = &entry
	s.wake(podUID)
}

// Delete forgets the pod. It then reads as empty, and is as fresh as the last
// [Writer.RefreshAbsent].
func (w *Writer) Delete(podUID string) {
	s := w.store
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.entries, podUID)
	s.wake(podUID)
}

// Refresh records that a list begun at t found these pods unchanged.
func (w *Writer) Refresh(podUIDs []string, t time.Time) {
	s := w.store
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, podUID := range podUIDs {
		if entry := s.entries[podUID]; entry != nil && t.After(entry.FreshAsOf) {
			entry.FreshAsOf = t
			s.wake(podUID)
		}
	}
}

// RefreshAbsent records that a list of the whole node, begun at t, showed no
// pod that the cache lacks. Set the list's new pods first.
func (w *Writer) RefreshAbsent(t time.Time) {
	s := w.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if !t.After(s.absentAsOf) {
		return
	}
	s.absentAsOf = t
	for podUID := range s.waiting {
		if s.entries[podUID] == nil {
			s.wake(podUID)
		}
	}
}

// Close ends every wait, present and future, with [pleg.ErrStopped]. What the
// cache holds stays readable.
func (w *Writer) Close() {
	s := w.store
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for podUID := range s.waiting {
		s.wake(podUID)
	}
}
