package containerd

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/test/realnode"
)

// causeEvents causes an even number of events that no other call has caused: the
// creation and the removal of containers.
func causeEvents(t *testing.T, pods *realnode.Pods, pod *realnode.Pod, events int) (containerIDs []string) {
	t.Helper()
	for range events / 2 {
		id := createContainer(t, pods, pod, "passing")
		require.NoError(t, pods.RemoveContainer(patient(t), id))
		containerIDs = append(containerIDs, id)
	}
	return containerIDs
}

// eventsAbout counts the subscriber's events that are about those containers.
func eventsAbout(subscriber *realnode.Subscriber, containerIDs []string) (count int) {
	for _, event := range subscriber.Events() {
		if slices.Contains(containerIDs, event.GetContainerId()) {
			count++
		}
	}
	return count
}

// joinStream returns a subscriber that has had an event, and so is known to be on
// the stream.
func joinStream(ctx context.Context, t *testing.T, pods *realnode.Pods, pod *realnode.Pod) *realnode.Subscriber {
	t.Helper()
	subscriber, err := pods.Subscribe(ctx)
	require.NoError(t, err)
	for len(subscriber.Events()) == 0 {
		require.NoError(t, ctx.Err())
		causeEvents(t, pods, pod, 2)
	}
	return subscriber
}

// finalCount counts the subscriber's events about those containers once it has had
// a later one, after which none of them can come.
func finalCount(t *testing.T, pods *realnode.Pods, pod *realnode.Pod, subscriber *realnode.Subscriber, containerIDs []string) int {
	t.Helper()
	var later []string
	for ctx := patient(t); eventsAbout(subscriber, later) == 0; {
		require.NoError(t, ctx.Err())
		later = append(later, causeEvents(t, pods, pod, 2)...)
	}
	return eventsAbout(subscriber, containerIDs)
}

func subscribersShareTheStream(t *testing.T, s subject) {
	pod := runPod(t, s.Pods, "web")
	visit, leave := context.WithCancel(patient(t))
	defer leave()
	resident, visitor := joinStream(patient(t), t, s.Pods, pod), joinStream(visit, t, s.Pods, pod)

	caused := causeEvents(t, s.Pods, pod, 20)
	residents, visitors := finalCount(t, s.Pods, pod, resident, caused), finalCount(t, s.Pods, pod, visitor, caused)
	assert.Equal(t, 20, residents+visitors, "each event goes to one of them")
	assert.Positive(t, residents)
	assert.Positive(t, visitors)

	leave()
	time.Sleep(silence) // Nothing shows that the runtime has heard of it.
	caused = causeEvents(t, s.Pods, pod, 20)
	assert.Equal(t, 19, finalCount(t, s.Pods, pod, resident, caused), "the one that left takes one more")
}

func fullQueueDropsEvents(t *testing.T, s subject) {
	const queued = 1000
	pod := runPod(t, s.Pods, "web")
	kept := causeEvents(t, s.Pods, pod, queued-2)
	dropped := causeEvents(t, s.Pods, pod, 10)

	subscriber := joinStream(patient(t), t, s.Pods, pod)
	assert.Equal(t, queued-2, finalCount(t, s.Pods, pod, subscriber, kept))
	assert.Equal(t, 2, eventsAbout(subscriber, []string{pod.SandboxID}))
	assert.Zero(t, eventsAbout(subscriber, dropped))
}
