package conformance

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
)

func isCritical(pod *pleg.PodStatus) bool { return pod.Namespace == "kube-system" }

// requireFirstUnderABacklog has a pod arrive amid 200 others, and again behind them.
func (n *node) requireFirstUnderABacklog(spec fake.PodSpec, options pleg.Options) {
	const perCall = 500 * time.Millisecond
	spec.Containers = []fake.ContainerSpec{{}}
	n.AddPods(100, 2)
	amid := n.AddPod(spec)
	n.AddPods(100, 2)
	n.inject(statusCalls, fake.Fault{Delay: perCall})
	n.start(options)
	// A replayed hint can void the first answer.
	assert.Len(n.t, n.after(2*perCall+slack).inPod(amid.UID()), 2)

	behind := n.AddPod(spec)
	assert.Len(n.t, n.after(n.prompt()+2*perCall).inPod(behind.UID()), 2)
	require.Greater(n.t, n.gen.Health().Inspections.Backlog, 100)
}

func TestCriticalPodsGoFirst(t *testing.T) {
	onBoth(t, func(_ *testing.T, n *node) {
		n.requireFirstUnderABacklog(fake.PodSpec{Namespace: "kube-system"}, pleg.Options{Critical: isCritical})
	})
}

func TestCriticalPodsStarveNobody(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		var critical []*fake.Pod
		for range 20 {
			critical = append(critical, n.AddPod(fake.PodSpec{Namespace: "kube-system", Containers: []fake.ContainerSpec{{}}}))
		}
		_, app, _ := n.addPod()
		n.settleWith(pleg.Options{Critical: isCritical, Window: 2})
		n.inject(statusCalls, fake.Fault{Delay: 200 * time.Millisecond})

		var got events
		for second := range 30 {
			for _, pod := range critical {
				n.gen.RequestReinspect(pod.UID())
			}
			if second == 2 {
				app.Exit(1)
			}
			got = append(got, n.after(time.Second)...)
			require.Positive(t, n.gen.Health().Inspections.Backlog)
		}
		assert.Equal(t, types{died}, got.of(app))
	})
}
