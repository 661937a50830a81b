package fake_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
)

func TestMatch(t *testing.T) {
	rt := fake.New(fake.Options{})
	pods := rt.AddPods(2, 2)
	app := pods[0].Container("app")
	inspections := []pleg.Call{pleg.CallContainerStatus}
	for _, c := range []struct {
		match fake.Match
		want  int
	}{
		{fake.Match{}, 8},
		{fake.Match{Calls: inspections}, 4},
		{fake.Match{ID: app.ID()}, 1},
		{fake.Match{PodUID: pods[0].UID()}, 3},
		{fake.Match{PodUID: pods[0].UID(), Calls: inspections}, 2},
		{fake.Match{Calls: []pleg.Call{pleg.CallGetContainerEvents}}, 1},
	} {
		counts, lift := rt.Count(c.match), rt.Inject(c.match, fake.Fault{Err: errBroken})
		failures := 0
		note := func(_ any, err error) {
			if errors.Is(err, errBroken) {
				failures++
			}
		}
		ctx := t.Context()
		note(rt.ListPodSandbox(ctx, nil))
		note(rt.ListContainers(ctx, nil))
		for _, pod := range pods {
			note(rt.PodSandboxStatus(ctx, pod.Sandbox().ID()))
			for _, container := range pod.Containers() {
				note(rt.ContainerStatus(ctx, container.ID()[:13]))
			}
		}
		stream, err := rt.GetContainerEvents(ctx)
		require.NoError(t, err)
		rt.EndStreams(nil)
		note(stream.Recv())

		assert.Equal(t, c.want, failures, "%+v", c.match)
		assert.Equal(t, c.want, counts().Total, "%+v", c.match)
		lift()
		lift()
	}
}

func TestFaultOutcomes(t *testing.T) {
	const exitAt, deadline, liftAt = time.Second, 10 * time.Second, time.Minute
	for name, c := range map[string]struct {
		fault fake.Fault
		took  time.Duration
		code  codes.Code
		state runtimeapi.ContainerState
	}{
		"none":                  {state: running},
		"delay":                 {fault: fake.Fault{Delay: 2 * time.Second}, took: 2 * time.Second, state: exited},
		"early answer":          {fault: fake.Fault{Delay: 2 * time.Second, AnswerEarly: true}, took: 2 * time.Second, state: running},
		"error":                 {fault: fake.Fault{Err: errBroken}, code: codes.Internal},
		"slow error":            {fault: fake.Fault{Delay: 2 * time.Second, Err: errBroken}, took: 2 * time.Second, code: codes.Internal},
		"long delay":            {fault: fake.Fault{Delay: time.Hour}, took: deadline, code: codes.DeadlineExceeded},
		"hang":                  {fault: fake.Fault{Hang: true}, took: deadline, code: codes.DeadlineExceeded},
		"deaf hang":             {fault: fake.Fault{Hang: true, IgnoreContext: true}, took: liftAt, state: exited},
		"deaf delay":            {fault: fake.Fault{Delay: 20 * time.Second, IgnoreContext: true}, took: 20 * time.Second, state: exited},
		"lifted while it waits": {fault: fake.Fault{Delay: time.Hour, IgnoreContext: true, Err: errBroken}, took: liftAt, state: exited},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, fake.Options{}, func(t *testing.T, rt *fake.Runtime, app, _ *fake.Container) {
				time.AfterFunc(liftAt, rt.Inject(fake.Match{ID: app.ID()}, c.fault))
				time.AfterFunc(exitAt, func() { app.Exit(1) })
				got := <-inspect(within(t, deadline), rt, app)
				assert.Equal(t, c.took, got.took)
				assert.Equal(t, c.code, status.Code(got.err))
				assert.Equal(t, c.state, got.status.GetState())
				assert.Equal(t, fake.Counts{Total: 1, Peak: 1}, rt.Calls(pleg.CallContainerStatus))
			})
		})
	}
}

func TestFaultsAddUpAndRunOut(t *testing.T) {
	inBubble(t, fake.Options{}, func(t *testing.T, rt *fake.Runtime, app, _ *fake.Container) {
		rt.Inject(fake.Match{}, fake.Fault{Delay: time.Second})
		rt.Inject(fake.Match{}, fake.Fault{Delay: 2 * time.Second, Times: 2})
		for _, want := range []time.Duration{3 * time.Second, 3 * time.Second, time.Second} {
			assert.Equal(t, want, (<-inspect(t.Context(), rt, app)).took)
		}
	})
}

