package feed

import (
	"slices"
	"time"

	"github.com/plegkit/plegkit/informer"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

// statusWait is how long an exit from the stream waits for the generator's event.
// The informer has already waited with one that only a list showed.
const statusWait = 10 * time.Second

// story is what has been written of one container or sandbox, and what is known.
type story struct {
	labels podLabels
	// died and removed are set by the lines of those types, and exit is the latest written.
	died, removed bool
	exit          exit
	// diedAhead is set while the death has been written and the generator has yet to tell it.
	diedAhead bool

	// account is the informer's last, and nil for a sandbox.
	account     *informer.Container
	initialExit bool
	deleted     bool
	// dueAt is when the informer's word is written without the generator's.
	dueAt time.Time
}

// untold reports whether the informer knows of an exit or a removal that has no line.
func (s *story) untold() bool {
	return s.account != nil && s.account.State == pleg.StateExited && !s.died || s.deleted && !s.removed
}

// stories sees to it that each exit and removal is written once, whoever tells of it.
type stories struct {
	cache  pleg.Cache
	filter Filter
	output func(Line) error
	// err is the output's first error, after which nothing is written.
	err error

	byContainer map[containerKey]*story
	// waiting holds the stories that were untold, in the order in which they became so.
	waiting []*story
}

type containerKey struct {
	id      string
	sandbox bool
}

func newStories(cache pleg.Cache, filter Filter, output func(Line) error) *stories {
	return &stories{cache: cache, filter: filter, output: output, byContainer: map[containerKey]*story{}}
}

func (t *stories) storyOf(key containerKey) *story {
	if t.byContainer[key] == nil {
		t.byContainer[key] = &story{}
	}
	return t.byContainer[key]
}

func (t *stories) lastAccount(id string) *informer.Container {
	if s := t.byContainer[containerKey{id: id}]; s != nil {
		return s.account
	}
	return nil
}

func (t *stories) anyUntold() bool { return len(t.waiting) > 0 }

// takeEvent writes the generator's event, with the informer's account if there is one.
func (t *stories) takeEvent(event pleg.Event, c *informer.Container) {
	line := eventLine(event, c)
	if event.Type == pleg.PodSync {
		var labels podLabels
		labels.learn(event.Pod, "")
		t.write(line, labels)
		return
	}

	key := containerKey{id: event.Container.ID, sandbox: event.Container.Sandbox}
	s := t.storyOf(key)
	s.labels.learn(event.Pod, key.id)
	s.labels.learnFromAccount(c)
	switch {
	case event.Type == pleg.ContainerRemoved:
		s.removed = true
		t.write(line, s.labels)
		t.forgetIfOver(key, s)
	case s.diedAhead:
		s.diedAhead = event.Type != pleg.ContainerDied
	case event.Type == pleg.ContainerDied:
		t.writeDeath(s, line, c)
	default:
		if s.died { // Docker can start a container again.
			*s = story{labels: s.labels}
		}
		t.write(line, s.labels)
	}
}

func (t *stories) takeAccount(a account) {
	c := a.container
	key := containerKey{id: a.container.ID}
	s := t.storyOf(key)
	wasUntold := s.untold()
	s.account = c
	s.deleted = a.deleted
	s.initialExit = s.initialExit || a.initialExit
	s.labels.learnFromAccount(c)
	if s.died && c.State == pleg.StateExited {
		t.writeLateDetail(s)
	}
	if s.untold() && !wasUntold {
		s.dueAt = time.Now().Add(statusWait)
		t.waiting = append(t.waiting, s)
	}
	if s.deleted || c.Exit.Source == pleg.ExitSeenByList {
		s.dueAt = time.Now()
	}
	t.forgetIfOver(key, s)
}

// tellOverdue writes the exits and removals that the generator will not tell, or not in time.
func (t *stories) tellOverdue(asOf time.Time) {
	t.waiting = slices.DeleteFunc(t.waiting, func(s *story) bool {
		if s.untold() && s.dueAt.Before(asOf) {
			t.tell(s)
		}
		return !s.untold()
	})
}

func (t *stories) tell(s *story) {
	c := s.account
	cached := t.cached(c)
	gone := s.deleted && cached == nil
	// The kernel's word alone makes no line: that is the problem ProcessGone.
	confirmed := c.Exit.Source != pleg.ExitSeenByKernel || cached != nil && reply.ContainerState(cached.Listed.GetState()) == pleg.StateExited
	if !s.died && (gone || confirmed) {
		line := informerLine(pleg.ContainerDied, c)
		line.Initial = s.initialExit
		s.diedAhead = true
		t.writeDeath(s, line, c)
	}
	if gone {
		s.removed = true
		t.write(informerLine(pleg.ContainerRemoved, c), s.labels)
		t.forgetIfOver(containerKey{id: c.ID}, s)
	}
}

// cached returns the generator's view of the container, or nil.
func (t *stories) cached(c *informer.Container) *pleg.Container {
	pod, _ := t.cache.Get(c.Pod.UID) // The best status stands beside any error.
	if i := slices.IndexFunc(pod.Containers, func(in pleg.Container) bool { return in.ID == c.ID }); i >= 0 {
		return &pod.Containers[i]
	}
	return nil
}

func (t *stories) writeDeath(s *story, line Line, c *informer.Container) {
	s.died = true
	s.exit = exit{code: line.ExitCode, reason: line.Reason}
	if c != nil && c.State == pleg.StateExited {
		s.exit, _ = s.exit.completedBy(c.Exit)
	}
	line.ExitCode = s.exit.code
	line.Reason = s.exit.reason
	t.write(line, s.labels)
}

// writeLateDetail writes a PodSync, as a second ContainerDied would count as a second crash.
func (t *stories) writeLateDetail(s *story) {
	var changed bool
	s.exit, changed = s.exit.completedBy(s.account.Exit)
	if changed {
		line := informerLine(pleg.PodSync, s.account)
		line.ExitCode = s.exit.code
		line.Reason = s.exit.reason
		t.write(line, s.labels)
	}
}

// forgetIfOver waits for the informer's last word, which may bring a late exit code.
func (t *stories) forgetIfOver(key containerKey, s *story) {
	if s.removed && (s.deleted || key.sandbox) {
		delete(t.byContainer, key)
	}
}

func (t *stories) write(line Line, labels podLabels) {
	if t.err == nil && t.filter.matches(line, labels) {
		t.err = t.output(line)
	}
}
