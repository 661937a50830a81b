// Package pids owns each running container's PID and cgroup, for the process watcher and for
// informers. As a rule they come with the status that first shows the container running.
// Where they did not, it makes a call of its own, on which no event and no verdict waits.
package pids

import (
	"errors"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plegkit/plegkit/internal/calls/limiter"
	"github.com/plegkit/plegkit/internal/engine/dispatch"
	"github.com/plegkit/plegkit/internal/engine/records"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/fanout"
	"github.com/plegkit/plegkit/pleg"
)

// firstRetry is the pause after a first failure.
const firstRetry = time.Second

// Request asks for a container's process. The results come in [step.Ready.Processes]: an
// error each time that a call is stuck or fails, and then the process.
type Request struct {
	Reader      step.ReaderID
	ContainerID string
}

// PIDs is the processes that are known, and the lookups of others.
type PIDs struct {
	step       *step.Step
	records    *records.Records
	dispatcher *dispatch.Dispatcher

	// wanted is set while somebody wants the runtime's own word on every container.
	wanted bool
	// verboseIsSlow is set if the last verbose status was stuck or failed. Statuses are then
	// plain, so each start needs a lookup, and the first that is quick clears this.
	verboseIsSlow bool

	// known holds the runtime's own answers, by the id of a running container.
	known map[string]pleg.Process
	// lookups holds those that have not ended, by container id.
	lookups map[string][]*lookup
	retries *step.Schedule[*lookup]
}

// lookup is the calls for one request. It is a [dispatch.Caller].
type lookup struct {
	Request
	owner *PIDs
	queue dispatch.Pod
	// call is the latest one.
	call    *dispatch.Call
	backoff time.Duration
}

// New returns the PIDs of an empty node.
func New(s *step.Step, known *records.Records, dispatcher *dispatch.Dispatcher) *PIDs {
	return &PIDs{
		step:       s,
		records:    known,
		dispatcher: dispatcher,
		known:      map[string]pleg.Process{},
		lookups:    map[string][]*lookup{},
		retries:    step.NewSchedule[*lookup](s),
	}
}

// SetWanted says whether anybody will ask for the process of each container that starts.
func (p *PIDs) SetWanted(wanted bool) { p.wanted = wanted }

// WantsVerbose reports whether a status that may show a start should be verbose.
func (p *PIDs) WantsVerbose() bool { return p.wanted && !p.verboseIsSlow }

// VerboseFailed notes that a verbose status was stuck, or failed.
func (p *PIDs) VerboseFailed() { p.verboseIsSlow = true }

// Learn keeps what a verbose status said of a running container.
func (p *PIDs) Learn(containerID string, process pleg.Process) { p.known[containerID] = process }

// Request answers at once if it can, and otherwise begins a lookup.
func (p *PIDs) Request(request Request) {
	id := request.ContainerID
	if process, found := p.known[id]; found && request.Reader == 0 {
		p.tell(request, process, nil)
		return
	}
	begun := slices.ContainsFunc(p.lookups[id], func(l *lookup) bool { return l.Request == request })
	if begun || p.records.Find(id) == nil {
		return
	}
	added := &lookup{Request: request, owner: p}
	added.call = p.dispatcher.Add(&added.queue, added, limiter.Optional)
	p.lookups[id] = append(p.lookups[id], added)
}

// Follow forgets the containers that the step has published as no longer running, or that run
// anew, and queues the retries that are due.
func (p *PIDs) Follow() {
	for _, write := range p.step.Pods {
		for _, change := range write.Update.Changes {
			p.follow(change)
		}
	}
	for _, id := range p.step.Restarted {
		delete(p.known, id)
	}
	for due := range p.retries.TakeDue() {
		if slices.Contains(p.lookups[due.ContainerID], due) {
			due.call = p.dispatcher.Add(&due.queue, due, limiter.Retry)
		}
	}
}

func (p *PIDs) follow(change fanout.Change) {
	id := change.Container.ID
	if change.To != pleg.StateRunning {
		delete(p.known, id)
	}
	// A container in an unknown state may turn out to be running still.
	if change.To == pleg.StateExited || change.To == fanout.Absent {
		for _, l := range p.lookups[id] {
			p.dispatcher.Cancel(l.call)
		}
		delete(p.lookups, id)
	}
}

func (p *PIDs) tell(request Request, process pleg.Process, err error) {
	result := step.ProcessResult{Reader: request.Reader, ContainerID: request.ContainerID, Process: process, Err: err}
	p.step.Processes = append(p.step.Processes, result)
}

func (l *lookup) Sending() step.Call {
	return step.Call{Kind: step.ReadProcess, Container: pleg.ContainerRef{ID: l.ContainerID}, Reader: l.Reader}
}

func (l *lookup) Stuck() { l.owner.tell(l.Request, pleg.Process{}, &step.StuckError{}) }

func (l *lookup) TimedOut(*step.StuckError) { l.retry() }

func (l *lookup) Answered(answer *step.Answer) {
	p := l.owner
	if answer.Err != nil {
		p.tell(l.Request, pleg.Process{}, answer.Err)
		p.step.Log(step.Log{Level: 2, Message: "Cannot read the container's process", Keys: []any{"containerID", l.ContainerID, "err", answer.Err}})
		if cannotTell(answer.Err) {
			l.end()
		} else {
			l.retry()
		}
		return
	}
	if l.Reader == 0 {
		p.verboseIsSlow = p.dispatcher.WasSlow(l.call)
	}
	if l.Reader == 0 && answer.Process.PID > 0 {
		p.Learn(l.ContainerID, *answer.Process)
	}
	p.tell(l.Request, *answer.Process, nil)
	l.end()
}

// cannotTell reports whether the error shows that no call would ever give a PID.
func cannotTell(err error) bool {
	return status.Code(err) == codes.Unimplemented || errors.Is(err, pleg.ErrInvalidReply)
}

func (l *lookup) retry() {
	l.backoff = step.Backoff(firstRetry, l.backoff)
	l.owner.retries.Add(l.owner.step.Now.Add(l.backoff), l)
}

func (l *lookup) end() {
	lookups := l.owner.lookups
	lookups[l.ContainerID] = slices.DeleteFunc(lookups[l.ContainerID], func(other *lookup) bool { return other == l })
	if len(lookups[l.ContainerID]) == 0 {
		delete(lookups, l.ContainerID)
	}
}
