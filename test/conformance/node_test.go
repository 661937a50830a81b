package conformance

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/require"
	"k8s.io/klog/v2"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/fakenode"
)

// The documented defaults.
const (
	period         = time.Second
	maxPeriod      = 10 * time.Second
	inspectTimeout = 2 * time.Second
	callTimeout    = 2 * time.Minute
	threshold      = 3 * time.Minute
	maxBackoff     = 30 * time.Second
	window         = 32
	maxCalls       = 64 * window

	// slack is how long "at once" may take.
	slack = 250 * time.Millisecond
	// pacedRead is how long a reader may wait who asks again and again.
	pacedRead = period / 2
)

var (
	statusCalls   = fake.Match{Calls: []pleg.Call{pleg.CallPodSandboxStatus, pleg.CallContainerStatus}}
	sandboxLists  = only(pleg.CallListPodSandbox)
	containerList = only(pleg.CallListContainers)
	hang          = fake.Fault{Hang: true}
)

func only(call pleg.Call) fake.Match { return fake.Match{Calls: []pleg.Call{call}} }

// node is a fake runtime and the generator that watches it, inside a bubble.
type node struct {
	*fake.Runtime
	t *testing.T
	// isEvented is the kind of generator, and evented whether it gets a stream.
	isEvented, evented bool
	spy                *spy
	// watched is what the generator is given: the spy, unless a test says otherwise.
	watched pleg.EventRuntime

	gen    pleg.Generator
	events *subscriber
	// stop ends Run and waits for it.
	stop func()

	mu     sync.Mutex
	log    []string
	states []pleg.HealthState
}

type scenario func(t *testing.T, n *node)

// onBoth runs a scenario on each generator against containerd's profile, and on the
// evented one against every other. Where that has no stream, it must act as relist does.
func onBoth(t *testing.T, run scenario) {
	onContainerd(t, run)
	onOtherProfiles(t, run, fake.Containerd17, fake.CRIO, fake.CRIO127, fake.CRIDockerd)
}

// onContainerd is for what only the current containerd does.
func onContainerd(t *testing.T, run scenario) { onBothWith(t, fake.Options{}, run) }

// onEachContainerd is for a container's lock, which blocks no other runtime's list.
func onEachContainerd(t *testing.T, run scenario) {
	onContainerd(t, run)
	onOtherProfiles(t, run, fake.Containerd17)
}

func onOtherProfiles(t *testing.T, run scenario, profiles ...fake.Profile) {
	for _, profile := range profiles {
		// The race detector is slow, and the profile changes no goroutine.
		if !raceDetector {
			t.Run(string(profile), func(t *testing.T) { inBubble(t, true, fake.Options{Profile: profile}, run) })
		}
	}
}

func onBothWith(t *testing.T, options fake.Options, run scenario) {
	fakenode.InBothModes(t, func(t *testing.T, mode fakenode.Mode) {
		run(t, newNode(t, mode == fakenode.Evented, options))
	})
}

// onContainerdForEach runs onContainerd for each named case.
func onContainerdForEach[C any](t *testing.T, cases map[string]C, run func(t *testing.T, n *node, c C)) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) { onContainerd(t, func(t *testing.T, n *node) { run(t, n, c) }) })
	}
}

// onBothForEach runs onBoth for each named case.
func onBothForEach[C any](t *testing.T, cases map[string]C, run func(t *testing.T, n *node, c C)) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) { onBoth(t, func(t *testing.T, n *node) { run(t, n, c) }) })
	}
}

func inBubble(t *testing.T, isEvented bool, options fake.Options, run scenario) {
	synctest.Test(t, func(t *testing.T) { run(t, newNode(t, isEvented, options)) })
}

func newNode(t *testing.T, isEvented bool, options fake.Options) *node {
	hasStream := slices.Contains([]fake.Profile{"", fake.Containerd, fake.CRIO}, options.Profile)
	n := &node{Runtime: fake.New(options), t: t, isEvented: isEvented, evented: isEvented && hasStream}
	n.spy = &spy{EventRuntime: n.Runtime, t: t, out: map[string]context.Context{}}
	n.watched = n.spy
	return n
}

func (n *node) newGenerator(runtime pleg.EventRuntime, options pleg.Options) (pleg.Generator, error) {
	return fakenode.EventedIf(n.isEvented).New(runtime, options)
}

