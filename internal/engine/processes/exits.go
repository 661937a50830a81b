package processes

import (
	"time"

	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/pleg"
)

const (
	// goneAfter is how long a runtime may take to notice an exit.
	goneAfter = 10 * time.Second
	// Even a busy runtime mostly notices within this time, so until then reads are dense.
	usuallyNoticed = time.Second
	// A stream says when the runtime has noticed, so beside one the reads are a fallback.
	leastPause, leastPauseWithStream = 10 * time.Millisecond, 100 * time.Millisecond
)

// Statuses is what Chase needs of the inspections.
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
	process.exitedAt, process.exit, process.err, process.due = p.step.Now, exit, nil, time.Time{}
	p.exited = append(p.exited, process)
}

// Chase reads the status of each container whose process has exited, until the
// runtime agrees or is taken to have missed it. From then on, lists will tell.
func (p *Processes) Chase(statuses Statuses, streamWorks bool) {
	least := leastPause
	if streamWorks {
		least = leastPauseWithStream
	}
	for _, process := range p.exited {
		now, overdue := p.step.Now, process.exitedAt.Add(goneAfter)
		switch {
		case process.state != exited:
		case !statuses.RunningAt(process.container.ID).Before(overdue):
			p.becomeGone(process)
		case !now.Before(overdue):
			// At every step, as a call that was sent before now settles nothing.
			statuses.Poll(process.container.ID)
		case p.step.Due(process.due):
			if !process.due.IsZero() {
				statuses.Poll(process.container.ID)
			}
			process.due = step.Earlier(now.Add(max(least, pause(now.Sub(process.exitedAt)))), overdue)
			p.step.WakeAt(process.due)
		}
	}
	p.exited = keep(p.exited, exited)
}

// pause returns how long to wait for the next read, which grows with the exit's age.
func pause(age time.Duration) time.Duration {
	if age < usuallyNoticed {
		return age / 16
	}
	return age / 4
}

func (p *Processes) becomeGone(process *process) {
	err := &pleg.ProcessGoneError{Pod: process.pod, Container: process.container, ExitedAt: process.exitedAt, Exit: process.exit}
	process.state, p.step.ProblemsChanged = gone, true
	p.problems = append(p.problems, pleg.Problem{Reason: pleg.ReasonProcessGone, Since: process.exitedAt, Pod: process.pod, Container: process.container, Err: err})
	p.step.Log(step.Log{Err: err, Message: "The runtime has missed an exit", Keys: []any{"podUID", process.pod.UID, "containerID", process.container.ID}})
}

// Problems returns the exits that the runtime has missed. The caller must not change them.
func (p *Processes) Problems() []pleg.Problem { return p.problems }
