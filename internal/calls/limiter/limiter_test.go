package limiter

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const (
	stuckAfter = 2 * time.Second
	patience   = 15 * time.Second
)

// bench is a limiter whose tickets hold their pod's name.
type bench struct {
	*Limiter[string]
	now  time.Time
	pods map[string]*Pod[string]
	// sentTickets holds those that are out, in the order sent.
	sentTickets []*Ticket[string]
}

func newBench(window int) *bench {
	limits := Limits{Window: window, MaxCalls: 64 * window, StuckAfter: stuckAfter, Patience: patience, NarrowAfter: patience}
	return &bench{Limiter: New[string](limits), now: time.Unix(1000, 0), pods: map[string]*Pod[string]{}}
}

func (b *bench) pass(d time.Duration) {
	b.now = b.now.Add(d)
	b.Expire(b.now)
}

// outlastReserve leaves what waits to the other lanes.
func (b *bench) outlastReserve() { b.pass(reserveTimeouts * stuckAfter) }

func (b *bench) pod(name string) *Pod[string] {
	if b.pods[name] == nil {
		b.pods[name] = &Pod[string]{}
	}
	return b.pods[name]
}

// add queues one call for each pod that is named. Those that begin with "x" are critical.
func (b *bench) add(priority Priority, pods string) {
	for name := range strings.FieldsSeq(pods) {
		b.SetCritical(b.pod(name), strings.HasPrefix(name, "x"), b.now)
		b.Add(b.pod(name), name, priority, b.now)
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
	for t := b.Send(b.now); t != nil; t = b.Send(b.now) {
		b.sentTickets = append(b.sentTickets, t)
		pods = append(pods, t.Value)
	}
	return pods
}

func (b *bench) answer(position int) {
	b.Done(b.sentTickets[position], b.now, true)
	b.sentTickets = slices.Delete(b.sentTickets, position, position+1)
}

// answerInOrder plays a queue, and replaces no call.
func (b *bench) answerInOrder(count int, pace time.Duration) {
	for range count {
		b.pass(pace)
		b.answer(0)
	}
}

// overtake has a new call answer at once.
func (b *bench) overtake() {
	b.add(Change, "quick")
	b.Done(b.Send(b.now), b.now, true)
}

func TestWhoGoesFirst(t *testing.T) {
	for name, test := range map[string]struct {
		arrange func(*bench)
		want    string
	}{
		"the reserve takes the newest change, and the ordinary lane the oldest": {
			func(b *bench) { b.add(Change, "a b c d"); b.add(Routine, "e") }, "d a c b e",
		},
		"a critical pod goes behind the changes in the reserve, and ahead of the rest": {
			func(b *bench) { b.add(Change, "a b"); b.add(Routine, "c x") }, "b x a c",
		},
		"and has a lane of its own": {
			func(b *bench) { b.add(Routine, "a b c x1 x2"); b.outlastReserve() }, "x1 a x2 b c",
		},
		"also if it is ranked while it waits": {
			func(b *bench) { b.add(Routine, "a b c"); b.SetCritical(b.pod("c"), true, b.now); b.outlastReserve() }, "c a b",
		},
		"a pod has a few pending calls at most": {
			func(b *bench) { b.add(Routine, "a a a a a a"); b.outlastReserve() }, "a a a a",
		},
		"each pod is asked once before any is asked twice": {
			func(b *bench) { b.add(Routine, "a a b b c"); b.outlastReserve() }, "a b c a b",
		},
		"the background gets half the window": {
			func(b *bench) { b.add(Retry, "a b c d e f") }, "a b c d",
		},
		"an optional call goes before the retries": {
			func(b *bench) { b.add(Retry, "a b"); b.add(Optional, "c") }, "c a b",
		},
		"what was cancelled is not sent": {
			func(b *bench) { b.add(Change, "a"); b.Cancel(b.Add(b.pod("gone"), "gone", Change, b.now)) }, "a",
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(8)
			test.arrange(b)
			assert.Equal(t, test.want, strings.Join(b.send(), " "))
		})
	}
}

func TestAPodsChangesGoBeforeItsOtherCalls(t *testing.T) {
	b := newBench(32)
	b.Add(b.pod("a"), "routine", Routine, b.now)
	b.Add(b.pod("a"), "old", Change, b.now)
	b.Add(b.pod("a"), "new", Change, b.now)
	assert.Equal(t, []string{"new", "old", "routine"}, b.send())
}

