package informer_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/plegkit/plegkit/cri"
	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/informer"
	"github.com/plegkit/plegkit/pleg"
)

func TestAContainersLife(t *testing.T) {
	inBothModes(t, func(t *testing.T, n *node) {
		a := n.startPlain()
		pod := n.AddPod(fake.PodSpec{
			Name: "web", Namespace: "shop", IPs: []string{"10.0.0.7"},
			Labels: map[string]string{"app": "web"}, Annotations: map[string]string{"team": "red"},
		})
		app := pod.CreateContainer(fake.ContainerSpec{Name: "nginx", Image: "nginx:1.27"})
		pass(noticed)
		assert.Equal(t, pleg.StateCreated, a.get(app).State)
		a.expect(app)

		app.Start()
		pass(noticed)
		c, status := a.told(app), app.Status()
		assert.True(t, proto.Equal(status, c.Status))
		assert.Same(t, c.Status.GetResources(), c.Resources)
		assert.WithinDuration(t, time.Now(), c.SeenAt, noticed)
		assert.Equal(t, &informer.Container{
			Status: c.Status, Resources: c.Resources, SeenAt: c.SeenAt,
			ID: app.ID(), Name: "nginx", Image: "nginx:1.27", ImageRef: status.GetImageRef(),
			Pod: pod.Ref(), SandboxID: pod.Sandbox().ID(), IPs: []string{"10.0.0.7"},
			PodLabels: pod.Sandbox().Status().GetLabels(), PodAnnotations: pod.Sandbox().Status().GetAnnotations(),
			State: pleg.StateRunning, CreatedAt: time.Unix(0, status.GetCreatedAt()), StartedAt: time.Unix(0, status.GetStartedAt()),
			Exit: informer.Exit{Code: -1}, LogPath: status.GetLogPath(),
		}, c)
		assert.Equal(t, "web", c.PodLabels["app"])
		assert.NotEmpty(t, c.LogPath)

		app.ExitWith(fake.Exit{Code: 3, Message: "no config"})
		pass(noticed)
		assert.Equal(t, informer.Exit{Code: 3, Known: true, Reason: "Error", Message: "no config", Source: informer.ExitSeenByStatus}, a.get(app).Exit)
		assert.Equal(t, time.Unix(0, app.Status().GetFinishedAt()), a.told(app).FinishedAt)

		pod.Remove()
		pass(settled)
		a.expect(app, "start", "exit 3", "delete")
		assert.Equal(t, []string{"10.0.0.7"}, a.told(app).IPs)
		assert.Equal(t, "red", a.told(app).PodAnnotations["team"])
		assert.Empty(t, a.List())
		assert.Len(t, a.heardAll(), 3, "sandboxes are left out")
	})
}

func TestAnExitComesBeforeTheNextAttemptsStart(t *testing.T) {
	inBothModes(t, func(t *testing.T, n *node) {
		app := n.addContainer()
		a := n.startPlain()
		pass(noticed)
		app.Exit(1)
		app.Restart()
		pass(settled)
		assert.Equal(t, []string{"app/0 start initial", "app/0 exit 1", "app/1 start"}, a.heardAll())
	})
}

func TestALateIPIsAnUpdate(t *testing.T) {
	inBothModes(t, func(t *testing.T, n *node) {
		pod := n.AddPod(fake.PodSpec{NoIPs: true})
		app := pod.RunContainer(fake.ContainerSpec{})
		a := n.startPlain()
		pod.Sandbox().SetIPs("10.0.0.9")
		pass(settled)
		a.expect(app, "start initial", "update")
		assert.Equal(t, []string{"10.0.0.9"}, a.told(app).IPs)
	})
}

func TestTheUnknownStateIsAnUpdate(t *testing.T) {
	inBothModes(t, func(t *testing.T, n *node) {
		app := n.addContainer()
		a := n.startPlain()
		app.SetUnknown()
		pass(settled)
		assert.Equal(t, pleg.StateUnknown, a.told(app).State)
		app.Exit(4)
		pass(settled)
		a.expect(app, "start initial", "update", "exit 4")
	})
}

