package fanout

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/pleg"
)

const (
	created = pleg.StateCreated
	running = pleg.StateRunning
	exited  = pleg.StateExited
	unknown = pleg.StateUnknown
)

func move(uid, id string, from, to pleg.State) Update {
	return Update{
		Pod:     &pleg.PodStatus{PodRef: pleg.PodRef{UID: uid}},
		Changes: []Change{{Container: pleg.ContainerRef{ID: id}, From: from, To: to}},
	}
}

func publish(hub *Hub, updates ...Update) {
	for _, update := range updates {
		hub.Publish(update, update.Events())
	}
}

func drain(s *Subscription) []string {
	var got []string
	for event, ok := s.Peek(); ok; event, ok = s.Peek() {
		got = append(got, string(event.Type)+" "+event.Pod.UID+"/"+event.Container.ID)
		s.Pop()
	}
	return got
}

// fullHub returns a subscription whose buffer has just been filled.
func fullHub() (*Hub, *Subscription) {
	hub := NewHub(1)
	subscription := hub.Subscribe(time.Time{})
	publish(hub, move("p", "a", Absent, running))
	return hub, subscription
}

func TestEventsFollowTheKubeletsTransitions(t *testing.T) {
	const started, died, removed, sync = pleg.ContainerStarted, pleg.ContainerDied, pleg.ContainerRemoved, pleg.PodSync
	for _, tt := range []struct {
		from, to pleg.State
		wake     bool
		want     []pleg.EventType
	}{
		{from: Absent, to: created},
		{from: running, to: unknown},
		{from: running, to: running},
		{from: created, to: running, want: []pleg.EventType{started}},
		{from: Absent, to: exited, want: []pleg.EventType{died}},
		{from: exited, to: Absent, want: []pleg.EventType{removed}},
		{from: running, to: Absent, want: []pleg.EventType{died, removed}},
		{from: created, to: Absent, want: []pleg.EventType{died, removed}},
		{from: running, to: exited, wake: true, want: []pleg.EventType{died}},
		{from: exited, to: Absent, wake: true, want: []pleg.EventType{removed, sync}},
	} {
		update := move("p", "a", tt.from, tt.to)
		update.Wake = tt.wake
		var got []pleg.EventType
		for _, event := range update.Events() {
			got = append(got, event.Type)
		}
		assert.Equal(t, tt.want, got, "%q to %q, wake %t", tt.from, tt.to, tt.wake)
	}
}

func TestAFoldThatCancelsOutStillWakesThePod(t *testing.T) {
	hub, subscription := fullHub()
	publish(hub, move("p", "a", running, exited), move("p", "a", exited, unknown), move("p", "a", unknown, running))

	assert.Equal(t, []string{"ContainerStarted p/a", "PodSync p/"}, drain(subscription))
}

func TestAContainerThatCameAndWentLeavesAPodSyncBesideOtherEvents(t *testing.T) {
	hub, subscription := fullHub()
	publish(hub, move("p", "b", Absent, running), move("p", "b", running, Absent), move("p", "a", running, exited))

	assert.Equal(t, []string{"ContainerStarted p/a", "ContainerDied p/a", "PodSync p/"}, drain(subscription))
}

func TestALateSubscriberOpensWithWhatOthersWereTold(t *testing.T) {
	status := &runtimeapi.ContainerStatus{}
	older := move("older", "a", Absent, running)
	newer := move("newer", "b", Absent, exited)
	newer.Pod.Containers = []pleg.Container{{ID: "b", State: exited, Status: status}}
	again := Update{
		Pod: &pleg.PodStatus{
			PodRef:     older.Pod.PodRef,
			Containers: []pleg.Container{{ID: "a", State: running, Status: status}, {ID: "never-answered", State: running}},
			Sandboxes:  []pleg.Sandbox{{ID: "s", State: running, Status: &runtimeapi.PodSandboxStatus{}}, {ID: "never-answered", State: running}},
		},
		Hidden: []Change{{Container: pleg.ContainerRef{ID: "not-found"}, To: running}},
	}
	hub := NewHub(1)
	publish(hub, older, newer, again)

	assert.Equal(t, []string{
		"ContainerStarted older/a", "ContainerStarted older/s", "ContainerStarted older/not-found", "ContainerDied newer/b",
	}, drain(hub.Subscribe(time.Time{})))
}

func TestPodsThatCameAndWentTakeNoMemory(t *testing.T) {
	hub, subscription := fullHub()
	for i := range 1000 {
		last := move(strconv.Itoa(i), "c", running, Absent)
		last.Gone = true
		publish(hub, move(strconv.Itoa(i), "c", Absent, running), last)
	}

	var report pleg.EventReport
	hub.Describe(time.Time{}.Add(time.Minute), &report)
	assert.Equal(t, pleg.EventReport{
		Subscribers: []pleg.SubscriberReport{{Pending: 1, Lag: time.Minute}}, Folded: 3000, Vanished: 1000,
	}, report)
	assert.Len(t, hub.present.pods, 1)

	subscription.Close()
	assert.Empty(t, hub.subscriptions)
}
