// Package processes owns what the kernel says of each running container: whether its
// process is watched, and whether it has exited. An exit is only a signal. If the runtime
// never agrees, that is a problem.
package processes

import (
	"slices"
	"time"

	"github.com/plegkit/plegkit/internal/engine/pids"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/pleg"
)

// Processes follows the containers that are published as running.
type Processes struct {
	step     *step.Step
	options  *pleg.Options
	pids     PIDs
	statuses Statuses

	// running holds them by container id.
	running map[string]*process
	retries *step.Schedule[*process]
	// exited holds the processes in that state, and some that have since left it.
	exited   []*process
	problems []pleg.Problem
	// everWatched shows that the watcher can see this runtime's processes.
	everWatched bool
}

// PIDs is what the watches need of package pids.
type PIDs interface {
	Request(request pids.Request)
}

type state uint8

const (
	awaitingPID state = iota
	settingUp         // the watcher has been given the PID
	backingOff        // it refused, for a reason that may pass
	watched
	unwatched // it refused, for a reason that lasts
	exited    // the runtime has yet to agree
	gone      // and has not, for too long
	forgotten // the container no longer runs
)

type process struct {
	pod       pleg.PodRef
	container pleg.ContainerRef
	state     state
	// found is zero until the runtime has told it.
	found pleg.Process
	// watch is the call that is being set up, or that lasts. Otherwise it is zero.
	watch step.CallID
	// err is why it is not watched, if that has been tried.
	err     *pleg.UnwatchedError
	backoff time.Duration
	// justStarted is false for a container that ran before the first list.
	justStarted bool
	// These are set from the exit on.
	exitedAt time.Time
	exit     pleg.ProcessExit
}

// New returns the processes of an empty node.
func New(s *step.Step, options *pleg.Options, pids PIDs, statuses Statuses) *Processes {
	return &Processes{
		step:     s,
		options:  options,
		pids:     pids,
		statuses: statuses,
		running:  map[string]*process{},
		retries:  step.NewSchedule[*process](s),
	}
}

// Follow takes in the step's publications and PIDs, and does what has come due.
func (p *Processes) Follow() {
	if p.options.ProcessWatcher == nil {
		return
	}
	for _, write := range p.step.Pods {
		for _, change := range write.Update.Changes {
			id := change.Container.ID
			p.forget(id)
			if change.To == pleg.StateRunning && !change.Container.Sandbox {
				p.add(write.Update.Pod.PodRef, change.Container, !change.Initial)
			}
		}
	}
	for _, id := range p.step.Restarted {
		if old := p.running[id]; old != nil {
			p.forget(id)
			p.add(old.pod, old.container, true)
		}
	}
	for _, result := range p.step.Processes {
		p.takePID(result)
	}
	for process := range p.retries.TakeDue() {
		switch process.state {
		case backingOff:
			p.startWatch(process)
		case unwatched:
			p.statuses.Poll(process.container.ID)
			p.lookAgain(process)
		}
	}
	p.judgeExits()
}

func (p *Processes) add(pod pleg.PodRef, container pleg.ContainerRef, justStarted bool) {
	p.running[container.ID] = &process{pod: pod, container: container, justStarted: justStarted}
	p.pids.Request(pids.Request{ContainerID: container.ID})
}

func (p *Processes) forget(id string) {
	process := p.running[id]
	if process == nil {
		return
	}
	if process.state == gone {
		p.problems = slices.DeleteFunc(p.problems, func(problem pleg.Problem) bool { return problem.Container.ID == id })
		p.step.ProblemsChanged = true
	}
	p.endWatch(process, forgotten)
	delete(p.running, id)
}