// start runs a generator until the test ends, with n.events subscribed from the first.
func (n *node) start(options pleg.Options) {
	n.t.Helper()
	gen, err := n.newGenerator(n.watched, options)
	require.NoError(n.t, err)
	n.gen = gen
	n.events = n.subscribe()
	n.events.read()
	gen.Observe(n.t.Context(), pleg.Observer{HealthChanged: func(state pleg.HealthState) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.states = append(n.states, state)
	}})

	logger := funcr.New(func(_, line string) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.log = append(n.log, line)
	}, funcr.Options{Verbosity: 2})
	stop := fakenode.Run(n.t, klog.NewContext(context.Background(), logger), gen.Run)
	n.stop = func() {
		stop()
		synctest.Wait()
	}
	synctest.Wait()
}

// settle starts a default generator and lets it report what is already there.
func (n *node) settle() { n.t.Helper(); n.settleWith(pleg.Options{}) }

func (n *node) settleWith(options pleg.Options) {
	n.t.Helper()
	n.start(options)
	// Not a whole number of periods, so that no test acts at the instant of a list.
	n.pass(3*period + 10*time.Millisecond)
	n.requireConverged()
	n.events.take()
}

func (n *node) pass(d time.Duration) { fakenode.Pass(d) }

// after returns the events since it was last called, once d has passed.
func (n *node) after(d time.Duration) events {
	n.pass(d)
	return n.events.take()
}

func (n *node) until(limit time.Duration, what string, done func() bool) time.Duration {
	n.t.Helper()
	return fakenode.Until(n.t, limit, what, done)
}

// prompt is how long a change that the runtime announces may take to be reported.
func (n *node) prompt() time.Duration {
	if n.evented {
		return slack
	}
	return period + slack
}

// nextList is how long a change that only a list can find may take.
func (n *node) nextList() time.Duration {
	if n.evented {
		return maxPeriod + slack
	}
	return period + slack
}

func (n *node) inject(match fake.Match, fault fake.Fault) (lift func()) {
	return fakenode.Inject(n.t, n.Runtime, match, fault)
}

// stick has a call about id run into the fault, and waits until it counts as stuck.
func (n *node) stick(pod *fake.Pod, id string, fault fake.Fault) (lift func()) {
	lift = n.inject(fake.Match{ID: id}, fault)
	n.gen.RequestReinspect(pod.UID())
	n.pass(inspectTimeout + slack)
	return lift
}

// addPod adds a pod with the running containers "app" and "app-2".
func (n *node) addPod() (pod *fake.Pod, app, sibling *fake.Container) {
	pod = n.AddPods(1, 2)[0]
	return pod, pod.Container("app"), pod.Container("app-2")
}

// earnMaxPeriod has the stream prove itself, and waits for the period to stretch.
func (n *node) earnMaxPeriod() {
	n.t.Helper()
	n.addPod()
	n.after(30 * time.Second)
	if n.evented {
		require.Equal(n.t, maxPeriod, n.gen.Health().Lists.Period)
	}
}

// logged returns the lines of level 2 and lower that hold text, whatever its case.
func (n *node) logged(text string) []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(n.log), func(line string) bool {
		return !strings.Contains(strings.ToLower(line), strings.ToLower(text))
	})
}

// statesSeen returns the health states so far, without repeats in a row.
func (n *node) statesSeen() []pleg.HealthState {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Compact(slices.Clone(n.states))
}

func (n *node) requireState(want pleg.HealthState) {
	n.t.Helper()
	report := n.gen.Health()
	require.Equal(n.t, want, report.State, "problems: %v", report.Problems)
	healthy, err := n.gen.Healthy()
	require.Equal(n.t, want == pleg.HealthHealthy || want == pleg.HealthDegraded, healthy)
	require.Equal(n.t, healthy, err == nil, "error: %v", err)
}

func (n *node) requireNeverUnhealthy() {
	n.t.Helper()
	require.NotEmpty(n.t, n.statesSeen())
	require.NotContains(n.t, n.statesSeen(), pleg.HealthUnhealthy)
}

// problem returns the first problem with that reason.
func (n *node) problem(reason pleg.Reason) pleg.Problem {
	n.t.Helper()
	problems := n.gen.Health().Problems
	i := slices.IndexFunc(problems, func(p pleg.Problem) bool { return p.Reason == reason })
	require.GreaterOrEqual(n.t, i, 0, "no %s among %v", reason, problems)
	return problems[i]
}
