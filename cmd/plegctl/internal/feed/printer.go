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

// entry is what has been written of one container or sandbox, and what is known.
type entry struct {
	labels podLabels
	// died and removed are set by the lines of those types, and exit is the latest written.
	died, removed bool
	exit          exit
	// diedAhead is set while the death has been written and the generator has yet to tell it.
	diedAhead bool

	// known is the informer's last view, and nil for a sandbox.
	known       *informer.Container
	initialExit bool
	deleted     bool
	// dueAt is when the informer's word is written without the generator'e.
	dueAt time.Time
}

// unwritten reports whether the informer knows of an exit or a removal that has no line.
func (e *entry) unwritten() bool {
	return e.known != nil && e.known.State == pleg.StateExited && !e.died || e.deleted && !e.removed
}

// printer sees to it that each exit and removal is written once, whoever tells of it.
type printer struct {
	cache  pleg.Cache
	filter Filter
	output func(Line) error
	// err is the output's first error, after which nothing is written.
	err error

	byContainer map[containerKey]*entry
	// waiting holds the entries that were unwritten, in the order in which they became so.
	waiting []*entry
}

type containerKey struct {
	id      string
	sandbox bool
}

func newPrinter(cache pleg.Cache, filter Filter, output func(Line) error) *printer {
	return &printer{cache: cache, filter: filter, output: output, byContainer: map[containerKey]*entry{}}
}

func (p *printer) entryFor(key containerKey) *entry {
	if p.byContainer[key] == nil {
		p.byContainer[key] = &entry{}
	}
	return p.byContainer[key]
}

func (p *printer) lastKnown(id string) *informer.Container {
	if e := p.byContainer[containerKey{id: id}]; e != nil {
		return e.known
	}
	return nil
}

func (p *printer) anyUnwritten() bool { return len(p.waiting) > 0 }

// takeEvent writes the generator's event, with the informer's view if there is one.
func (p *printer) takeEvent(event pleg.Event, c *informer.Container) {
	line := eventLine(event, c)
	if event.Type == pleg.PodSync {
		var labels podLabels
		labels.learn(event.Pod, "")
		p.write(line, labels)
		return
	}

	key := containerKey{id: event.Container.ID, sandbox: event.Container.Sandbox}
	e := p.entryFor(key)
	e.labels.learn(event.Pod, key.id)
	e.labels.learnFromInformer(c)
	switch {
	case event.Type == pleg.ContainerRemoved:
		e.removed = true
		p.write(line, e.labels)
		p.forgetIfOver(key, e)
	case e.diedAhead:
		e.diedAhead = event.Type != pleg.ContainerDied
	case event.Type == pleg.ContainerDied:
		p.writeDeath(e, line, c)
	default:
		if e.died { // Docker can start a container again.
			*e = entry{labels: e.labels}
		}
		p.write(line, e.labels)
	}
}

func (p *printer) takeNotification(n notification) {
	c := n.container
	key := containerKey{id: n.container.ID}
	e := p.entryFor(key)
	wasUnwritten := e.unwritten()
	e.known = c
	e.deleted = n.deleted
	e.initialExit = e.initialExit || n.initialExit
	e.labels.learnFromInformer(c)
	if e.died && c.State == pleg.StateExited {
		p.writeLateDetail(e)
	}
	if e.unwritten() && !wasUnwritten {
		e.dueAt = time.Now().Add(statusWait)
		p.waiting = append(p.waiting, e)
	}
	if e.deleted || c.Exit.Source == pleg.ExitSeenByList {
		e.dueAt = time.Now()
	}
	p.forgetIfOver(key, e)
}

// writeOverdue writes the exits and removals that the generator will not tell, or not in time.
func (p *printer) writeOverdue(asOf time.Time) {
	p.waiting = slices.DeleteFunc(p.waiting, func(e *entry) bool {
		if e.unwritten() && e.dueAt.Before(asOf) {
			p.writeFromInformer(e)
		}
		return !e.unwritten()
	})
}

func (p *printer) writeFromInformer(e *entry) {
	c := e.known
	cached := p.cached(c)
	gone := e.deleted && cached == nil
	// The kernel's word alone makes no line: that is the problem ProcessGone.
	confirmed := c.Exit.Source != pleg.ExitSeenByKernel || onlyListedAsExited(cached)
	if !e.died && (gone || confirmed) {
		line := informerLine(pleg.ContainerDied, c)
		line.Initial = e.initialExit
		e.diedAhead = true
		p.writeDeath(e, line, c)
	}
	if gone {
		e.removed = true
		p.write(informerLine(pleg.ContainerRemoved, c), e.labels)
		p.forgetIfOver(containerKey{id: c.ID}, e)
	}
}

// onlyListedAsExited is false once a status shows the exit, as that is on its way, with the reason.
func onlyListedAsExited(cached *pleg.Container) bool {
	if cached == nil || reply.ContainerState(cached.Status.GetState()) == pleg.StateExited {
		return false
	}
	return reply.ContainerState(cached.Listed.GetState()) == pleg.StateExited
}

// cached returns the generator's view of the container, or nil.
func (p *printer) cached(c *informer.Container) *pleg.Container {
	pod, _ := p.cache.Get(c.Pod.UID) // The best status stands beside any error.
	if i := slices.IndexFunc(pod.Containers, func(in pleg.Container) bool { return in.ID == c.ID }); i >= 0 {
		return &pod.Containers[i]
	}
	return nil
}

func (p *printer) writeDeath(e *entry, line Line, c *informer.Container) {
	e.died = true
	e.exit = exit{code: line.ExitCode, reason: line.Reason}
	if c != nil && c.State == pleg.StateExited {
		e.exit, _ = e.exit.completedBy(c.Exit)
	}
	line.ExitCode = e.exit.code
	line.Reason = e.exit.reason
	p.write(line, e.labels)
}

// writeLateDetail writes a PodSync, as a second ContainerDied would count as a second crash.
func (p *printer) writeLateDetail(e *entry) {
	var changed bool
	e.exit, changed = e.exit.completedBy(e.known.Exit)
	if changed {
		line := informerLine(pleg.PodSync, e.known)
		line.ExitCode = e.exit.code
		line.Reason = e.exit.reason
		p.write(line, e.labels)
	}
}

// forgetIfOver waits for the informer's last word, which may bring a late exit code.
func (p *printer) forgetIfOver(key containerKey, e *entry) {
	if e.removed && (e.deleted || key.sandbox) {
		delete(p.byContainer, key)
	}
}

func (p *printer) write(line Line, labels podLabels) {
	if p.err == nil && p.filter.matches(line, labels) {
		p.err = p.output(line)
	}
}