func TestARuntimesRestartMakesUpNothing(t *testing.T) {
	inBothModes(t, func(t *testing.T, n *node) {
		steady, crashing := n.addContainer(), n.addContainer()
		a := n.startPlain()
		up := n.Down()
		crashing.Exit(2)
		pass(settled)
		up()
		pass(settled)
		a.expect(steady, "start initial")
		a.expect(crashing, "start initial", "exit 2")
	})
}

func TestAnInformerMayJoinARunningGenerator(t *testing.T) {
	inBothModes(t, func(t *testing.T, n *node) {
		first := n.startPlain()
		running, exited := n.addContainer(), n.addContainer()
		exited.Exit(5)
		pass(settled)

		second := newAgent(t, first.gen, informer.Options{})
		stop := n.run(second.Run)
		assert.True(t, second.HasSynced(), "without waiting for a list")
		second.expect(running, "start initial")
		second.expect(exited, "exit 5 initial")

		stop()
		running.Exit(6)
		pass(settled)
		first.expect(running, "start", "exit 6")
		assert.Equal(t, pleg.StateRunning, second.get(running).State, "it keeps its last state")
	})
}

func TestFilters(t *testing.T) {
	for name, test := range map[string]struct {
		options informer.Options
		want    []string
	}{
		"none":      {informer.Options{}, []string{"ops/web", "shop/db", "shop/web"}},
		"namespace": {informer.Options{Namespace: "shop"}, []string{"shop/db", "shop/web"}},
		"pod":       {informer.Options{PodName: "web"}, []string{"ops/web", "shop/web"}},
		"labels":    {informer.Options{LabelSelector: "app!=web"}, []string{"shop/db"}},
		"all":       {informer.Options{Namespace: "shop", PodName: "web", LabelSelector: "app in (web,db)"}, []string{"shop/web"}},
		"nothing":   {informer.Options{Namespace: "void"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, func(t *testing.T, n *node) {
				for _, pod := range [][2]string{{"shop", "web"}, {"shop", "db"}, {"ops", "web"}} {
					n.AddPod(fake.PodSpec{Namespace: pod[0], Name: pod[1], Labels: map[string]string{"app": pod[1]}}).RunContainer(fake.ContainerSpec{})
				}
				a := n.start(pleg.Options{}, test.options)
				assert.True(t, a.HasSynced())
				var got []string
				for _, c := range a.List() {
					got = append(got, c.Pod.Namespace+"/"+c.Pod.Name)
				}
				assert.Equal(t, test.want, got)

				for _, pod := range n.Pods() {
					pod.Remove()
				}
				pass(settled)
				assert.Len(t, a.heardAll(), 3*len(test.want))
			})
		})
	}
}

func TestRunEndsWithTheGeneratorAndRunsOnce(t *testing.T) {
	inBothModes(t, func(t *testing.T, n *node) {
		gen := n.generator(pleg.Options{})
		a := newAgent(t, gen, informer.Options{})
		stop := n.run(gen.Run)
		time.AfterFunc(time.Second, stop)
		require.NoError(t, a.Run(context.Background()))
		assert.ErrorIs(t, a.Run(t.Context()), pleg.ErrAlreadyStarted)

		late := newAgent(t, gen, informer.Options{})
		assert.NoError(t, late.Run(context.Background()), "on a generator that has stopped")
	})
}

func TestBadOptions(t *testing.T) {
	inBubble(t, false, func(t *testing.T, n *node) {
		_, err := informer.New(nil, informer.Options{})
		assert.ErrorContains(t, err, "the generator is nil")
		for option, options := range map[string]informer.Options{
			"LabelSelector": {LabelSelector: "app in web"},
			"Processes":     {Processes: (*cri.Client)(nil)},
		} {
			_, err := informer.New(n.generator(pleg.Options{}), options)
			var bad *pleg.OptionError
			require.ErrorAs(t, err, &bad)
			assert.Equal(t, option, bad.Option)
		}
	})
}
