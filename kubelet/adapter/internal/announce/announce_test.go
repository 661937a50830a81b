package announce_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/kubelet/adapter/internal/announce"
	"github.com/plegkit/plegkit/pleg"
)

// node is a generator's problems and the events that come of them.
type node struct {
	record.EventRecorder
	mu       sync.Mutex
	state    pleg.HealthState
	problems []pleg.Problem
	events   []string
}

func onNode(t *testing.T, test func(t *testing.T, n *node)) {
	synctest.Test(t, func(t *testing.T) {
		n := &node{}
		go announce.Run(t.Context(), n.health, announce.Options{
			Recorder: n,
			Node:     func() *v1.ObjectReference { return &v1.ObjectReference{Kind: "Node", Name: "n"} },
			HasPod:   func(uid types.UID) bool { return uid != "uid-foreign" },
			Clock:    clock.RealClock{},
		})
		time.Sleep(time.Millisecond) // Nothing in a test then ties with a poll.
		test(t, n)
	})
}

func (n *node) health() pleg.Report {
	n.mu.Lock()
	defer n.mu.Unlock()
	return pleg.Report{Time: time.Now(), State: n.state, Problems: n.problems}
}

func (n *node) Event(object runtime.Object, eventType, reason, message string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	ref := object.(*v1.ObjectReference)
	n.events = append(n.events, fmt.Sprintf("%s/%s %s %s %s", ref.Kind, ref.Name, eventType, reason, message))
}

// have sets the problems for a time, and returns that time's events, sorted.
func (n *node) have(d time.Duration, problems ...pleg.Problem) []string {
	n.mu.Lock()
	n.problems, n.events = problems, nil
	n.mu.Unlock()
	time.Sleep(d)
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Sorted(slices.Values(n.events))
}

func stuck(pod string) pleg.Problem {
	return pleg.Problem{
		Reason: pleg.ReasonStatusStuck, Since: time.Now(), Call: pleg.CallContainerStatus, Err: pleg.ErrStuck,
		Pod:       pleg.PodRef{UID: "uid-" + pod, Namespace: "shop", Name: pod},
		Container: pleg.ContainerRef{ID: "id-" + pod, Name: "app"},
	}
}

func count(events []string, prefix string) int {
	return len(slices.DeleteFunc(slices.Clone(events), func(e string) bool { return !strings.HasPrefix(e, prefix) }))
}

func TestAProblemAndItsEndAreAnnouncedOnce(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		const subject = " (pod shop/web, container app, id id-web)"
		const warning = " Warning PLEGStatusStuck StatusStuck: ContainerStatus: no answer from the runtime" + subject
		const over = " Normal PLEGRecovered StatusStuck is over" + subject
		problem := stuck("web")

		assert.Equal(t, []string{"Node/n" + warning, "Pod/web" + warning}, n.have(5*time.Second, problem))
		assert.Empty(t, n.have(3*time.Second), "a short break is no recovery")
		assert.Empty(t, n.have(29*time.Minute, problem))
		assert.Len(t, n.have(2*time.Minute, problem), 2, "a reminder")
		assert.Equal(t, []string{"Node/n" + over, "Pod/web" + over}, n.have(time.Hour))
	})
}

func TestOneRecoveryEndsAllOfAContainersProblems(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		status, list, stale := stuck("web"), stuck("web"), stuck("web")
		list.Reason, stale.Reason = pleg.ReasonListBlocked, pleg.ReasonListStale

		assert.Equal(t, 2, count(n.have(time.Minute, stale, list, status), "Pod/web Warning"))
		assert.Empty(t, n.have(time.Minute, status))
		events := n.have(time.Minute)
		require.Len(t, events, 2)
		assert.Contains(t, events[0], "ListBlocked, StatusStuck is over")
	})
}

func TestWhatMakesNoEvent(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		assert.Empty(t, n.have(3*time.Second, stuck("brief")))
		assert.Empty(t, n.have(time.Minute, pleg.Problem{Reason: pleg.ReasonBacklog, Err: errors.New("of the whole node")}))

		require.NotEmpty(t, n.have(time.Minute, stuck("web")))
		n.mu.Lock()
		n.state = pleg.HealthStopped
		n.mu.Unlock()
		assert.Empty(t, n.have(time.Minute), "stopping is no recovery")
	})
}

