package side

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/plegkit/plegkit/pleg"
)

// List is the state of the meters at the end of one list of the node.
type List struct {
	Time       time.Time
	Usage      Usage
	RuntimeCPU time.Duration
}

type eventKey struct {
	eventType pleg.EventType
	id        string
}

// journal holds what a child has reported.
type journal struct {
	changed chan struct{}
	exited  chan struct{}
	exitErr error // Set before exited closes.

	mu       sync.Mutex
	arrivals map[eventKey]time.Time
	lists    []List
}

func newJournal() journal {
	return journal{changed: make(chan struct{}, 1), exited: make(chan struct{}), arrivals: map[eventKey]time.Time{}}
}

func (j *journal) addEvents(events []event) {
	j.update(func() {
		for _, e := range events {
			key := eventKey{e.Type, e.ID}
			if _, repeated := j.arrivals[key]; !repeated {
				j.arrivals[key] = time.Unix(0, e.UnixNano)
			}
		}
	})
}

func (j *journal) addList(list List) { j.update(func() { j.lists = append(j.lists, list) }) }

func (j *journal) update(change func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change()
	select {
	case j.changed <- struct{}{}:
	default:
	}
}

// await reports whether done, which runs under the lock, came true within the limit.
func (j *journal) await(limit time.Duration, done func() bool) (bool, error) {
	timeout := time.After(limit)
	for {
		j.mu.Lock()
		finished := done()
		j.mu.Unlock()
		if finished {
			return true, nil
		}
		select {
		case <-j.changed:
		case <-timeout:
			return false, nil
		case <-j.exited:
			return false, j.exitErr
		}
	}
}

// AwaitEvents reports whether every id has had the event within the limit.
func (j *journal) AwaitEvents(eventType pleg.EventType, ids []string, limit time.Duration) (bool, error) {
	return j.await(limit, func() bool {
		for ; len(ids) > 0; ids = ids[1:] {
			if _, arrived := j.arrivals[eventKey{eventType, ids[0]}]; !arrived {
				return false
			}
		}
		return true
	})
}

// Arrival returns when the PLEG's subscriber first received the event.
func (j *journal) Arrival(eventType pleg.EventType, id string) (time.Time, bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	at, arrived := j.arrivals[eventKey{eventType, id}]
	return at, arrived
}

// AwaitLists waits until the lists that end from now on are enough, and returns them.
func (j *journal) AwaitLists(limit time.Duration, enough func([]List) bool) ([]List, error) {
	j.mu.Lock()
	j.lists = nil
	j.mu.Unlock()

	var lists []List
	finished, err := j.await(limit, func() bool {
		lists = slices.Clone(j.lists)
		return enough(lists)
	})
	if err == nil && !finished {
		err = errors.New("too few lists in " + limit.String() + ": a PLEG must call Host.ReportList after each")
	}
	return lists, err
}
