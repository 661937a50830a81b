package lists

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/engine/records"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

// bench lists a node with the pods "a" to "f", each a sandbox of that id. That of "f" has no label.
type bench struct{ *Lists }

func newBench() bench {
	options := &pleg.Options{Period: time.Second, InspectTimeout: 2 * time.Second, CallTimeout: 2 * time.Minute, HealthThreshold: 3 * time.Minute, MaxCalls: 64}
	b := bench{New(&step.Step{Now: time.Unix(1000, 0)}, options, records.New())}
	b.next()
	b.finish(nil)
	return b
}

func (b bench) pass(d time.Duration) {
	b.step.Begin(b.step.Now.Add(d))
	b.Expire(false)
}

// next waits for a list to start, and says which did and when.
func (b bench) next() string {
	from := b.step.Now
	for b.step.Begin(from); ; b.step.Begin(b.step.Wake) {
		if b.StartIfDue(b.options.Period); b.running != nil {
			return fmt.Sprintf("%s in %v", cmp.Or(b.running.podUID, "node"), b.step.Now.Sub(from))
		}
	}
}

func (b bench) finish(err error) {
	result := &Result{ID: b.running.id, Err: err}
	for _, uid := range strings.Split("abcdef", "") {
		sandbox := &runtimeapi.PodSandbox{Id: uid, Metadata: &runtimeapi.PodSandboxMetadata{Uid: uid}}
		if uid != "f" {
			sandbox.Labels = map[string]string{reply.PodUIDLabel: uid}
		}
		if b.running.podUID == "" || b.running.podUID == uid {
			result.Sandboxes = append(result.Sandboxes, sandbox)
		}
	}
	if listing := b.Listing(result); listing != nil {
		b.Applied(b.records.Apply(listing))
	}
}

// takes runs a list whose container call takes that long.
func (b bench) takes(d time.Duration, culprit bool) {
	b.next()
	b.SandboxesListed(b.running.id)
	b.pass(d)
	b.Expire(culprit)
	b.finish(nil)
}

func (b bench) relist(uids string) {
	for uid := range strings.FieldsSeq(uids) {
		b.Request(uid, true, false, time.Time{})
	}
}

func TestWhatIsListedNext(t *testing.T) {
	for name, test := range map[string]struct {
		arrange func(bench)
		want    []string
	}{
		"the node, each period":           {func(bench) {}, []string{"node in 1s", "node in 1s"}},
		"requested pods, one by one":      {func(b bench) { b.relist("a b a") }, []string{"a in 0s", "b in 0s", "node in 1s"}},
		"the node, for five pods":         {func(b bench) { b.relist("a b c d e") }, []string{"node in 0s", "node in 1s"}},
		"the node, for a hidden sandbox":  {func(b bench) { b.relist("f") }, []string{"node in 0s"}},
		"the node, if a pod is not found": {func(b bench) { b.relist("x") }, []string{"x in 0s", "node in 0s"}},
		"the node, for a reader of an absent pod": {
			func(b bench) { b.Request("x", false, true, b.step.Now) }, []string{"node in 0s"},
		},
		"nothing, for a reader who has a list already": {
			func(b bench) { b.Request("a", false, true, b.step.Now.Add(-1)) }, []string{"node in 1s"},
		},
		"a pause, after a request that found nothing": {
			func(b bench) { b.relist("a"); b.next(); b.finish(nil); b.relist("a") }, []string{"a in 250ms"},
		},
		"no pause, if it found the pod gone": {func(b bench) {
			b.relist("a")
			b.next()
			b.Applied(b.records.Apply(b.Listing(&Result{ID: b.running.id})))
			b.Request("a", false, true, b.step.Now)
		}, []string{"node in 0s"}},
		"the node, again and again, if a signal's container does not show": {
			func(b bench) { b.Expect("a", "new", false) }, []string{"a in 0s", "node in 0s", "node in 50ms", "node in 100ms"},
		},
		"but not once it is said to have gone": {
			func(b bench) { b.Expect("a", "new", false); b.Expect("a", "new", true) }, []string{"node in 1s"},
		},
		"nothing, for what has already come or gone": {
			func(b bench) { b.Expect("a", "a", false); b.Expect("b", "old", true) }, []string{"node in 1s"},
		},
		"a removal, again and again": {
			func(b bench) { b.Expect("a", "a", true) },
			[]string{"a in 0s", "a in 25ms", "a in 50ms", "a in 100ms", "a in 200ms", "a in 400ms", "node in 225ms", "node in 1s"},
		},
		"no hurry for a runtime that fails": {
			func(b bench) { b.next(); b.finish(errors.New("down")); b.relist("a") }, []string{"node in 1s", "node in 1s"},
		},
		"a back-off from a list that is too large": {
			func(b bench) {
				for range 3 {
					b.next()
					b.finish(pleg.ErrTooLarge)
				}
			}, []string{"node in 4s", "node in 1s"},
		},
		"the node at once, after a stall": {func(b bench) { b.takes(time.Minute, true) }, []string{"node in 0s", "node in 1s"}},
		"and once a cancelled list has returned": {
			func(b bench) { b.next(); id := b.running.id; b.pass(2 * time.Minute); b.Listing(&Result{ID: id}) }, []string{"node in 0s"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench()
			test.arrange(b)
			for _, want := range test.want {
				require.Equal(t, want, b.next())
				b.finish(nil)
			}
		})
	}
}

func TestRequestsSpendABudget(t *testing.T) {
	b := newBench()
	lists := 0
	for end := b.step.Now.Add(10 * time.Second); b.step.Now.Before(end); lists++ {
		b.Want("a")
		b.next()
		b.finish(nil)
	}
	assert.InDelta(t, 50+10*50+10, lists, 5, "a burst, ten seconds' refill, and the periodic ones")
}

func TestWhenAListHasStalled(t *testing.T) {
	for name, test := range map[string]struct {
		before func(bench)
		after  time.Duration
		slow   bool
	}{
		"on a quick node":               {func(bench) {}, 3 * time.Second, false},
		"on a slow node":                {func(b bench) { b.takes(10*time.Second, false) }, 20 * time.Second, false},
		"one quick list changes little": {func(b bench) { b.takes(10*time.Second, false); b.takes(0, false) }, 18 * time.Second, false},
		"never later than the cap":      {func(b bench) { b.takes(25*time.Second, false) }, 30 * time.Second, false},
		"a culprit teaches nothing":     {func(b bench) { b.takes(10*time.Second, true) }, 3 * time.Second, false},
		"nor does a list past the cap":  {func(b bench) { b.takes(time.Minute, false) }, 3 * time.Second, true},
		"nor a pod's list": {func(b bench) {
			b.takes(10*time.Second, false)
			b.takes(10*time.Second, false)
			for range 2 {
				b.Want("a")
				b.takes(0, false)
			}
		}, 20 * time.Second, false},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench()
			test.before(b)
			assert.Equal(t, test.slow, !b.Status().SlowSince.IsZero())
			b.next()
			b.SandboxesListed(b.running.id)

			b.pass(test.after - 1)
			require.Zero(t, b.Status().Failure)
			b.pass(1)
			assert.Equal(t, pleg.ReasonListBlocked, b.Status().Failure.Reason)
			assert.True(t, b.Status().ContainersBlocked)
		})
	}
}
