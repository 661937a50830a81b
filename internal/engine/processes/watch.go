package processes

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

const (
	// firstRetry is the pause after a first lack of file descriptors.
	firstRetry = time.Second

	// A new container whose process cannot be found may have exited already. Its status is
	// read again after pauses that double between these two.
	firstLook = 25 * time.Millisecond
	lastLook  = 400 * time.Millisecond
)

// Result is the end of an attempt to watch a process.
type Result struct {
	ID          step.CallID
	ContainerID string
	// Err is nil if the process is now watched.
	Err *pleg.UnwatchedError
}

func (p *Processes) takePID(result step.ProcessResult) {
	process := p.running[result.ContainerID]
	switch {
	case process == nil || process.state != awaitingPID || result.Reader != 0:
	case result.Err != nil:
		process.err = &pleg.UnwatchedError{Reason: pleg.UnwatchedNoPID, Err: fmt.Errorf("verbose status: %w", result.Err)}
	case result.Process.PID <= 0:
		process.found = result.Process
		p.fail(process, &pleg.UnwatchedError{Reason: pleg.UnwatchedNoPID, Err: errors.New("the verbose status has no PID")})
	default:
		process.found = result.Process
		p.startWatch(process)
	}
}

func (p *Processes) startWatch(process *process) {
	process.state = settingUp
	process.watch = p.step.Start(step.Call{Kind: step.Watch, Container: process.container, Process: process.found})
}

// Take takes a result in.
func (p *Processes) Take(result Result) {
	process := p.running[result.ContainerID]
	switch {
	case process == nil || process.watch != result.ID:
	case result.Err == nil:
		process.state = watched
		process.err = nil
		p.everWatched = true
	default:
		p.fail(process, result.Err)
	}
}

func (p *Processes) fail(process *process, err *pleg.UnwatchedError) {
	process.err = err
	if err.Reason == pleg.UnwatchedNoDescriptors {
		p.endWatch(process, backingOff)
		process.backoff = step.Backoff(firstRetry, process.backoff)
		p.retries.Add(p.step.Now.Add(process.backoff), process)
		return
	}
	p.endWatch(process, unwatched)
	if process.justStarted && p.everWatched && !reply.UnderAnotherShim(process.found) {
		process.backoff = 0
		p.lookAgain(process)
	}
	p.step.Log(step.Log{Level: 4, Message: "A container's process is not watched", Keys: []any{"containerID", process.container.ID, "cause", err}})
}

func (p *Processes) lookAgain(process *process) {
	process.backoff = step.Backoff(firstLook, process.backoff)
	if process.backoff <= lastLook {
		p.retries.Add(p.step.Now.Add(process.backoff), process)
	}
}

func (p *Processes) endWatch(process *process, next state) {
	if process.watch != 0 {
		p.step.Cancel(process.watch)
	}
	process.watch = 0
	process.state = next
}

// Report counts the processes that are watched, and those that are not.
func (p *Processes) Report() pleg.ProcessReport {
	report := pleg.ProcessReport{Enabled: p.options.ProcessWatcher != nil}
	counts := map[pleg.UnwatchedReason]int{}
	// The least id gives each reason's example, so that reports agree.
	examples := map[pleg.UnwatchedReason]*process{}
	for _, process := range p.running {
		switch {
		case process.err != nil:
			reason := process.err.Reason
			counts[reason]++
			if example := examples[reason]; example == nil || process.container.ID < example.container.ID {
				examples[reason] = process
			}
		case process.state >= watched:
			report.Watched++
		}
	}
	commonestFirst := func(a, b pleg.UnwatchedReason) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) }
	for _, reason := range slices.SortedFunc(maps.Keys(counts), commonestFirst) {
		report.Unwatched = append(report.Unwatched, pleg.UnwatchedReport{Reason: reason, Count: counts[reason], Err: examples[reason].err})
	}
	return report
}
