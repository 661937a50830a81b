package oddreplies

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/fakenode"
)

const oddUID, otherUID = "odd", "other"

// oddNode has one odd container, with a bystander in its own pod and another in
// the next.
type oddNode struct {
	*watch
	runtime    *oddRuntime
	odd        *fake.Container
	bystanders []*fake.Container
}

func startOddNode(t *testing.T, mode fakenode.Mode, first *oddity) *oddNode {
	node := fake.New(fake.Options{})
	pod := node.AddPod(fake.PodSpec{UID: oddUID, Containers: make([]fake.ContainerSpec, 2)})
	other := node.AddPod(fake.PodSpec{UID: otherUID, Containers: make([]fake.ContainerSpec, 1)})
	n := &oddNode{odd: pod.Containers()[0], bystanders: append(other.Containers(), pod.Containers()[1])}
	n.runtime = &oddRuntime{Runtime: node, containerID: n.odd.ID(), sandboxID: pod.Sandbox().ID()}
	n.runtime.oddity.Store(first)
	n.watch = startWatch(t, mode, n.runtime)
	fakenode.Pass(3 * time.Second)
	return n
}

// requireBystandersUnharmed takes them through the rest of their lives.
func (n *oddNode) requireBystandersUnharmed(t *testing.T) {
	t.Helper()
	for _, c := range n.bystanders {
		n.requireStory(t, c.ID(), started)
		c.Exit(7)
	}
	fakenode.Pass(longestPeriod + 2*time.Second)
	for _, c := range n.bystanders {
		n.requireStory(t, c.ID(), died)
		assert.EqualValues(t, 7, n.lastEvent(t, c.ID()).Status.GetExitCode())
		c.Remove()
	}
	fakenode.Pass(longestPeriod + 2*time.Second)
	for _, c := range n.bystanders {
		n.requireStory(t, c.ID(), removed)
	}
	for _, pod := range n.Cache().List() {
		checkShape(t, pod)
	}
	_, err := n.Healthy()
	require.NoError(t, err)
}

// requireRecovery ends the oddity, and checks that it leaves no trace.
func (n *oddNode) requireRecovery(t *testing.T) {
	t.Helper()
	n.runtime.oddity.Store(&oddity{})
	n.odd.Remove()
	replacement := n.runtime.Pod(oddUID).RunContainer(fake.ContainerSpec{})
	fakenode.Pass(longestBackoff + longestPeriod)

	n.requireStory(t, replacement.ID(), started)
	assert.Equal(t, pleg.ContainerStarted, n.lastEvent(t, sandboxKey(n.runtime.sandboxID)).Type)
	if len(n.story(n.odd.ID())) > 0 {
		assert.Equal(t, pleg.ContainerRemoved, n.lastEvent(t, n.odd.ID()).Type)
	}
	var cached []string
	for _, pod := range n.Cache().List() {
		for _, sandbox := range pod.Sandboxes {
			cached = append(cached, pod.UID+"/"+sandbox.ID+"/"+string(sandbox.State))
		}
		for _, container := range pod.Containers {
			cached = append(cached, pod.UID+"/"+container.ID+"/"+string(container.State))
		}
	}
	assert.ElementsMatch(t, []string{
		oddUID + "/" + n.runtime.sandboxID + "/running",
		oddUID + "/" + replacement.ID() + "/running",
		otherUID + "/" + n.runtime.Pod(otherUID).Sandbox().ID() + "/running",
	}, cached)
	assert.Len(t, n.Cache().List(), 2)
	assert.Empty(t, n.Health().Problems)
}

// fresh reads a pod as a pod worker does. It must be answered, if only by an error.
func (w *watch) fresh(t *testing.T, uid string) (*pleg.PodStatus, error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
	defer cancel()
	pod, err := w.Cache().GetNewerThan(ctx, uid, time.Now())
	require.NotErrorIs(t, err, context.DeadlineExceeded, "pod %q", uid)
	checkShape(t, pod)
	return pod, err
}
