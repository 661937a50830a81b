package inspections

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/calls/limiter"
	"github.com/plegkit/plegkit/internal/engine/dispatch"
	"github.com/plegkit/plegkit/internal/engine/pids"
	"github.com/plegkit/plegkit/internal/engine/records"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/runtimes"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

const (
	criRunning = runtimeapi.ContainerState_CONTAINER_RUNNING
	criExited  = runtimeapi.ContainerState_CONTAINER_EXITED

	inspectTimeout, callTimeout = 2 * time.Second, 2 * time.Minute
)

// bench follows one pod, whose container "c" is running and has been read.
type bench struct {
	*Inspections
	c *container
	// asked holds the latest call about each container.
	asked map[string]step.CallID
	last  step.PodWrite
	lists pleg.Reason
}

type listed = map[string]runtimeapi.ContainerState

// noLists leaves the lists to the test.
type noLists struct{}

func (noLists) Want(string) {}

func newBench() *bench {
	options := &pleg.Options{
		Period: time.Second, InspectTimeout: inspectTimeout, CallTimeout: callTimeout, HealthThreshold: 3 * time.Minute, Window: 8, MaxCalls: 128,
	}
	s := &step.Step{Now: time.Unix(1000, 0)}
	owners := Owners{Traits: func() runtimes.Traits { return runtimes.Of(nil) }, Records: records.New(), Dispatcher: dispatch.New(s, options), Lists: noLists{}}
	owners.PIDs = pids.New(s, owners.Records, owners.Dispatcher)
	b := &bench{Inspections: New(s, options, owners), asked: map[string]step.CallID{}}
	b.list(listed{"c": criRunning})
	b.answer("c", criRunning, 0)
	b.c = b.containers[b.Records.Find("c")]
	return b
}

// pass ends the step, and runs another after d.
func (b *bench) pass(d time.Duration) {
	for _, after := range []time.Duration{d, 0} {
		b.Dispatcher.Expire()
		b.Tend(b.lists)
		b.Dispatcher.Send()
		for _, call := range b.step.Calls {
			b.asked[call.Container.ID] = call.ID
		}
		for _, write := range b.step.Pods {
			b.last = write
		}
		b.step.Begin(b.step.Now.Add(after))
	}
}

func (b *bench) list(containers listed) time.Time {
	b.pass(time.Millisecond)
	listing := &records.Listing{ID: b.step.Start(step.Call{Kind: step.List}), Complete: true, Start: b.step.Now}
	for id, state := range containers {
		listing.Containers = append(listing.Containers, &runtimeapi.Container{
			Id: id, State: state, Labels: map[string]string{reply.PodUIDLabel: "pod"},
			Metadata: &runtimeapi.ContainerMetadata{}, Image: &runtimeapi.ImageSpec{},
		})
	}
	b.Apply(b.Records.Apply(listing))
	b.pass(0)
	return listing.Start
}

func (b *bench) answer(id string, state runtimeapi.ContainerState, exitCode int32) {
	b.Dispatcher.Take(&step.Answer{ID: b.asked[id], Status: reply.Status{Container: &runtimeapi.ContainerStatus{Id: id, State: state, ExitCode: exitCode}}})
	b.pass(0)
}

// oldExit answers with an exit that needs no recheck.
func (b *bench) oldExit() {
	status := &runtimeapi.ContainerStatus{Id: "c", State: criExited, FinishedAt: b.step.Now.Add(-exitSettles).UnixNano()}
	b.Dispatcher.Take(&step.Answer{ID: b.asked["c"], Status: reply.Status{Container: status}})
	b.pass(0)
}

func (b *bench) fail(err error) {
	b.Dispatcher.Take(&step.Answer{ID: b.asked["c"], Err: err})
	b.pass(0)
}

// blamed has c's call fail, and the next list show c again.
func (b *bench) blamed() {
	b.fail(errors.New("broken"))
	b.exit()
}

func (b *bench) exit() { b.list(listed{"c": criExited}) }

func (b *bench) signal() {
	b.Signal(b.c.record, func(s pleg.State) bool { return s == pleg.StateExited })
}

