package limiter

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/pleg"
)

const inspectTimeout, callTimeout = 2 * time.Second, 2 * time.Minute

// bench is a limiter whose tickets hold their pod's name.
type bench struct {
	*Limiter[string]
	pods map[string]*Pod[string]
}

func newBench(window int) *bench {
	options := &pleg.Options{Window: window, MaxCalls: 16 * window, InspectTimeout: inspectTimeout, CallTimeout: callTimeout}
	return &bench{Limiter: New[string](&step.Step{Now: time.Unix(1000, 0)}, options), pods: map[string]*Pod[string]{}}
}

func (b *bench) pass(d time.Duration) { b.step.Begin(b.step.Now.Add(d)) }

// add queues one call for each pod that is named.
func (b *bench) add(want Want, pods string) {
	for name := range strings.FieldsSeq(pods) {
		if b.pods[name] == nil {
			b.pods[name] = &Pod[string]{}
		}
		b.Add(b.pods[name], name, want)
	}
}

// many names count pods.
func many(prefix string, count int) (pods string) {
	for i := range count {
		pods += fmt.Sprint(prefix, i, " ")
	}
	return pods
}

// send sends all that may go, and returns their pods in order.
func (b *bench) send() (pods []string) {
	for t := b.Next(); t != nil; t = b.Next() {
		b.Send(t)
		pods = append(pods, t.Value)
	}
	return pods
}

func (b *bench) answer(pod string) {
	b.Done(b.out[slices.IndexFunc(b.out, func(t *Ticket[string]) bool { return t.Value == pod })], false)
}

// age has the reserve meet a hang, and leave what waits to the queues.
func (b *bench) age() {
	b.reserveHung = b.step.Now
	b.pass(2 * inspectTimeout)
}

func TestWhoGoesFirst(t *testing.T) {
	routine, change, retry := Want{}, Want{Need: Change}, Want{Need: Retry}
	for name, test := range map[string]struct {
		arrange func(*bench)
		want    string
	}{
		"the reserve takes the newest change, and the queue the oldest": {
			func(b *bench) { b.add(change, "a b c"); b.add(routine, "d") }, "c a b d",
		},
		"a critical pod first, among the changes of one step": {
			func(b *bench) { b.add(change, "a"); b.add(Want{Need: Change, Critical: true}, "x"); b.add(change, "b") }, "x a b",
		},
		"a pod has four young calls at most": {
			func(b *bench) { b.add(routine, "a a a a a a b"); b.age() }, "a a a a b",
		},
		"critical pods get every other turn": {
			func(b *bench) { b.add(routine, "a b"); b.add(Want{Critical: true}, "x y z w"); b.age() }, "x y a z w b",
		},
		"retries get half the window, a call a turn": {
			func(b *bench) { b.add(retry, "a a a b b c") }, "a b c a",
		},
		"a pod that has answered is retried first": {
			func(b *bench) { b.add(routine, "c"); b.send(); b.add(retry, "a b c"); b.answer("c") }, "c a b",
		},
		"also if its retry comes later": {
			func(b *bench) { b.add(routine, "c"); b.send(); b.answer("c"); b.add(retry, "a b c") }, "c a b",
		},
		"a pod that crawled stays out of the reserve": {
			func(b *bench) {
				b.add(routine, "slow")
				b.send()
				b.pass(inspectTimeout * 3 / 4)
				b.answer("slow")
				b.add(change, "a b slow")
			}, "b a slow",
		},
		"and so does one that failed": {
			func(b *bench) { b.add(routine, "bad"); b.send(); b.Done(b.out[0], true); b.add(change, "a b bad") }, "b a bad",
		},
		"for a minute": {
			func(b *bench) {
				b.add(routine, "bad")
				b.send()
				b.Done(b.out[0], true)
				b.pass(suspectFor)
				b.add(change, "a b bad")
			}, "bad a b",
		},
		"what was removed is not sent": {
			func(b *bench) { b.add(change, "a"); b.Remove(b.Add(&Pod[string]{}, "gone", change)) }, "a",
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(8)
			test.arrange(b)
			assert.Equal(t, test.want, strings.Join(b.send(), " "))
		})
	}
}

func TestTheReserveGoesByItsOwnCalls(t *testing.T) {
	for name, test := range map[string]struct {
		took time.Duration
		sent int
	}{
		"a quick one widens it, and nobody has waited too long": {inspectTimeout / 2, 16},
		"one that crawls ends it for those who wait":            {inspectTimeout, 0},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(32)
			b.add(Want{Need: Change}, many("p", 100))
			b.Send(b.Next())
			b.pass(test.took)
			b.Done(b.out[0], false)
			b.pass(time.Minute)

			b.send()
			assert.Len(t, slices.DeleteFunc(b.out, func(t *Ticket[string]) bool { return !t.reserved }), test.sent)
		})
	}
}

func TestAPodsNewestChangesGoFirstInTheirOrder(t *testing.T) {
	b, pod := newBench(32), &Pod[string]{}
	b.Add(pod, "routine", Want{})
	b.Add(pod, "old", Want{Need: Change})
	b.pass(time.Second)
	b.Add(pod, "new-1", Want{Need: Change})
	b.Add(pod, "new-2", Want{Need: Change})
	assert.Equal(t, []string{"new-1", "new-2", "old", "routine"}, b.send())
}