// oneByOne returns the order in which a window of one sends that many calls.
func (b *bench) oneByOne(count int) string {
	var order []string
	for range count {
		order = append(order, b.send()...)
		b.answer(0)
	}
	return strings.Join(order, " ")
}

func TestAHugePodTakesTurnsWithTheRest(t *testing.T) {
	b := newBench(1)
	b.add(Routine, "a a a a a a b")
	b.outlastReserve()
	assert.Equal(t, "a a a a b a a", b.oneByOne(7))
}

func TestNoLaneStarvesAnother(t *testing.T) {
	b := newBench(1)
	b.add(Retry, "r1 r2")
	b.add(Routine, "a b x1 x2")
	b.outlastReserve()
	b.add(Change, "new1 new2")
	assert.Equal(t, "new2 x1 a r1 new1 x2 b r2", b.oneByOne(8))
}

func TestHowManyFollowAWindowThatIsStuck(t *testing.T) {
	for name, test := range map[string]struct {
		then         func(*bench)
		sent, window int
	}{
		"none, while it may be a queue":             {func(*bench) {}, 0, 32},
		"but an eighth, for pods that just asked":   {func(b *bench) { b.add(Change, many("new", 9)) }, 4, 32},
		"a window, once a queue would have moved":   {func(b *bench) { b.pass(patience) }, 32, 32},
		"a window, once a newer call answers":       {(*bench).overtake, 32, 32},
		"one for each slow answer":                  {func(b *bench) { b.answerInOrder(3, time.Second) }, 3, 32},
		"even if another pod is quick":              {func(b *bench) { b.answerInOrder(3, time.Second); b.overtake() }, 3, 32},
		"none, once the wait is long":               {func(b *bench) { b.answerInOrder(10, time.Second) }, 0, 8},
		"one late answer narrows nothing":           {func(b *bench) { b.answerInOrder(1, time.Minute) }, 1, 32},
		"until a quarter is left":                   {func(b *bench) { b.answerInOrder(26, time.Second) }, 2, 8},
		"a window, once that queue is empty":        {func(b *bench) { b.answerInOrder(32, time.Second) }, 32, 32},
		"a window, once that queue no longer moves": {func(b *bench) { b.answerInOrder(10, time.Second); b.pass(patience) }, 32, 32},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(32)
			b.add(Routine, many("p", 100))
			assert.Len(t, b.send(), 32)
			b.outlastReserve()
			test.then(b)
			assert.Len(t, b.send(), test.sent)
			assert.Equal(t, test.window, b.Status(b.now).Window)
		})
	}
}

func TestASlowAnswerShowsThatOlderCallsHang(t *testing.T) {
	b := newBench(32)
	b.add(Routine, "hung")
	b.send()
	b.pass(stuckAfter)
	b.add(Routine, "first second")
	b.send()
	b.pass(stuckAfter)
	b.answer(1)

	assert.False(t, b.InMovingQueue(b.sentTickets[0], b.now))
	assert.True(t, b.InMovingQueue(b.sentTickets[1], b.now))
}

func TestNextChange(t *testing.T) {
	b := newBench(32)
	start := b.now
	assert.Zero(t, b.NextChange(b.now))
	b.add(Routine, "a b")
	b.send()
	assert.Equal(t, start.Add(stuckAfter), b.NextChange(b.now))
	b.pass(stuckAfter)
	assert.Equal(t, start.Add(patience), b.NextChange(b.now))
	b.answerInOrder(1, patience)
	assert.Equal(t, b.now.Add(patience), b.NextChange(b.now))
	b.pass(patience)
	assert.Zero(t, b.NextChange(b.now))
}

func TestAbandonedCallsCountOnlyAgainstMaxCalls(t *testing.T) {
	b := newBench(1)
	start := b.now
	b.add(Routine, many("p", 70))
	for range 64 {
		b.pass(time.Second)
		assert.Zero(t, b.Status(b.now).FullSince)
		assert.Len(t, b.send(), 1)
		b.Cancel(b.sentTickets[len(b.sentTickets)-1])
	}
	full := b.now
	b.pass(time.Hour)
	assert.Empty(t, b.send())
	assert.Equal(t, Status{Backlog: 6, Out: 64, Abandoned: 64, Window: 1, WaitingSince: start, FullSince: full}, b.Status(b.now))

	b.answer(0)
	assert.Len(t, b.send(), 1)
}
