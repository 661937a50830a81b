package fake_test

import (
	"context"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
)

// follower reads an event stream as fast as it can.
type follower struct {
	events chan *runtimeapi.ContainerEventResponse
	ended  chan error
	leave  context.CancelFunc
}

func follow(t *testing.T, rt *fake.Runtime) *follower {
	ctx, cancel := context.WithCancel(t.Context())
	stream, err := rt.GetContainerEvents(ctx)
	require.NoError(t, err)
	f := &follower{events: make(chan *runtimeapi.ContainerEventResponse, 5000), ended: make(chan error, 1), leave: cancel}
	go func() {
		for {
			event, err := stream.Recv()
			if err != nil {
				f.ended <- err
				return
			}
			f.events <- event
		}
	}()
	return f
}

func (f *follower) take() []*runtimeapi.ContainerEventResponse {
	synctest.Wait()
	var events []*runtimeapi.ContainerEventResponse
	for len(f.events) > 0 {
		events = append(events, <-f.events)
	}
	return events
}

// story tells events as "sandbox STARTED, container CREATED".
func story(events []*runtimeapi.ContainerEventResponse, sandbox *fake.Sandbox) string {
	var parts []string
	for _, event := range events {
		subject := "container "
		if event.GetContainerId() == sandbox.ID() {
			subject = "sandbox "
		}
		parts = append(parts, subject+strings.Split(event.GetContainerEventType().String(), "_")[1])
	}
	return strings.Join(parts, ", ")
}

func TestEventsOfAPodsLife(t *testing.T) {
	for profile, want := range map[fake.Profile]string{
		fake.Containerd: "sandbox CREATED, sandbox STARTED, container CREATED, container STARTED, " +
			"container STOPPED, sandbox STOPPED, container DELETED, sandbox DELETED",
		fake.CRIO: "sandbox STARTED, container CREATED, container STARTED, container STOPPED, sandbox STOPPED",
	} {
		inBubble(t, fake.Options{Profile: profile}, func(t *testing.T, rt *fake.Runtime, _, _ *fake.Container) {
			first, second := follow(t, rt), follow(t, rt)
			pod := rt.AddPods(1, 1)[0]
			pod.Remove()
			assert.Equal(t, want, story(first.take(), pod.Sandbox()))
			assert.Equal(t, want, story(second.take(), pod.Sandbox()))
		})
	}
}

func TestEventPayload(t *testing.T) {
	for profile, containers := range map[fake.Profile]int{fake.Containerd: 2, fake.CRIO: 3} {
		inBubble(t, fake.Options{Profile: profile}, func(t *testing.T, rt *fake.Runtime, app, _ *fake.Container) {
			rt.Pods()[0].AddSandbox().CreateContainer(fake.ContainerSpec{})
			events := follow(t, rt)
			events.take()
			rt.StepClock(time.Hour)
			app.Exit(4)

			event := events.take()[0]
			assert.Equal(t, time.Now().Add(time.Hour).UnixNano(), event.GetCreatedAt())
			assert.Equal(t, app.Sandbox().ID(), event.GetPodSandboxStatus().GetId())
			require.Len(t, event.GetContainersStatuses(), containers)
			assert.EqualValues(t, 4, event.GetContainersStatuses()[0].GetExitCode())

			rt.InjectStream(fake.StreamFault{NoPayload: true})
			app.Remove()
			assert.Nil(t, events.take()[0].GetPodSandboxStatus())
		})
	}
}

func TestSilentChanges(t *testing.T) {
	inBubble(t, fake.Options{}, func(t *testing.T, rt *fake.Runtime, app, sibling *fake.Container) {
		failing := app.Sandbox().CreateContainer(fake.ContainerSpec{})
		events := follow(t, rt)
		events.take()
		failing.FailStart("")
		app.SetReason("OOMKilled")
		app.Resize(nil)
		app.Sandbox().SetIPs()
		sibling.SetUnknown()
		assert.Empty(t, events.take())
	})
}

func TestContainerdKeepsABacklogFor5Minutes(t *testing.T) {
	inBubble(t, fake.Options{}, func(t *testing.T, rt *fake.Runtime, app, sibling *fake.Container) {
		follow(t, rt).leave()
		synctest.Wait()
		app.Exit(1)
		time.Sleep(4 * time.Minute)
		sibling.Exit(1)
		time.Sleep(2 * time.Minute)

		first, second := follow(t, rt), follow(t, rt)
		got := first.take()
		require.Len(t, got, 1)
		assert.Equal(t, sibling.ID(), got[0].GetContainerId())
		assert.Empty(t, second.take())
	})
}