func TestAContainersStates(t *testing.T) {
	broken, notFound := errors.New("broken"), status.Error(codes.NotFound, "no such id")
	for name, test := range map[string]struct {
		then    func(*bench)
		state   state
		nextIn  time.Duration
		problem pleg.Reason
	}{
		"an unchanged list": {then: func(b *bench) { b.list(listed{"c": criRunning}) }, state: idle},
		"a signal":          {then: (*bench).signal, state: queued},
		"a change":          {then: (*bench).exit, state: asked},
		"its answer":        {then: func(b *bench) { b.exit(); b.answer("c", criExited, 0) }, state: scheduled, nextIn: soleRecheck},
		"its recheck": {then: func(b *bench) {
			b.exit()
			b.answer("c", criExited, 0)
			b.pass(soleRecheck)
			b.answer("c", criExited, 0)
		}, state: idle},
		"an exit that is read late":       {then: func(b *bench) { b.exit(); b.oldExit() }, state: idle},
		"a signal of what is known":       {then: func(b *bench) { b.exit(); b.oldExit(); b.signal() }, state: idle},
		"a list of what is known":         {then: func(b *bench) { b.signal(); b.pass(0); b.oldExit(); b.exit() }, state: idle},
		"a poll":                          {then: func(b *bench) { b.Poll("c") }, state: queued},
		"a poll of what has exited":       {then: func(b *bench) { b.exit(); b.oldExit(); b.Poll("c") }, state: idle},
		"an error":                        {then: func(b *bench) { b.exit(); b.fail(broken) }, state: awaitingList},
		"an error, and a list without it": {then: func(b *bench) { b.exit(); b.fail(broken); b.list(nil) }, state: idle},
		"an error, and a list with it": {
			then: func(b *bench) { b.exit(); b.blamed() }, state: scheduled, nextIn: time.Second, problem: pleg.ReasonStatusFailing,
		},
		"an error, and no list in time": {
			then:  func(b *bench) { b.exit(); b.fail(broken); b.pass(inspectTimeout) },
			state: scheduled, nextIn: time.Second, problem: pleg.ReasonStatusFailing,
		},
		"an error while lists fail":         {then: func(b *bench) { b.exit(); b.fail(broken); b.lists = pleg.ReasonListFailing; b.pass(inspectTimeout) }, state: asked},
		"an error, and lists that are back": {then: func(b *bench) { b.exit(); b.fail(broken); b.RetryFailures() }, state: queued},
		"an answer from before the change": {
			then: func(b *bench) { b.signal(); b.pass(0); b.exit(); b.answer("c", criRunning, 0) }, state: asked,
		},
		"a status behind the list": {then: func(b *bench) { b.exit(); b.answer("c", criRunning, 0) }, state: scheduled, nextIn: time.Second},
		"a kill with no reason":    {then: func(b *bench) { b.exit(); b.answer("c", criExited, 137) }, state: scheduled, nextIn: firstRecheck},
		"a recheck that fails": {
			then: func(b *bench) { b.exit(); b.answer("c", criExited, 137); b.pass(firstRecheck); b.fail(broken) }, state: scheduled, nextIn: 2 * firstRecheck,
		},
		"NotFound": {then: func(b *bench) { b.exit(); b.fail(notFound) }, state: scheduled, nextIn: time.Second},
		"NotFound that lists outlast": {
			then: func(b *bench) {
				b.exit()
				b.fail(notFound)
				b.pass(notFoundGrace)
				b.exit()
				b.fail(notFound)
				b.pass(30 * time.Second)
				b.fail(notFound)
			},
			state: scheduled, nextIn: time.Second, problem: pleg.ReasonStatusFailing,
		},
		"no answer":     {then: func(b *bench) { b.exit(); b.pass(inspectTimeout) }, state: stuck, problem: pleg.ReasonStatusStuck},
		"a late answer": {then: func(b *bench) { b.exit(); b.pass(time.Minute); b.oldExit() }, state: idle},
		"a cancel": {
			then: func(b *bench) { b.exit(); b.pass(callTimeout) }, state: scheduled, nextIn: time.Second, problem: pleg.ReasonStatusStuck,
		},
		"a cancelled call's answer": {
			then:  func(b *bench) { b.exit(); b.pass(callTimeout); b.answer("c", criExited, 0) },
			state: scheduled, nextIn: time.Second, problem: pleg.ReasonStatusStuck,
		},
		"two errors": {
			then:  func(b *bench) { b.exit(); b.blamed(); b.pass(time.Second); b.fail(broken) },
			state: scheduled, nextIn: 2 * time.Second, problem: pleg.ReasonStatusFailing,
		},
		"a request cuts the back-off": {
			then:  func(b *bench) { b.exit(); b.blamed(); b.pass(time.Second); b.fail(broken); b.Request("pod", false) },
			state: scheduled, nextIn: time.Second, problem: pleg.ReasonStatusFailing,
		},
		"a runtime that is back ends it": {
			then: func(b *bench) { b.exit(); b.blamed(); b.RetryFailures() }, state: queued, problem: pleg.ReasonStatusFailing,
		},
		"a removal": {then: func(b *bench) { b.exit(); b.pass(inspectTimeout); b.list(nil) }, state: idle},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench()
			test.then(b)

			require.Equal(t, test.state, b.c.state)
			if test.state == scheduled {
				assert.Equal(t, test.nextIn, b.c.attempt.at.Sub(b.step.Now))
			}
			var problem pleg.Reason
			for _, p := range b.Problems(b.step.Now) {
				problem = p.Reason
			}
			assert.Equal(t, test.problem, problem)
		})
	}
}

