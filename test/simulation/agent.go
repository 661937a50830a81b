package simulation

import (
	"context"
	"strings"

	"github.com/plegkit/plegkit/informer"
	"github.com/plegkit/plegkit/internal/driver"
	"github.com/plegkit/plegkit/internal/engine/pids"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/runtimes/extras"
	"github.com/plegkit/plegkit/internal/times"
	"github.com/plegkit/plegkit/pleg"
)

// agent is a real informer, and the generator as that sees it. Its lookups follow each step.
// Its handler is run only at the end, as that takes goroutines.
type agent struct {
	// An informer calls only the methods below, and never its reader.
	pleg.Generator
	informer.ProcessReader
	sim *sim

	informer *informer.Informer
	observer pleg.Observer
	hooks    *extras.Informer
	// reader is zero if it shares the runtime's verbose statuses.
	reader step.ReaderID
	// handled holds the handler's calls, by container id.
	handled map[string][]string
}

func (s *sim) startAgent() {
	a := &agent{sim: s, reader: pick(s, []step.ReaderID{0, 0, 1}), handled: map[string][]string{}}
	note := func(c *informer.Container, call string) { a.handled[c.ID] = append(a.handled[c.ID], call) }
	var err error
	a.informer, err = informer.New(a, informer.Options{Processes: a, Clock: s, Handler: informer.Handler{
		OnStart:  func(c *informer.Container, _ bool) { note(c, "start") },
		OnExit:   func(c *informer.Container, _ bool) { note(c, "exit") },
		OnDelete: func(c *informer.Container) { note(c, "delete") },
	}})
	if err != nil {
		s.fail(agentRules, "", "%v", err)
		return
	}
	s.agent = a
	s.tally["informers"]++
}

func (a *agent) Cache() pleg.Cache { return a.sim.cache }

func (a *agent) Health() pleg.Report { return a.sim.machine.Report(a.sim.now) }

func (a *agent) Observe(ctx context.Context, observer pleg.Observer) {
	a.observer = observer
	a.hooks = extras.InformerOf(ctx)
	requestProcess := func(containerID string) {
		a.sim.inputs.PIDRequests = append(a.sim.inputs.PIDRequests, pids.Request{Reader: a.reader, ContainerID: containerID})
		a.sim.poke()
	}
	a.hooks.Attach(extras.Engine{RequestProcess: requestProcess, Traits: a.sim.machine.Traits})
}

func (a *agent) tell(ready *step.Ready) {
	driver.Tell(&a.observer, ready)
	for _, result := range ready.Processes {
		if result.Reader == a.reader {
			a.hooks.TakeProcess(result.ContainerID, result.Process)
		}
	}
	if pause := a.hooks.Expire(); pause > 0 {
		ready.Wake = times.Earlier(ready.Wake, a.sim.now.Add(pause))
	}
}

// checkPIDsKnown comes when every back-off has ended.
func (s *sim) checkPIDsKnown() {
	for _, item := range s.node.items {
		settled := s.now.Sub(item.reached[item.stage].at) > maxPeriod+inspectTimeout
		if item.sandbox || item.stage != running || !settled || !item.exitedAt.IsZero() {
			continue
		}
		s.tally["PIDs checked"]++
		if s.config.ProcessWatcher != nil && !item.watched && !item.refused {
			s.fail(convergence, item.pod.uid, "%s runs, and is not watched", item.id)
		}
		if s.agent == nil {
			continue
		}
		if found, _ := s.agent.informer.ByPID(item.pid); found == nil || found.ID != item.id {
			s.fail(agentRules, item.pod.uid, "the informer does not find %s by its PID", item.id)
		}
	}
}

// checkHandled comes when the node is empty.
func (s *sim) checkHandled() {
	if s.agent == nil || s.violation != nil {
		return
	}
	if err := s.agent.informer.Run(s.users.ended); err != nil {
		s.fail(agentRules, "", "%v", err)
	}
	for _, item := range s.node.items {
		switch calls := strings.Join(s.agent.handled[item.id], " "); {
		case calls == "" && (item.sandbox || item.furthestCached <= created):
		case calls == "exit delete" && !item.sandbox:
		case calls == "start exit delete" && !item.sandbox && item.hasBeen(running):
		default:
			s.fail(agentRules, item.pod.uid, "the handler's calls about %s are %q", item.id, calls)
		}
	}
}