func victims(of pleg.Reason) (problems []pleg.Problem) {
	for i := range 30 {
		problem := stuck(fmt.Sprint("web-", i))
		problem.Cause = of
		problems = append(problems, problem)
	}
	return problems
}

func TestAFaultOfTheNodeIsOneWarningOnTheNode(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		ofNode := func(reason pleg.Reason) pleg.Problem {
			return pleg.Problem{Reason: reason, Since: time.Now(), Err: errors.New("why")}
		}
		down := append(victims(pleg.ReasonListFailing), ofNode(pleg.ReasonListFailing), ofNode(pleg.ReasonStreamLost))
		assert.Equal(t, []string{"Node/n Warning PLEGListFailing ListFailing: why"}, n.have(time.Minute, down...))
		assert.Empty(t, n.have(time.Minute, ofNode(pleg.ReasonListBlocked)), "it is the same outage")

		last := down[0]
		last.Cause = ""
		assert.Equal(t, []string{"Node/n Normal PLEGRecovered ListFailing is over"}, n.have(time.Minute, last), "a victim may end later")
		assert.Len(t, n.have(2*time.Minute, last), 2, "but then it has a fault of its own")
	})
}

func TestAWarningWaitsForItsEvidence(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		problem := stuck("web")
		problem.Evidence = &pleg.Evidence{}
		assert.Empty(t, n.have(10*time.Second, problem))

		problem.Evidence = &pleg.Evidence{Time: time.Now(), Processes: []pleg.HostProcess{{PID: 7, Name: "runc", Verb: "kill", Age: time.Minute}}}
		events := n.have(time.Second, problem)
		require.Len(t, events, 2)
		assert.Contains(t, events[1], "id id-web). On the host: PID 7: runc kill, 1m0s old")

		never := stuck("db")
		never.Evidence = &pleg.Evidence{}
		assert.Len(t, n.have(16*time.Second, problem, never), 2, "but not for ever")
	})
}

func TestALateExitIsNoPodsFaultAtFirst(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		problem := stuck("web")
		problem.Reason = pleg.ReasonProcessGone
		assert.Empty(t, n.have(50*time.Second, problem))
		assert.Len(t, n.have(20*time.Second, problem), 2)
	})
}

func TestAPodThatIsNotTheKubeletsGetsNoEvent(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		unlabelled := stuck("none")
		unlabelled.Pod = pleg.PodRef{}
		events := n.have(time.Minute, stuck("foreign"), unlabelled)
		assert.Len(t, events, 2)
		assert.Equal(t, 2, count(events, "Node/n"))
	})
}

func TestAFlappingContainerIsRateLimited(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		var events []string
		for range 110 { // 55 minutes.
			events = slices.Concat(events, n.have(15*time.Second, stuck("web")), n.have(15*time.Second))
		}
		assert.Equal(t, 10+5, count(events, "Pod/web Warning"))
		assert.Equal(t, 10+5, count(events, "Pod/web Normal"))
	})
}

func TestManyCulpritsEachShowOnTheirPodAndDoNotFloodTheNode(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		var problems []pleg.Problem
		for i := range 30 {
			problems = append(problems, stuck(fmt.Sprint("web-", i)))
		}
		events := n.have(5*time.Second, problems...)
		assert.Equal(t, 30, count(events, "Pod/"))
		assert.Equal(t, 10, count(events, "Node/"))
		assert.Len(t, n.have(11*time.Minute, problems...), 1, "the others wait their turn")
	})
}

func TestARuntimesWordsStayText(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		problem := stuck("web")
		problem.Container.Name = "a\x1b[2J"
		problem.Err = errors.New("100%s\nbroken" + strings.Repeat("!", 1<<20))
		events := n.have(time.Minute, problem)
		require.Len(t, events, 2)
		assert.Contains(t, events[0], `100%s\nbroken`)
		assert.Contains(t, events[0], `container a\x1b[2J, id id-web`)
		assert.Less(t, len(events[0]), 1024)
	})
}
