//go:build measure && linux

package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/kubelet/test/scoreboard"
	"github.com/plegkit/plegkit/test/realnode"
)

const runtimeAlone = "the runtime alone"

// bareNode takes a kubelet's steps on containerd, each as soon as the last has ended.
type bareNode struct {
	*realnode.Node
	t *testing.T
}

// runtimeFloors times what no kubelet or PLEG could save.
func (c comparison) runtimeFloors(t *testing.T) {
	n := bareNode{realnode.ForTest(t, realnode.Options{Release: realnode.Release(*containerdFlag)}), t}
	timed := func(name string, steps func()) {
		began := time.Now()
		steps()
		c.floors.Add(scoreboard.Measure{Name: name, Unit: "s", Decimals: 2}, runtimeAlone, scoreboard.Sample{Value: time.Since(began).Seconds()})
	}
	for round := range *rounds {
		var pod *realnode.Pod
		var app *realnode.Exitable
		timed("A pod's start", func() {
			pod = n.runPod("pod", round)
			app = n.runExitable(pod, "app")
		})
		time.Sleep(relistPeriod) // The container must be waiting to be told.
		timed("Crash to restart", func() {
			require.NoError(t, app.Exit(t.Context(), 1))
			n.awaitExit(app.ID)
			app = n.runExitable(pod, "again")
		})
		timed("A pod's deletion", func() { require.NoError(t, n.StopPod(t.Context(), pod)) })
		timed("A Job, from its creation", func() {
			job := n.runPod("job", round)
			n.runToEnd(job, "app")
			require.NoError(t, n.StopPod(t.Context(), job))
		})
		timed("A pod with five init containers", func() {
			chain := n.runPod("chain", round)
			for i := range chainedInitContainers {
				n.runToEnd(chain, fmt.Sprint("init-", i))
			}
			n.runExitable(chain, "app")
		})
	}
}

func (n bareNode) runPod(name string, round int) *realnode.Pod {
	pod, err := n.RunPod(n.t.Context(), realnode.PodSpec{Name: fmt.Sprint(name, "-", round)})
	require.NoError(n.t, err)
	return pod
}

func (n bareNode) runExitable(pod *realnode.Pod, name string) *realnode.Exitable {
	app, err := n.RunExitable(n.t.Context(), pod, name)
	require.NoError(n.t, err)
	return app
}

func (n bareNode) runToEnd(pod *realnode.Pod, name string) {
	id, err := n.RunContainer(n.t.Context(), pod, realnode.ContainerSpec{Name: name, Command: []string{"true"}})
	require.NoError(n.t, err)
	n.awaitExit(id)
}

func (n bareNode) awaitExit(id string) {
	require.Eventually(n.t, func() bool {
		reply, _ := n.Runtime.ContainerStatus(n.t.Context(), &runtimeapi.ContainerStatusRequest{ContainerId: id})
		return reply.GetStatus().GetState() == runtimeapi.ContainerState_CONTAINER_EXITED
	}, patience, 2*time.Millisecond)
}
