package processes

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/fanout"
	"github.com/plegkit/plegkit/pleg"
)

// bench plays the inspections, whose statuses go on saying "running".
type bench struct {
	*Processes
	start             time.Time
	busy, streamWorks bool
	// callOut makes a poll do nothing.
	callOut bool
	// watches holds the calls that have not been cancelled, by container.
	watches map[string]step.CallID
	polls   []time.Duration
}

func newBench() *bench {
	options := &pleg.Options{Period: time.Second, InspectTimeout: 2 * time.Second, ProcessWatcher: struct{ pleg.ProcessWatcher }{}}
	start := time.Unix(1000, 0)
	return &bench{Processes: New(&step.Step{Now: start}, options), start: start, watches: map[string]step.CallID{}}
}

func (b *bench) Poll(string) {
	if !b.callOut {
		b.polls = append(b.polls, b.step.Now.Sub(b.start))
	}
}

func (b *bench) RunningAt(string) time.Time {
	if len(b.polls) == 0 {
		return time.Time{}
	}
	return b.start.Add(b.polls[len(b.polls)-1])
}

func (b *bench) publish(id string, state pleg.State) {
	changes := []fanout.Change{{Container: pleg.ContainerRef{ID: id}, To: state}}
	b.step.Pods = append(b.step.Pods, step.PodWrite{Update: fanout.Update{Pod: &pleg.PodStatus{}, Changes: changes}})
	b.pass(0)
}

// pass ends the step, and runs those that are booked within d.
func (b *bench) pass(d time.Duration) {
	for end := b.step.Now.Add(d); ; {
		b.Follow()
		b.Chase(b, b.streamWorks)
		b.StartWatches(b.busy)
		for _, call := range b.step.Calls {
			if call.Kind == step.Watch {
				b.watches[call.Container.ID] = call.ID
				continue
			}
			for id, watch := range b.watches {
				if watch == call.ID {
					delete(b.watches, id)
				}
			}
		}
		done := b.step.Now.Equal(end)
		if b.step.Begin(step.Earlier(b.step.Wake, end)); done {
			return
		}
	}
}

func (b *bench) answer(result Result) {
	result.ID = b.watches["c"]
	b.Take(result)
	b.pass(0)
}

func (b *bench) exit() { b.Exited("c", pleg.ProcessExit{}) }

func TestAProcessesStates(t *testing.T) {
	refused := Result{Err: &pleg.UnwatchedError{Reason: pleg.UnwatchedDenied, Err: errors.New("no")}}
	failed := Result{Err: refused.Err, Transient: true}
	for name, test := range map[string]struct {
		then     func(*bench)
		want     state
		watching bool
	}{
		"a start":                     {func(*bench) {}, asking, true},
		"an answer":                   {func(b *bench) { b.answer(Result{}); b.pass(time.Hour) }, watched, true},
		"a refusal":                   {func(b *bench) { b.answer(refused); b.pass(time.Hour) }, unwatched, false},
		"a failure":                   {func(b *bench) { b.answer(failed) }, waiting, false},
		"its retry":                   {func(b *bench) { b.answer(failed); b.pass(time.Second) }, asking, true},
		"which a busy runtime delays": {func(b *bench) { b.answer(failed); b.busy = true; b.pass(time.Hour) }, waiting, false},
		"no answer":                   {func(b *bench) { b.pass(2 * time.Second) }, waiting, false},
		"never an answer":             {func(b *bench) { b.pass(time.Hour) }, unwatched, false},
		"an exit":                     {func(b *bench) { b.answer(Result{}); b.exit(); b.pass(9 * time.Second) }, exited, false},
		"an exit before the answer":   {func(b *bench) { b.exit(); b.answer(Result{}) }, exited, false},
		"an exit that is missed":      {func(b *bench) { b.exit(); b.pass(time.Minute) }, gone, false},
		"and then noticed":            {func(b *bench) { b.exit(); b.pass(time.Minute); b.publish("c", pleg.StateExited) }, forgotten, false},
		"a removal":                   {func(b *bench) { b.answer(Result{}); b.publish("c", fanout.Absent); b.exit() }, forgotten, false},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench()
			b.publish("c", pleg.StateRunning)
			process := b.running["c"]
			test.then(b)

			assert.Equal(t, test.want, process.state)
			assert.Equal(t, test.watching, len(b.watches) == 1)
			assert.Equal(t, test.want == gone, len(b.Problems()) == 1)
			assert.Equal(t, test.want == forgotten, len(b.running)+len(b.waiting)+len(b.asking)+len(b.exited) == 0)
		})
	}
}

func TestALongPeriodDoesNotPutOffTheNextAttempt(t *testing.T) {
	b := newBench()
	b.options.Period = time.Hour
	b.publish("c", pleg.StateRunning)
	b.pass(b.options.InspectTimeout)
	assert.Empty(t, b.watches, "the first attempt has been given up")
	b.pass(b.options.InspectTimeout)
	assert.Contains(t, b.watches, "c")
}

func TestFewPIDsAreAskedForAtOnce(t *testing.T) {
	b := newBench()
	for n := range 20 {
		b.publish(fmt.Sprint("c", n), pleg.StateRunning)
	}
	assert.Len(t, b.watches, maxAsking)
}

func TestTheLastReadFollowsACallThatWasOut(t *testing.T) {
	b := newBench()
	b.publish("c", pleg.StateRunning)
	b.exit()
	b.pass(goneAfter - time.Millisecond)
	b.callOut = true
	b.pass(5 * time.Millisecond)
	require.Empty(t, b.Problems())

	b.callOut = false
	b.pass(time.Millisecond)
	assert.Len(t, b.Problems(), 1)
}

func TestThePausesBetweenReadsGrow(t *testing.T) {
	for streamWorks, first := range map[bool]time.Duration{false: leastPause, true: leastPauseWithStream} {
		b := newBench()
		b.streamWorks = streamWorks
		b.publish("c", pleg.StateRunning)
		b.exit()
		b.pass(goneAfter)

		require.NotEmpty(t, b.polls)
		assert.Equal(t, first, b.polls[0])
		assert.Equal(t, goneAfter, b.polls[len(b.polls)-1])
		assert.Less(t, len(b.polls), 64)
	}
}