func TestWhatIsPublishedOfANewContainer(t *testing.T) {
	for name, test := range map[string]struct {
		then  func(*bench)
		shown int
		// behind counts the lists that the pod is behind by, and is -1 for not fresh at all.
		behind int
	}{
		"once it has answered":   {func(b *bench) { b.answer("new", criRunning, 0) }, 2, 0},
		"while it waits":         {func(b *bench) { b.markUnpublished(b.c.pod, b.step.Now); b.pass(0) }, 1, 1},
		"once its call is stuck": {func(b *bench) { b.pass(inspectTimeout) }, 2, -1},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench()
			before := b.list(listed{"c": criRunning})
			latest := b.list(listed{"c": criRunning, "new": criRunning})
			b.answer("c", criRunning, 0)
			test.then(b)

			assert.Len(t, b.last.Entry.Status.Containers, test.shown)
			assert.Equal(t, map[int]time.Time{0: latest, 1: before}[test.behind], b.last.Entry.FreshAsOf)
		})
	}
}

func TestAnAnswerWaitsForItsSiblingsOnlyUntilItsOwnTimeout(t *testing.T) {
	b := newBench()
	b.exit()
	b.pass(inspectTimeout * 3 / 4)
	b.list(listed{"c": criExited, "new": criRunning})
	b.answer("c", criExited, 0)
	require.Equal(t, running, b.c.reported)

	b.pass(inspectTimeout / 4)
	assert.Equal(t, exited, b.c.reported)
}

func TestARemovalEndsAWaitWithinTheTimeoutOfItsCall(t *testing.T) {
	b := newBench()
	b.exit()
	b.pass(inspectTimeout * 3 / 4)
	b.list(listed{"new": criRunning})
	require.Len(t, b.last.Entry.Status.Containers, 1)

	b.pass(inspectTimeout / 4)
	assert.Empty(t, b.last.Entry.Status.Containers)
}

func TestWhatARemovalTellsOfAListThatNoStatusConfirmed(t *testing.T) {
	const criCreated, criUnknown = runtimeapi.ContainerState_CONTAINER_CREATED, runtimeapi.ContainerState_CONTAINER_UNKNOWN
	for name, test := range map[string]struct {
		known runtimeapi.ContainerState
		want  []pleg.EventType
	}{
		"a start that was held back": {criCreated, []pleg.EventType{pleg.ContainerStarted, pleg.ContainerDied, pleg.ContainerRemoved}},
		"a list that was stale":      {criUnknown, []pleg.EventType{pleg.ContainerDied, pleg.ContainerRemoved}},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench()
			b.list(listed{"new": criCreated})
			b.answer("new", test.known, 0)
			b.list(listed{"new": criRunning})
			b.list(nil)

			var got []pleg.EventType
			for _, event := range b.last.Events {
				got = append(got, event.Type)
			}
			assert.Equal(t, test.want, got)
		})
	}
}

func TestNothingIsKeptOfAPodThatHasGone(t *testing.T) {
	b := newBench()
	b.Request("pod", true)
	b.Request("never listed", true)
	b.exit()
	b.pass(inspectTimeout)
	b.list(nil)
	b.fail(errors.New("cancelled"))

	assert.True(t, b.last.Update.Gone)
	assert.Empty(t, b.pods)
	assert.Empty(t, b.containers)
	assert.Empty(t, b.reinspect)
	assert.Empty(t, b.failures.containers)
	assert.Empty(t, b.unpublished)
	assert.Zero(t, b.Dispatcher.Status().Out)
	assert.Zero(t, b.Status().Silences[0].Pods)
}

func TestTheQueueThatAContainerJoins(t *testing.T) {
	failAfter := func(d time.Duration) func(*bench) {
		return func(b *bench) { b.exit(); b.pass(d); b.blamed(); b.pass(time.Second) }
	}
	for name, test := range map[string]struct {
		then     func(*bench)
		priority limiter.Priority
	}{
		"a reinspection":        {func(b *bench) { b.Request("pod", true); b.list(listed{"c": criRunning}) }, limiter.Routine},
		"a change":              {(*bench).exit, limiter.Change},
		"after a quick failure": {failAfter(0), limiter.Routine},
		"after two":             {func(b *bench) { failAfter(0)(b); b.fail(errors.New("broken")); b.pass(2 * time.Second) }, limiter.Retry},
		"after a slow failure":  {failAfter(inspectTimeout), limiter.Retry},
		"after a hang, whoever asks": {
			func(b *bench) {
				b.list(listed{"c": runtimeapi.ContainerState_CONTAINER_UNKNOWN})
				b.pass(callTimeout)
				b.exit()
			}, limiter.Retry,
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench()
			test.then(b)
			require.Equal(t, asked, b.c.state)
			assert.Equal(t, test.priority, b.c.call.ticket.Priority)
		})
	}
}