func TestCRIOKeepsABacklogForItsFirstSubscriber(t *testing.T) {
	inBubble(t, crio, func(t *testing.T, rt *fake.Runtime, app, _ *fake.Container) {
		rt.AddPods(400, 1)
		time.Sleep(time.Hour)
		first := follow(t, rt)
		assert.Len(t, first.take(), 1000)
		first.leave()
		assert.Equal(t, codes.Canceled, status.Code(<-first.ended))

		app.Exit(1)
		assert.Empty(t, follow(t, rt).take())
	})
}

func TestSlowSubscriberStallsTheOthers(t *testing.T) {
	for profile, c := range map[fake.Profile]struct {
		blocksCalls bool
		later       int
	}{fake.Containerd: {true, 400*4 + 2 - 100}, fake.CRIO: {false, 900}} {
		inBubble(t, fake.Options{Profile: profile}, func(t *testing.T, rt *fake.Runtime, app, _ *fake.Container) {
			client, _ := serve(t, rt)
			slow, leave := context.WithCancel(t.Context())
			_, err := rt.GetContainerEvents(slow)
			require.NoError(t, err)
			eager := follow(t, rt)
			rt.AddPods(400, 1)
			assert.Len(t, eager.take(), 100)

			_, err = client.StopContainer(t.Context(), &runtimeapi.StopContainerRequest{ContainerId: app.ID()})
			require.NoError(t, err)
			_, err = client.RemoveContainer(within(t, time.Second), &runtimeapi.RemoveContainerRequest{ContainerId: app.ID()})
			assert.Equal(t, c.blocksCalls, err != nil)
			require.NoError(t, (<-attempt(t.Context(), rt.ListContainers, nil)).err)

			leave()
			assert.Len(t, eager.take(), c.later)
			assert.Zero(t, rt.Calls("RemoveContainer").InFlight)
		})
	}
}

func TestStreamFaults(t *testing.T) {
	for name, c := range map[string]struct {
		faults         []fake.StreamFault
		during, onLift string
	}{
		"drop all":         {faults: []fake.StreamFault{{Drop: 1}}},
		"drop half":        {faults: []fake.StreamFault{{Drop: 0.5}}, during: "ac"},
		"repeat":           {faults: []fake.StreamFault{{Repeat: 1}}, during: "aabbccdd"},
		"hold":             {faults: []fake.StreamFault{{Hold: true}}, onLift: "abcd"},
		"reorder":          {faults: []fake.StreamFault{{Hold: true, Reverse: true}}, onLift: "dcba"},
		"replay":           {faults: []fake.StreamFault{{Replay: true}}, during: "abcd", onLift: "abcd"},
		"hold, then drop":  {faults: []fake.StreamFault{{Hold: true}, {Drop: 0.5}}, onLift: "ac"},
		"negative numbers": {faults: []fake.StreamFault{{Drop: -1, Repeat: -1}}, during: "abcd"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				rt := fake.New(fake.Options{})
				pod := rt.AddPod(fake.PodSpec{Containers: []fake.ContainerSpec{{Name: "a"}, {Name: "b"}, {Name: "c"}, {Name: "d"}}})
				events := follow(t, rt)
				heard := func() (names string) {
					for _, event := range events.take() {
						names += rt.Container(event.GetContainerId()).Name()
					}
					return names
				}
				events.take()
				var lifts []func()
				for _, fault := range c.faults {
					lifts = append(lifts, rt.InjectStream(fault))
				}
				for _, container := range pod.Containers() {
					container.Exit(0)
				}
				assert.Equal(t, c.during, heard())
				for _, lift := range lifts {
					lift()
				}
				assert.Equal(t, c.onLift, heard())
			})
		})
	}
}

func TestEndsOfTheStream(t *testing.T) {
	inBubble(t, fake.Options{}, func(t *testing.T, rt *fake.Runtime, _, _ *fake.Container) {
		for cause, want := range map[error]error{nil: io.EOF, errBroken: errBroken} {
			events := follow(t, rt)
			assert.Equal(t, 1, rt.Calls(pleg.CallGetContainerEvents).InFlight)
			rt.EndStreams(cause)
			assert.Equal(t, want, <-events.ended)
		}
		assert.Equal(t, fake.Counts{Total: 2, Peak: 1}, rt.Calls(pleg.CallGetContainerEvents))
	})
}