func TestAHugePodTakesTurnsWithTheRest(t *testing.T) {
	b := newBench(1)
	b.add(Want{}, "a a a a a a b")
	b.age()
	var order []string
	for range 7 {
		order = append(order, b.send()...)
		b.Done(b.out[0], false)
	}
	assert.Equal(t, "a a a a b a a", strings.Join(order, " "))
}

func TestHowManyFollowAWindowThatIsStuck(t *testing.T) {
	// answerInOrder plays a queue, and replaces no call.
	answerInOrder := func(b *bench, count int, pace time.Duration) {
		for range count {
			b.pass(pace)
			b.Done(b.out[0], false)
		}
	}
	overtake := func(b *bench, kind int) {
		b.add(Want{Kind: kind, Need: Change}, "quick")
		b.Send(b.Next())
		b.answer("quick")
	}
	for name, test := range map[string]struct {
		then        func(*bench)
		sent, width int
	}{
		"an eighth, while it may be a queue":      {func(*bench) {}, 4, 32},
		"half, once a queue would have answered":  {func(b *bench) { b.pass(callTimeout / 8) }, 16, 32},
		"a window, once a newer call answers":     {func(b *bench) { overtake(b, 0) }, 32, 32},
		"but not one of the other kind":           {func(b *bench) { overtake(b, 1) }, 4, 32},
		"none, while late answers come in order":  {func(b *bench) { answerInOrder(b, 10, time.Second) }, 0, 8},
		"even if another pod is quick":            {func(b *bench) { answerInOrder(b, 10, time.Second); overtake(b, 0) }, 0, 8},
		"a quarter, once that queue is empty":     {func(b *bench) { answerInOrder(b, 32, time.Second) }, 8, 8},
		"a window, if all were slow side by side": {func(b *bench) { answerInOrder(b, 32, 0) }, 32, 32},
		"a window, once the evidence has lapsed":  {func(b *bench) { answerInOrder(b, 32, time.Second); b.pass(callTimeout / 8) }, 32, 32},
		"one, while cancelled calls fill the queue": {func(b *bench) {
			answerInOrder(b, 10, 5*time.Second)
			for _, t := range slices.Clone(b.out) {
				b.Cancel(t)
				b.Done(t, true)
			}
			b.pass(time.Minute)
		}, 1, 8},
		"a window, once a retry is quick": {func(b *bench) {
			answerInOrder(b, 32, time.Second)
			t := b.Add(&Pod[string]{}, "retry", Want{Need: Retry})
			b.Send(t)
			b.Done(t, false)
		}, 32, 32},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(32)
			b.add(Want{}, many("p", 100))
			assert.Len(t, b.send(), 32)
			b.age()
			test.then(b)
			assert.Len(t, b.send(), test.sent)
			assert.Equal(t, test.width, b.Status().Window)
		})
	}
}

func TestASlowListNarrowsTheWindowUntilACallIsQuick(t *testing.T) {
	b := newBench(32)
	b.SawList(b.step.Now.Add(-5*time.Second), 5*time.Second)
	b.add(Want{}, many("p", 100))
	b.age()
	assert.Len(t, b.send(), 8)
	b.Done(b.out[0], false)
	assert.Len(t, b.send(), 25)
}

func TestHangsLeaveRoomUnderMaxCalls(t *testing.T) {
	for name, test := range map[string]struct {
		want Want
		pods string
		out  int
	}{
		"first calls": {Want{}, many("p", 600), 384},
		"retries":     {Want{Need: Retry}, many("p", 600), 352},
		"one pod":     {Want{}, strings.Repeat("p ", 600), 128},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(32)
			b.add(test.want, test.pods)
			for range 200 {
				b.age()
				b.send()
			}
			assert.Equal(t, test.out, b.Status().Out)

			b.add(Want{Need: Change}, "other")
			assert.Equal(t, []string{"other"}, b.send())
		})
	}
}

func TestAbandonedCallsLetOneMoreGoUntilMaxCalls(t *testing.T) {
	b := newBench(1)
	b.add(Want{}, many("p", 20))
	for range 16 {
		b.age()
		assert.Zero(t, b.Status().FullSince)
		assert.Len(t, b.send(), 1)
		b.Cancel(b.out[len(b.out)-1])
	}
	full := b.step.Now
	b.age()
	assert.Empty(t, b.send())
	assert.Equal(t, Status{Backlog: 4, Out: 16, Abandoned: 16, Window: 1, WaitingSince: time.Unix(1000, 0), FullSince: full}, b.Status())
}

func TestAmongManyHangsEachPodIsAskedOnceBeforeAnyIsAskedTwice(t *testing.T) {
	b := newBench(8)
	b.add(Want{}, many("hung", 32))
	for len(b.out) < 32 {
		b.send()
		b.pass(inspectTimeout)
	}
	b.add(Want{Need: Change}, "a a b b c c")
	b.age()

	assert.Equal(t, []string{"a", "b", "c", "a"}, b.send())
}