func TestCancelledCallKeepsItsPlaceInTheQueue(t *testing.T) {
	inBubble(t, fake.Options{}, func(t *testing.T, rt *fake.Runtime, app, _ *fake.Container) {
		rt.Inject(fake.Match{}, fake.Fault{Delay: time.Second, Queue: true})
		first := attempt(t.Context(), rt.ListContainers, nil)
		cancelled := inspect(within(t, time.Millisecond), rt, app)
		third := inspect(t.Context(), rt, app)
		assert.Equal(t, time.Second, (<-first).took)
		assert.Equal(t, time.Millisecond, (<-cancelled).took)
		assert.Equal(t, 3*time.Second, (<-third).took)
		assert.Equal(t, 2, rt.Calls(pleg.CallContainerStatus).Peak)

		time.Sleep(time.Minute)
		assert.Equal(t, time.Second, (<-inspect(t.Context(), rt, app)).took, "an idle queue saves up nothing")
	})
}

func TestHeldLock(t *testing.T) {
	for profile, blocksAll := range map[fake.Profile]bool{fake.Containerd: true, fake.CRIO: false} {
		inBubble(t, fake.Options{Profile: profile}, func(t *testing.T, rt *fake.Runtime, app, sibling *fake.Container) {
			ctx, events := t.Context(), follow(t, rt)
			release := app.HoldLock()
			sibling.Exit(1)

			held := inspect(ctx, rt, app)
			list := attempt(ctx, rt.ListContainers, &runtimeapi.ContainerFilter{Id: sibling.ID()})
			assert.Empty(t, held)
			assert.Equal(t, blocksAll, len(list) == 0)
			heard := events.take()
			assert.Equal(t, blocksAll, len(heard) == 0)
			assert.Equal(t, exited, (<-inspect(ctx, rt, sibling)).status.GetState())
			require.NoError(t, (<-attempt(ctx, rt.ListPodSandbox, nil)).err)
			require.NoError(t, (<-attempt(ctx, rt.PodSandboxStatus, app.Sandbox().ID())).err)
			stats, err := rt.ListContainerStats(ctx, nil)
			require.NoError(t, err)
			assert.Len(t, stats, 2)
			assert.Equal(t, codes.DeadlineExceeded, status.Code((<-inspect(within(t, time.Second), rt, app)).err))

			release()
			require.NoError(t, (<-held).err)
			require.NoError(t, (<-list).err)
			assert.Len(t, append(heard, events.take()...), 1)
		})
	}
}

func TestAnUpdateHoldsTheLockWhileItWaits(t *testing.T) {
	for profile, blocksAll := range map[fake.Profile]bool{fake.Containerd: true, fake.CRIO: false} {
		inBubble(t, fake.Options{Profile: profile}, func(t *testing.T, rt *fake.Runtime, app, _ *fake.Container) {
			client, _ := serve(t, rt)
			rt.Inject(fake.Match{Calls: []pleg.Call{pleg.CallUpdateContainerResources}}, fake.Fault{Hang: true})
			update := background(func() (*runtimeapi.ContainerStatus, error) {
				_, err := client.UpdateContainerResources(within(t, time.Minute), &runtimeapi.UpdateContainerResourcesRequest{ContainerId: app.ID()})
				return nil, err
			})

			held, list := inspect(t.Context(), rt, app), attempt(t.Context(), rt.ListContainers, nil)

			assert.Equal(t, blocksAll, len(list) == 0)
			assert.Equal(t, codes.DeadlineExceeded, status.Code((<-update).err))
			assert.Equal(t, time.Minute, (<-held).took)
			require.NoError(t, (<-list).err)
		})
	}
}

func TestDown(t *testing.T) {
	inBubble(t, fake.Options{}, func(t *testing.T, rt *fake.Runtime, app, sibling *fake.Container) {
		ctx, events := t.Context(), follow(t, rt)
		rt.Inject(fake.Match{ID: app.ID()}, fake.Fault{Hang: true, IgnoreContext: true})
		inFlight := inspect(ctx, rt, app)

		up := rt.Down()
		sibling.Exit(1)
		_, openErr := rt.GetContainerEvents(ctx)
		for _, err := range []error{(<-inFlight).err, (<-inspect(ctx, rt, sibling)).err, <-events.ended, openErr} {
			assert.Equal(t, codes.Unavailable, status.Code(err))
		}

		up()
		assert.Equal(t, exited, (<-inspect(ctx, rt, sibling)).status.GetState())
		assert.Empty(t, follow(t, rt).take())
	})
}
