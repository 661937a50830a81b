package health_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/klog/v2"

	"github.com/plegkit/plegkit/evented"
	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/health"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/relist"
)

// node is a fake runtime under a real generator, in fake time.
type node struct {
	*fake.Runtime
	t       *testing.T
	evented bool
	gen     pleg.Generator
	checker *health.Checker
	// stop returns once Run has.
	stop func()
}

// onBothPLEGs runs a test on a node whose generator is not yet running.
func onBothPLEGs(t *testing.T, options fake.Options, test func(t *testing.T, n *node)) {
	for _, mode := range []string{"relist", "evented"} {
		t.Run(mode, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n := &node{Runtime: fake.New(options), t: t, evented: mode == "evented"}
				n.configure(pleg.Options{})
				test(t, n)
			})
		})
	}
}

// configure gives the node a new generator. It must come before start.
func (n *node) configure(options pleg.Options) {
	var err error
	if n.evented {
		n.gen, err = evented.New(n.Runtime, options)
	} else {
		n.gen, err = relist.New(n.Runtime, options)
	}
	require.NoError(n.t, err)
	n.checker = health.New(n.gen)
}

func (n *node) start() {
	ctx, cancel := context.WithCancel(klog.NewContext(n.t.Context(), logr.Discard()))
	done := make(chan struct{})
	go func() {
		defer close(done)
		assert.NoError(n.t, n.gen.Run(ctx))
	}()
	n.stop = func() {
		cancel()
		<-done
	}
	n.t.Cleanup(n.stop)
	pass(time.Second / 2)
}

// startWith starts a healthy node with so many pods of one container.
func (n *node) startWith(count int) []*fake.Pod {
	pods := n.AddPods(count, 1)
	n.start()
	pass(5 * time.Second)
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
		pass(time.Second)
		report := n.gen.Health()
		require.Equal(n.t, state, report.State, "problems: %v", report.Problems)
	}
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}
