package processes

import (
	"slices"
	"time"

	"github.com/plegkit/plegkit/internal/engine/chase"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/pleg"
)

// Statuses is what the exits need of the inspections.
type Statuses interface {
	// Poll reads the container's status, unless a call waits or is out.
	Poll(id string)
	// RunningAt returns when the last call was sent, if it showed the container running.
	RunningAt(id string) time.Time
}

// Exited notes the kernel's word that a container's process has exited.
func (p *Processes) Exited(id string, exit pleg.ProcessExit) {
	process := p.running[id]
	if process == nil || process.state >= exited {
		return
	}
	p.endWatch(process, exited)
	process.err = nil
	process.exitedAt = p.step.Now
	process.exit = exit
	p.exited = append(p.exited, process)
}

// judgeExits blames the runtime for an exit only if a call that was sent after the end of
// the chase still shows the container running.
func (p *Processes) judgeExits() {
	for _, process := range p.exited {
		overdue := process.exitedAt.Add(chase.Lasts)
		switch {
		case process.state != exited:
		case !p.step.Reached(overdue):
			p.step.WakeAt(overdue)
		case p.statuses.RunningAt(process.container.ID).Before(overdue):
			p.statuses.Poll(process.container.ID)
		default:
			p.becomeGone(process)
		}
	}
	p.exited = slices.DeleteFunc(p.exited, func(process *process) bool { return process.state != exited })
}

func (p *Processes) becomeGone(process *process) {
	process.state = gone
	err := &pleg.ProcessGoneError{Pod: process.pod, Container: process.container, ExitedAt: process.exitedAt, Exit: process.exit}
	p.problems = append(p.problems, pleg.Problem{Reason: pleg.ReasonProcessGone, Since: process.exitedAt, Pod: process.pod, Container: process.container, Err: err})
	p.step.ProblemsChanged = true
	p.step.Log(step.Log{Err: err, Message: "The runtime has missed an exit", Keys: []any{"podUID", process.pod.UID, "containerID", process.container.ID}})
}

// Problems returns the exits that the runtime has missed. The caller must not change them.
func (p *Processes) Problems() []pleg.Problem { return p.problems }
