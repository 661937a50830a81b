package conformance

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
)

// Guarantees 2 and 3: the kubelet's events, each after the cache.

func TestContainerTransitions(t *testing.T) {
	type step func(*fake.Container)
	var (
		start   step = (*fake.Container).Start
		remove  step = (*fake.Container).Remove
		unknown step = (*fake.Container).SetUnknown
		exit    step = func(c *fake.Container) { c.Exit(1) }
		fail    step = func(c *fake.Container) { c.FailStart("no such file") }
	)
	type transition struct {
		before []step
		change step
		silent bool
		want   types
	}
	onBothForEach(t, map[string]transition{
		"created to running": {change: start, want: types{started}},
		"created to exited":  {change: fail, silent: true, want: types{died}},
		"created to unknown": {change: unknown, silent: true},
		"created to gone":    {change: remove, want: types{died, removed}},
		"running to exited":  {before: []step{start}, change: exit, want: types{died}},
		"running to unknown": {before: []step{start}, change: unknown, silent: true},
		"running to gone":    {before: []step{start}, change: remove, want: types{died, removed}},
		"exited to gone":     {before: []step{start, exit}, change: remove, want: types{removed}},
		"exited to unknown":  {before: []step{start, exit}, change: unknown, silent: true},
		"unknown to exited":  {before: []step{start, unknown}, change: exit, want: types{died}},
		"unknown to gone":    {before: []step{start, unknown}, change: remove, want: types{died, removed}},
	}, func(t *testing.T, n *node, c transition) {
		pod := n.AddPod(fake.PodSpec{})
		container := pod.CreateContainer(fake.ContainerSpec{})
		for _, step := range c.before {
			step(container)
		}
		n.settle()

		c.change(container)
		if container.Status() == nil && !slices.Contains(c.want, removed) {
			// CRI-O deletes a container that fails to start.
			c.want = types{died, removed}
		}
		limit := n.prompt()
		if c.silent {
			limit = n.nextList()
		}
		require.Equal(t, c.want, n.after(limit).types())
		n.requireConverged()
		require.Empty(t, n.after(time.Minute))
	})
}

func TestDeathIsReportedAgainAfterTheUnknownState(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		_, app, _ := n.addPod()
		app.Exit(1)
		n.settle()
		n.events.allowRepeats()

		app.SetUnknown()
		require.Empty(t, n.after(n.nextList()))
		app.Exit(255)
		require.Equal(t, types{died}, n.after(n.prompt()).types())
	})
}

func TestFirstListReportsTransitionsFromNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, running, exited := n.addPod()
		exited.Exit(0)
		created := pod.CreateContainer(fake.ContainerSpec{})
		stopped := n.AddPod(fake.PodSpec{})
		stopped.Stop()
		n.start(pleg.Options{})

		got := n.after(slack)
		assert.Equal(t, types{started}, got.of(pod.Sandbox()))
		assert.Equal(t, types{started}, got.of(running))
		assert.Equal(t, types{died}, got.of(exited))
		assert.Equal(t, types{died}, got.of(stopped.Sandbox()))
		assert.Empty(t, got.of(created))
		assert.Len(t, got, 4)
		n.requireConverged()
	})
}

func TestLifeOfAPod(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		n.settle()
		pod := n.AddPod(fake.PodSpec{Namespace: "shop", Name: "web"})
		got := n.after(n.prompt())
		require.Equal(t, types{started}, got.types())
		assert.Equal(t, pleg.ContainerRef{ID: pod.Sandbox().ID(), Sandbox: true}, got[0].Container)
		assert.Nil(t, got[0].Status)

		app := pod.CreateContainer(fake.ContainerSpec{Name: "nginx"})
		require.Empty(t, n.after(n.prompt()))
		assert.Equal(t, pleg.StateCreated, n.in(n.cached(pod.UID()), app).State)

		app.Start()
		got = n.after(n.prompt())
		require.Equal(t, types{started}, got.types())
		assert.Equal(t, pleg.ContainerRef{ID: app.ID(), Name: "nginx"}, got[0].Container)
		assert.Equal(t, pleg.StateRunning, n.in(got[0].Pod, app).State)

		app.ExitWith(fake.Exit{Code: 3, Message: "bye"})
		got = n.after(n.prompt())
		require.Equal(t, types{died}, got.types())
		assert.True(t, proto.Equal(app.Status(), got[0].Status))

		app.Remove()
		got = n.after(n.prompt())
		require.Equal(t, types{removed}, got.types())
		assert.EqualValues(t, 3, got[0].Status.GetExitCode())
		assert.Empty(t, got[0].Pod.Containers)

		pod.Stop()
		require.Equal(t, types{died}, n.after(n.prompt()).of(pod.Sandbox()))

		// CRI-O never announces the removal of a sandbox.
		pod.Remove()
		got = n.after(n.nextList())
		require.Equal(t, types{removed}, got.types())
		assert.Equal(t, pod.Ref(), got[0].Pod.PodRef)
		assert.Empty(t, n.gen.Cache().List())
	})
}

func TestPodThatGoesAtOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, app, sibling := n.addPod()
		n.settle()
		pod.Remove()
		got := n.after(n.prompt())
		for _, item := range []identified{pod.Sandbox(), app, sibling} {
			assert.Equal(t, types{died, removed}, got.of(item))
		}
		assert.Len(t, got, 6)
	})
}

func TestStatusWinsOverAnOlderList(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, app, _ := n.addPod()
		n.settle()
		// A list is taken while app runs, and arrives after its exit has been read.
		n.inject(containerList, fake.Fault{Delay: 1500 * time.Millisecond, AnswerEarly: true, Times: 1})
		n.until(n.nextList(), "the slow list", func() bool { return n.Calls(pleg.CallListContainers).InFlight == 1 })
		app.Exit(1)
		n.gen.RequestReinspect(pod.UID())

		require.Equal(t, types{died}, n.after(time.Minute).of(app))
		n.requireConverged()
	})
}

// laggingList keeps listing sandboxes as ready after they have stopped, as containerd can.
type laggingList struct{ pleg.EventRuntime }

func (l laggingList) ListPodSandbox(ctx context.Context, filter *runtimeapi.PodSandboxFilter) ([]*runtimeapi.PodSandbox, error) {
	sandboxes, err := l.EventRuntime.ListPodSandbox(ctx, filter)
	for _, sandbox := range sandboxes {
		sandbox.State = runtimeapi.PodSandboxState_SANDBOX_READY
	}
	return sandboxes, err
}

func TestListAndStatusNeedNotAgree(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, _, _ := n.addPod()
		n.watched = laggingList{n.spy}
		n.settle()
		calls := n.Count(fake.Match{ID: pod.Sandbox().ID()})

		pod.Stop()
		require.Equal(t, types{died}, n.after(n.prompt()).of(pod.Sandbox()))
		assert.Equal(t, pleg.StateExited, n.fresh(pod.UID()).Sandboxes[0].State)

		assert.Empty(t, n.after(5*time.Minute))
		assert.Less(t, calls().Total, 25, "rechecks back off")
		n.requireState(pleg.HealthHealthy)
	})
}

func TestOnlyACompleteListRemoves(t *testing.T) {
	onBothForEach(t, map[string]fake.Match{"sandboxes": sandboxLists, "containers": containerList},
		func(t *testing.T, n *node, failing fake.Match) {
			pod, app, sibling := n.addPod()
			n.settle()
			lift := n.inject(failing, fake.Fault{Err: errBroken})
			app.Remove()
			n.gen.RequestReinspect(pod.UID())
			require.Empty(t, n.after(10*time.Second).ofType(removed))
			assert.Equal(t, pleg.StateRunning, n.in(n.cached(pod.UID()), sibling).State)

			lift()
			require.Equal(t, types{removed}, n.after(maxBackoff+slack).ofType(removed).of(app))
			n.requireConverged()
		})
}

func TestNotFoundAloneRemovesNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, app, _ := n.addPod()
		n.settle()
		lists := n.Count(sandboxLists)
		lift := n.stick(pod, app.ID(), fake.Fault{Err: status.Error(codes.NotFound, "no such container")})
		assert.Empty(t, n.after(time.Minute).of(app))
		assert.Less(t, lists().Total, 100, "a container that is listed and not found must not make a loop of lists")
		n.requireState(pleg.HealthHealthy)

		lift()
		assert.Empty(t, n.after(maxBackoff+n.nextList()).of(app))
		n.requireConverged()
	})
}

func TestEventIsHeldUntilItsStatusCanBeRead(t *testing.T) {
	onBothForEach(t, waysToStick, func(t *testing.T, n *node, fault fake.Fault) {
		_, app, _ := n.addPod()
		n.settle()
		lift := n.inject(fake.Match{ID: app.ID()}, fault)
		app.Exit(7)
		require.Empty(t, n.after(time.Minute).of(app))

		lift()
		got := n.after(maxBackoff + slack).about(app)
		require.Equal(t, types{died}, got.types())
		assert.EqualValues(t, 7, got[0].Status.GetExitCode())
	})
}

func TestEventIsHeldUntilItsContainerIsGone(t *testing.T) {
	onBothForEach(t, waysToStick, func(t *testing.T, n *node, fault fake.Fault) {
		_, app, _ := n.addPod()
		n.settle()
		n.inject(fake.Match{ID: app.ID()}, fault)
		app.Exit(7)
		require.Empty(t, n.after(10*time.Second).of(app))

		app.Remove()
		require.Equal(t, types{died, removed}, n.after(n.prompt()).of(app))
		n.requireState(pleg.HealthHealthy)
	})
}
