// Package cache holds pod statuses and how fresh each is.
//
// Every generator comes with a cache, which [pleg.Generator.Cache] returns. Use
// this package to make one of your own, such as for a stand-in generator in a
// test.
//
// Freshness is kept per pod. One stamp for the whole node would either wait for
// a stuck pod or lie about it, and the lie makes a kubelet start a container
// twice.
package cache

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/pleg"
)

// Options configures a cache. The zero value works.
type Options struct {
	// OnWait is called when a reader has to wait for a status newer than t, once
	// t is in the past, and again after each change that leaves it waiting. It
	// must not block.
	OnWait func(podUID string, t time.Time)
	// Clock is the real one by default.
	Clock clock.Clock
}

// New returns the two sides of an empty cache. Both are safe for concurrent use.
func New(options Options) (pleg.Cache, *Writer) {
	if options.Clock == nil {
		options.Clock = clock.RealClock{}
	}
	if options.OnWait == nil {
		options.OnWait = func(string, time.Time) {}
	}
	s := &store{
		options: options,
		entries: map[string]*Entry{},
		waiting: map[string]*waiters{},
	}
	return s, &Writer{store: s}
}

type store struct {
	options Options

	mu         sync.RWMutex
	entries    map[string]*Entry
	absentAsOf time.Time
	waiting    map[string]*waiters
	closed     bool
}

// waiters are the readers that wait for one pod's next change.
type waiters struct {
	changed chan struct{}
	readers int
}

func (s *store) Get(podUID string) (*pleg.PodStatus, error) {
	s.mu.RLock()
	entry := s.lookup(podUID)
	s.mu.RUnlock()
	return entry.Status, s.inspectError(entry)
}

func (s *store) List() []*pleg.PodStatus {
	s.mu.RLock()
	statuses := make([]*pleg.PodStatus, 0, len(s.entries))
	for _, entry := range s.entries {
		statuses = append(statuses, entry.Status)
	}
	s.mu.RUnlock()
	slices.SortFunc(statuses, func(a, b *pleg.PodStatus) int { return cmp.Compare(a.UID, b.UID) })
	return statuses
}

func (s *store) GetNewerThan(ctx context.Context, podUID string, t time.Time) (*pleg.PodStatus, error) {
	entry, err := s.await(ctx, podUID, t, func(e Entry) bool { return e.Err != nil || e.newerThan(t) })
	if err != nil {
		return entry.Status, err
	}
	return entry.Status, s.inspectError(entry)
}

func (s *store) WaitNewerThan(ctx context.Context, podUID string, t time.Time) (*pleg.PodStatus, error) {
	entry, err := s.await(ctx, podUID, t, func(e Entry) bool { return e.newerThan(t) })
	if err != nil && entry.Err != nil {
		err = fmt.Errorf("%w: %w", err, s.inspectError(entry))
	}
	return entry.Status, err
}

// await returns the pod's entry once it is ready, or the latest one and why the
// wait ended.
func (s *store) await(ctx context.Context, podUID string, t time.Time, ready func(Entry) bool) (Entry, error) {
	s.mu.RLock()
	entry := s.lookup(podUID)
	s.mu.RUnlock()
	if ready(entry) {
		return entry, nil
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	var cause error
	for {
		entry := s.lookup(podUID)
		switch {
		case ready(entry):
			return entry, nil
		case s.closed:
			cause = pleg.ErrStopped
		}
		if cause != nil {
			return entry, fmt.Errorf("waiting for a fresh status of pod %q: %w", podUID, cause)
		}
		group := s.join(podUID)
		s.mu.Unlock()
		cause = s.sleep(ctx, podUID, t, group.changed)
		s.mu.Lock()
		s.leave(podUID, group)
	}
}

// sleep waits for one change. No list can begin after a t that has yet to pass,
// so until then it asks for none and wakes when t does.
func (s *store) sleep(ctx context.Context, podUID string, t time.Time, changed <-chan struct{}) error {
	var passed <-chan time.Time
	if now := s.options.Clock.Now(); now.After(t) {
		s.options.OnWait(podUID, t)
	} else {
		timer := s.options.Clock.NewTimer(t.Add(time.Nanosecond).Sub(now))
		defer timer.Stop()
		passed = timer.C()
	}
	select {
	case <-changed:
	case <-passed:
	case <-ctx.Done():
		return ctx.Err()
	}
	return nil
}

func (s *store) join(podUID string) *waiters {
	group := s.waiting[podUID]
	if group == nil {
		group = &waiters{changed: make(chan struct{})}
		s.waiting[podUID] = group
	}
	group.readers++
	return group
}

func (s *store) leave(podUID string, group *waiters) {
	group.readers--
	if group.readers == 0 && s.waiting[podUID] == group {
		delete(s.waiting, podUID)
	}
}

func (s *store) wake(podUID string) {
	if group := s.waiting[podUID]; group != nil {
		close(group.changed)
		delete(s.waiting, podUID)
	}
}

func (s *store) lookup(podUID string) Entry {
	if entry := s.entries[podUID]; entry != nil {
		return *entry
	}
	return Entry{Status: &pleg.PodStatus{PodRef: pleg.PodRef{UID: podUID}}, FreshAsOf: s.absentAsOf}
}

// inspectError gives each reader its own copy of the error, aged to the present.
func (s *store) inspectError(entry Entry) error {
	if entry.Err == nil {
		return nil
	}
	aged := *entry.Err
	aged.Age += s.options.Clock.Since(entry.setAt)
	return &aged
}
