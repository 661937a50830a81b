package processes

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/pleg"
)

const (
	// A verbose status costs the runtime twice a plain one, and nobody waits for it.
	maxAsking   = 4
	maxAttempts = 6
)

// Result is the end of an attempt to watch a process.
type Result struct {
	ID step.CallID
	// Err is nil if the process is now watched.
	Err *pleg.UnwatchedError
	// Transient is set if another attempt may do better.
	Transient bool
}

// Take takes a result in.
func (p *Processes) Take(result Result) {
	i := slices.IndexFunc(p.asking, func(process *process) bool { return process.state == asking && process.call == result.ID })
	switch {
	case i < 0:
	case result.Err == nil:
		p.asking[i].state, p.asking[i].err = watched, nil
	default:
		p.fail(p.asking[i], result)
	}
}

func (p *Processes) fail(process *process, result Result) {
	process.err = result.Err
	if !result.Transient || process.attempts == maxAttempts {
		p.endWatch(process, unwatched)
		p.step.Log(step.Log{Level: 4, Message: "A container's process is not watched", Keys: []any{"containerID", process.container.ID, "cause", result.Err}})
		return
	}
	p.endWatch(process, waiting)
	// The longer the period, the more the watch is needed.
	process.due = p.step.Now.Add(min(p.options.Period, p.options.InspectTimeout) << (process.attempts - 1))
	p.waiting = append(p.waiting, process)
}

// StartWatches gives up the attempts that hang, and starts more unless the runtime
// is too busy to be asked.
func (p *Processes) StartWatches(busy bool) {
	for _, process := range p.asking {
		if process.state == asking && p.step.Due(process.due) {
			p.fail(process, Result{Err: &pleg.UnwatchedError{Reason: pleg.UnwatchedNoPID, Err: pleg.ErrStuck}, Transient: true})
		}
	}
	p.asking = keep(p.asking, asking)
	for _, process := range p.waiting {
		if busy || len(p.asking) == maxAsking {
			break
		}
		if process.state == waiting && p.step.Due(process.due) {
			p.ask(process, p.step.Now.Add(p.options.InspectTimeout))
		}
	}
	p.waiting = keep(p.waiting, waiting)
}

func (p *Processes) ask(process *process, deadline time.Time) {
	process.state, process.due = asking, deadline
	process.attempts++
	process.call = p.step.Start(step.Call{Kind: step.Watch, Pod: process.pod, Container: process.container})
	p.asking = append(p.asking, process)
	p.step.WakeAt(deadline)
}

// Report counts the processes that are watched, and those that are not.
func (p *Processes) Report() pleg.ProcessReport {
	report := pleg.ProcessReport{Enabled: p.options.ProcessWatcher != nil}
	examples, counts := map[pleg.UnwatchedReason]*process{}, map[pleg.UnwatchedReason]int{}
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
