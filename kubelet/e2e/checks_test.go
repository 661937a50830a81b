package e2e

import (
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// goal is something that must come about. Its limit binds in a timed test only.
type goal struct {
	what  string
	limit time.Duration
	check check
}

// reach waits for a goal, and reports whether it came about at all. A timed test
// logs how long after began that was first seen.
func (c *testCluster) reach(began time.Time, g goal) bool {
	if !assert.EventuallyWithT(c.t, g.check, patience+g.limit, tick, "waiting for %s", g.what) {
		return false
	}
	if took := time.Since(began); c.timed {
		c.measured("%s after %.1f s", g.what, took.Seconds())
		assert.LessOrEqual(c.t, took, g.limit, g.what)
	}
	return true
}

// await waits for all the goals at once, and ends the test if one never comes about.
func (c *testCluster) await(began time.Time, goals ...goal) {
	c.t.Helper()
	var wg sync.WaitGroup
	reached := make([]bool, len(goals))
	for i, g := range goals {
		wg.Go(func() { reached[i] = c.reach(began, g) })
	}
	wg.Wait()
	if slices.Contains(reached, false) {
		c.t.FailNow()
	}
}

// measured logs a figure in the form that hack/test-node.sh shows.
func (c *testCluster) measured(format string, args ...any) {
	c.t.Logf("measured: "+c.t.Name()+": "+format, args...)
}

// runs checks that a pod is Running and that its scripts have begun.
func (c *testCluster) runs(name string) check {
	return func(t *assert.CollectT) {
		pod := c.pod(t, name)
		require.Equal(t, v1.PodRunning, pod.Status.Phase)
		for _, container := range pod.Spec.Containers {
			assert.Positive(t, c.starts(t)[name+"."+container.Name])
		}
	}
}

func (c *testCluster) restarted(name string) check {
	return func(t *assert.CollectT) {
		app := c.app(t, name)
		assert.EqualValues(t, 1, app.RestartCount)
		assert.NotNil(t, app.State.Running)
	}
}

func (c *testCluster) gone(name string) check {
	return func(t *assert.CollectT) {
		_, err := c.pods.Get(c.t.Context(), name, metav1.GetOptions{})
		assert.True(t, apierrors.IsNotFound(err), "getting %s gave the error %v", name, err)
	}
}

// resized checks that the kubelet reports a resize as done, and that containerd
// has it.
func (c *testCluster) resized(name string, millicores int64) check {
	return func(t *assert.CollectT) {
		app := c.app(t, name)
		require.NotNil(t, app.Resources)
		require.Equal(t, millicores, app.Resources.Requests.Cpu().MilliValue())
		for _, condition := range c.pod(t, name).Status.Conditions {
			require.NotContains(t, []v1.PodConditionType{v1.PodResizePending, v1.PodResizeInProgress}, condition.Type, condition.Message)
		}
		_, id, _ := strings.Cut(app.ContainerID, "://")
		reply, err := c.node.Runtime.ContainerStatus(c.t.Context(), &runtimeapi.ContainerStatusRequest{ContainerId: id})
		require.NoError(t, err)
		assert.Equal(t, millicores*1024/1000, reply.GetStatus().GetResources().GetLinux().GetCpuShares())
	}
}

// gotSIGTERM checks for the file that a [witness] leaves.
func (c *testCluster) gotSIGTERM(name string) check {
	return func(t *assert.CollectT) {
		_, err := os.Stat(c.path("signals", name))
		assert.NoError(t, err)
	}
}

// hasEvent checks that an object has an event with that type and reason, and with
// all the words in its message.
func (c *testCluster) hasEvent(kind, name, eventType, reason string, words ...string) check {
	selector := fields.Set{"involvedObject.kind": kind, "involvedObject.name": name}.String()
	return func(t *assert.CollectT) {
		events, err := c.Client.CoreV1().Events(metav1.NamespaceAll).List(c.t.Context(), metav1.ListOptions{FieldSelector: selector})
		require.NoError(t, err)
		var seen []string
		for _, event := range events.Items {
			lacks := func(word string) bool { return !strings.Contains(event.Message, word) }
			if event.Type == eventType && event.Reason == reason && !slices.ContainsFunc(words, lacks) {
				return
			}
			seen = append(seen, event.Type+" "+event.Reason+": "+event.Message)
		}
		t.Errorf("%s %s has no %s %s with %q, only:\n%s", kind, name, eventType, reason, words, strings.Join(seen, "\n"))
	}
}
