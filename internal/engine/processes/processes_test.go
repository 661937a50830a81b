package processes

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/internal/engine/chase"
	"github.com/plegkit/plegkit/internal/engine/pids"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/fanout"
	"github.com/plegkit/plegkit/internal/times"
	"github.com/plegkit/plegkit/pleg"
)

// bench follows the container "c". It plays the PIDs, and the inspections, whose
// statuses go on saying "running".
type bench struct {
	*Processes
	// callOut makes a poll do nothing.
	callOut  bool
	polledAt time.Time
	// watch is the call that has not been cancelled, or zero.
	watch step.CallID
}

func newBench() *bench {
	b := &bench{}
	b.Processes = New(&step.Step{Now: time.Unix(1000, 0)}, &pleg.Options{ProcessWatcher: struct{ pleg.ProcessWatcher }{}}, b, b)
	b.publish(pleg.StateRunning)
	return b
}

func (b *bench) Request(pids.Request) {}

func (b *bench) Poll(string) {
	if !b.callOut {
		b.polledAt = b.step.Now
	}
}

func (b *bench) RunningAt(string) time.Time { return b.polledAt }

func (b *bench) publish(state pleg.State) {
	changes := []fanout.Change{{Container: pleg.ContainerRef{ID: "c"}, To: state}}
	b.step.Pods = append(b.step.Pods, step.PodWrite{Update: fanout.Update{Pod: &pleg.PodStatus{}, Changes: changes}})
	b.pass(0)
}

// pass ends the step, and runs those that are booked within d.
func (b *bench) pass(d time.Duration) {
	for end := b.step.Now.Add(d); ; {
		b.Follow()
		for _, call := range b.step.Calls {
			if call.Kind == step.Watch {
				b.watch = call.ID
			} else if call.ID == b.watch {
				b.watch = 0
			}
		}
		done := b.step.Now.Equal(end)
		b.step.Begin(times.Earlier(b.step.Wake, end))
		if done {
			return
		}
	}
}

func (b *bench) tell(result step.ProcessResult) {
	result.ContainerID = "c"
	b.step.Processes = append(b.step.Processes, result)
	b.pass(0)
}

func (b *bench) tellPID() { b.tell(step.ProcessResult{Process: pleg.Process{PID: 7}}) }

// setUp tells the PID, and has the watcher refuse it for the reason, if there is one.
func (b *bench) setUp(refusal pleg.UnwatchedReason) {
	b.tellPID()
	result := Result{ID: b.watch, ContainerID: "c"}
	if refusal != "" {
		result.Err = &pleg.UnwatchedError{Reason: refusal, Err: errors.New("no")}
	}
	b.Take(result)
	b.pass(0)
}

func (b *bench) exit() { b.Exited("c", pleg.ProcessExit{}) }

func TestAProcessesStates(t *testing.T) {
	for name, test := range map[string]struct {
		then     func(*bench)
		want     state
		watching bool
	}{
		"a start":               {func(b *bench) { b.pass(time.Hour) }, awaitingPID, false},
		"a PID":                 {(*bench).tellPID, settingUp, true},
		"a PID after an error":  {func(b *bench) { b.tell(step.ProcessResult{Err: pleg.ErrStuck}); b.tellPID() }, settingUp, true},
		"an informer's own PID": {func(b *bench) { b.tell(step.ProcessResult{Reader: 1, Process: pleg.Process{PID: 7}}) }, awaitingPID, false},
		"no PID":                {func(b *bench) { b.tell(step.ProcessResult{}) }, unwatched, false},
		"a watch":               {func(b *bench) { b.setUp(""); b.pass(time.Hour) }, watched, true},
		"a refusal":             {func(b *bench) { b.setUp(pleg.UnwatchedDenied); b.pass(time.Hour) }, unwatched, false},
		"a lack of descriptors": {func(b *bench) { b.setUp(pleg.UnwatchedNoDescriptors) }, backingOff, false},
		"its retry":             {func(b *bench) { b.setUp(pleg.UnwatchedNoDescriptors); b.pass(firstRetry) }, settingUp, true},
		"an exit":               {func(b *bench) { b.setUp(""); b.exit(); b.pass(9 * time.Second) }, exited, false},
		"an exit before the answer": {func(b *bench) {
			b.tellPID()
			id := b.watch
			b.exit()
			b.Take(Result{ID: id, ContainerID: "c"})
			b.pass(0)
		}, exited, false},
		"an exit that is missed": {func(b *bench) { b.exit(); b.pass(time.Minute) }, gone, false},
		"and then noticed":       {func(b *bench) { b.exit(); b.pass(time.Minute); b.publish(pleg.StateExited) }, forgotten, false},
		"a removal":              {func(b *bench) { b.setUp(""); b.publish(fanout.Absent); b.exit() }, forgotten, false},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench()
			process := b.running["c"]
			test.then(b)

			assert.Equal(t, test.want, process.state)
			assert.Equal(t, test.watching, b.watch != 0)
			assert.Equal(t, test.want == gone, len(b.Problems()) == 1)
			assert.Equal(t, test.want == forgotten, len(b.running)+len(b.exited) == 0)
		})
	}
}

func TestTheLastReadFollowsACallThatWasOut(t *testing.T) {
	b := newBench()
	b.exit()
	b.pass(chase.Lasts - time.Millisecond)
	b.callOut = true
	b.pass(5 * time.Millisecond)
	require.Empty(t, b.Problems())

	b.callOut = false
	b.pass(time.Millisecond)
	assert.Len(t, b.Problems(), 1)
}
