package health_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/health"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/fakenode"
)

// node is a fake runtime under a real generator, in fake time.
type node struct {
	*fake.Runtime
	t       *testing.T
	mode    fakenode.Mode
	gen     pleg.Generator
	checker *health.Checker
	// stop returns once Run has.
	stop func()
}

// onBothPLEGs runs a test on a node whose generator is not yet running.
func onBothPLEGs(t *testing.T, options fake.Options, test func(t *testing.T, n *node)) {
	fakenode.InBothModes(t, func(t *testing.T, mode fakenode.Mode) {
		n := &node{Runtime: fake.New(options), t: t, mode: mode}
		n.configure(pleg.Options{})
		test(t, n)
	})
}

// configure gives the node a new generator. It must come before start.
func (n *node) configure(options pleg.Options) {
	n.gen = n.mode.Generator(n.t, n.Runtime, options)
	n.checker = health.New(n.gen)
}

func (n *node) start() {
	n.stop = fakenode.Run(n.t, fakenode.Quiet(n.t), n.gen.Run)
	fakenode.Pass(time.Second / 2)
}

// startWith starts a healthy node with so many pods of one container.
func (n *node) startWith(count int) []*fake.Pod {
	pods := n.AddPods(count, 1)
	n.start()
	fakenode.Pass(5 * time.Second)
	n.expect(pleg.HealthHealthy)
	return pods
}

// stick has the pod's container exit, and the call that would say so hang.
func stick(pod *fake.Pod) (lift func()) {
	lift = pod.Container("app").Hang()
	pod.Container("app").Exit(1)
	return lift
}

// expect checks the state, and that every way of asking agrees with it.
func (n *node) expect(state pleg.HealthState, among ...pleg.Reason) pleg.Report {
	n.t.Helper()
	report := n.gen.Health()
	require.Equal(n.t, state, report.State, "problems: %v", report.Problems)
	assert.Subset(n.t, reasons(report.Problems), among)
	if state == pleg.HealthHealthy {
		assert.Empty(n.t, report.Problems)
	}

	passes := state == pleg.HealthHealthy || state == pleg.HealthDegraded
	healthy, err := n.checker.Healthy()
	assert.Equal(n.t, passes, healthy)
	assert.Equal(n.t, passes, err == nil)
	assert.Equal(n.t, passes, n.checker.Check(nil) == nil)
	response := get(n.checker.HealthzHandler(), "/healthz", "")
	assert.Equal(n.t, map[bool]int{true: 200, false: 503}[passes], response.Code)
	assert.Regexp(n.t, "^"+string(state)+"[:\n]", response.Body.String())
	return report
}

// stays checks the state every second.
func (n *node) stays(state pleg.HealthState, d time.Duration) {
	n.t.Helper()
	for range d / time.Second {
		fakenode.Pass(time.Second)
		report := n.gen.Health()
		require.Equal(n.t, state, report.State, "problems: %v", report.Problems)
	}
}
