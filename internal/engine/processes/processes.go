// Package processes owns what the kernel says of each running container: whether its
// process is watched, and whether it has exited. An exit is only a signal. The status
// is read until the runtime agrees, and if it never does, that is a problem.
package processes

import (
	"slices"
	"time"

	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/pleg"
)

// Processes follows the containers that are published as running.
type Processes struct {
	step    *step.Step
	options *pleg.Options

	running map[string]*process
	// These hold the processes in one state each, and some that have since left it.
	waiting, asking, exited []*process
	problems                []pleg.Problem
}

type state uint8

const (
	waiting   state = iota // for its first attempt, or for another
	asking                 // its PID is being read
	watched                // the watcher has it
	unwatched              // for good
	exited                 // the runtime has yet to agree
	gone                   // and has not, for too long
	forgotten              // it no longer runs
)

type process struct {
	pod       pleg.PodRef
	container pleg.ContainerRef
	state     state
	// call is the watch that is being set up, or that lasts.
	call     step.CallID
	attempts int
	// err is why the last attempt failed.
	err *pleg.UnwatchedError
	// due is the next attempt, the end of this one, or the next read, by state.
	due      time.Time
	exitedAt time.Time
	exit     pleg.ProcessExit
}

// New returns the processes of an empty node.
func New(s *step.Step, options *pleg.Options) *Processes {
	return &Processes{step: s, options: options, running: map[string]*process{}}
}

// Follow takes in the step's publications.
func (p *Processes) Follow() {
	if p.options.ProcessWatcher == nil {
		return
	}
	for _, write := range p.step.Pods {
		for _, change := range write.Update.Changes {
			if change.Container.Sandbox {
				continue
			}
			p.forget(change.Container.ID)
			if change.To == pleg.StateRunning {
				started := &process{pod: write.Update.Pod.PodRef, container: change.Container}
				p.running[change.Container.ID], p.waiting = started, append(p.waiting, started)
			}
		}
	}
}

func (p *Processes) forget(id string) {
	process := p.running[id]
	if process == nil {
		return
	}
	if process.state == gone {
		p.problems = slices.DeleteFunc(p.problems, func(problem pleg.Problem) bool { return problem.Container.ID == id })
		p.step.ProblemsChanged = true
		p.step.Log(step.Log{Message: "The runtime has caught up with an exit", Keys: []any{"containerID", id, "duration", p.step.Now.Sub(process.exitedAt)}})
	}
	p.endWatch(process, forgotten)
	delete(p.running, id)
}

func (p *Processes) endWatch(process *process, next state) {
	if process.call != 0 {
		p.step.Cancel(process.call)
	}
	process.state, process.call = next, 0
}

// keep drops from a queue the processes that have left its state.
func keep(queue []*process, s state) []*process {
	return slices.DeleteFunc(queue, func(process *process) bool { return process.state != s })
}
