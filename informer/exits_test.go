package informer_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/informer"
	"github.com/plegkit/plegkit/pleg"
)

// ifEvented returns what only the stream can tell, or else what is told without it.
func (n *node) ifEvented(withStream, without string) string {
	if n.evented {
		return withStream
	}
	return without
}

func TestAnExitThatIsRemovedBeforeItsStatusIsReadHasTheStreamsCode(t *testing.T) {
	inBothModes(t, func(t *testing.T, n *node) {
		app := n.addContainer()
		a := n.startPlain()
		n.Inject(statusCalls, fake.Fault{Delay: 50 * time.Millisecond})
		app.Exit(42)
		app.Remove()
		pass(noticed)
		a.expect(app, "start initial", n.ifEvented("exit 42", "exit unknown"), "delete")
		assert.EqualValues(t, n.ifEvented("Stream", "List"), a.told(app).Exit.Source)
	})
}

func TestAnExitThatNothingCarriedIsUnknownAndNeverZero(t *testing.T) {
	for name, fault := range map[string]fake.StreamFault{"dropped": {Drop: 1}, "no payload": {NoPayload: true}} {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, func(t *testing.T, n *node) {
				app := n.addContainer()
				a := n.startPlain()
				n.InjectStream(fault)
				app.Exit(42)
				app.Remove()
				pass(settled)
				a.expect(app, "start initial", "exit unknown", "delete")
				assert.Equal(t, informer.Exit{Code: -1, Source: pleg.ExitSeenByList}, a.told(app).Exit)
			})
		})
	}
}

func TestAStreamThatTrailsTheListStillGivesTheCode(t *testing.T) {
	inBubble(t, true, func(t *testing.T, n *node) {
		app := n.addContainer()
		a := n.start(pleg.Options{MaxPeriod: time.Second}, informer.Options{})
		deliver := n.InjectStream(fake.StreamFault{Hold: true})
		app.Exit(42)
		app.Remove()
		pass(4 * time.Second)
		deliver()
		pass(time.Millisecond)
		a.expect(app, "start initial", "exit 42", "delete")
	})
}

func TestAContainerThatCameAndWentWhileTheAgentWasDownIsReported(t *testing.T) {
	inBothModes(t, func(t *testing.T, n *node) {
		n.startPlain().stop()
		pod := n.AddPod(fake.PodSpec{Name: "job", IPs: []string{"10.0.0.8"}, Labels: map[string]string{"app": "job"}})
		app := pod.RunContainer(fake.ContainerSpec{Image: "job:1"})
		app.Exit(42)
		pod.Remove()
		pass(time.Minute)

		a := n.start(pleg.Options{}, informer.Options{LabelSelector: "app=job"})
		pass(settled)
		assert.Empty(t, a.List())
		if !n.evented {
			a.expect(app)
			assert.Zero(t, n.Calls(pleg.CallGetContainerEvents).Total, "the kept events are left to whoever can report them")
			return
		}
		a.expect(app, "exit 42", "delete")
		c := a.told(app)
		assert.Equal(t, []any{"app", "job:1", pod.Ref(), pod.Sandbox().ID(), []string{"10.0.0.8"}, pleg.ExitSeenByStream},
			[]any{c.Name, c.Image, c.Pod, c.SandboxID, c.IPs, c.Exit.Source})
	})
}

func TestALateOOMReasonIsAnUpdateOfItsContainer(t *testing.T) {
	for name, meanwhile := range map[string]func(*fake.Container){
		"alone":                func(*fake.Container) {},
		"with a restart":       func(c *fake.Container) { c.Restart() },
		"with a sandbox death": func(c *fake.Container) { c.Sandbox().Die() },
	} {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, func(t *testing.T, n *node) {
				app := n.addContainer()
				a := n.startPlain()
				app.Exit(137)
				pass(noticed)
				app.SetReason("OOMKilled")
				meanwhile(app)
				pass(settled)
				a.expect(app, "start initial", "exit 137", "update 137 OOMKilled")
			})
		})
	}
}

func TestAnOOMReasonThatCameBeforeTheExitIsKept(t *testing.T) {
	inBubble(t, false, func(t *testing.T, n *node) {
		app := n.addContainer()
		app.SetReason("OOMKilled")
		a := n.startPlain()
		assert.Empty(t, a.get(app).Exit.Reason)
		app.Remove()
		pass(settled)
		a.expect(app, "start initial", "exit unknown OOMKilled", "delete")
	})
}

func TestAnExitWhoseStatusHookFailsIsTold(t *testing.T) {
	inBothModes(t, func(t *testing.T, n *node) {
		app := n.addContainer()
		a := n.start(pleg.Options{StatusHook: func(_ context.Context, _ pleg.PodRef, status *runtimeapi.ContainerStatus) (any, error) {
			if status.GetState() == runtimeapi.ContainerState_CONTAINER_EXITED {
				return nil, errors.New("no termination message")
			}
			return nil, nil
		}}, informer.Options{})
		app.Exit(42)
		pass(30 * time.Second)
		a.expect(app, "start initial", n.ifEvented("exit 42", "exit unknown"))
	})
}

func TestAListedExitIsToldWithin30sAndItsCodeIsAnUpdate(t *testing.T) {
	for name, fault := range map[string]fake.Fault{"hangs": {Hang: true}, "fails": {Err: errors.New("broken")}, "not found": {Err: errNotFound}} {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, func(t *testing.T, n *node) {
				app := n.addContainer()
				a := n.startPlain()
				pass(settled + time.Second)
				n.InjectStream(fake.StreamFault{Drop: 1})
				lift := n.Inject(fake.Match{ID: app.ID()}, fault)
				app.Exit(42)
				pass(30 * time.Second)
				a.expect(app, "start initial", "exit unknown")
				assert.Equal(t, pleg.ExitSeenByList, a.told(app).Exit.Source)
				lift()
				pass(settled)
				a.expect(app, "start initial", "exit unknown", "update 42")
			})
		})
	}
}

func TestASlowStatusDoesNotMakeACleanExitUnknown(t *testing.T) {
	inBubble(t, false, func(t *testing.T, n *node) {
		app := n.addContainer()
		a := n.startPlain()
		n.Inject(statusCalls, fake.Fault{Delay: 15 * time.Second})
		app.Exit(0)
		pass(settled)
		a.expect(app, "start initial", "exit 0")
	})
}

func TestAnAgentThatRestartsFindsItsOpeningCallsMarked(t *testing.T) {
	inBothModes(t, func(t *testing.T, n *node) {
		running, old, whileDown, later := n.addContainer(), n.addContainer(), n.addContainer(), n.addContainer()
		first := n.startPlain()
		old.Exit(1)
		pass(noticed)
		first.stop()
		first.expect(old, "start initial", "exit 1")
		whileDown.Exit(2)

		// The stream's kept events come before the first list.
		n.Inject(listCalls, fake.Fault{Delay: time.Second, Times: 1})
		a := n.startPlain()
		require.NoError(t, a.WaitForCacheSync(t.Context()))
		later.Exit(3)
		fresh := n.addContainer()
		pass(settled)
		a.expect(running, "start initial")
		a.expect(old, "exit 1 initial")
		a.expect(whileDown, "exit 2 initial")
		a.expect(later, "start initial", "exit 3")
		a.expect(fresh, "start")
	})
}

func TestReadinessWaitsForTheFirstSync(t *testing.T) {
	inBothModes(t, func(t *testing.T, n *node) {
		n.AddPods(250, 2)
		n.Inject(statusCalls, fake.Fault{Delay: 50 * time.Millisecond})
		a := n.startPlain()
		healthy, _ := a.gen.Healthy()
		require.True(t, healthy)
		assert.Equal(t, "503 the informer has not synced: 500 of the first list's containers have yet to be read\n", readyz(a))

		require.NoError(t, a.WaitForCacheSync(t.Context()))
		assert.Len(t, a.heardAll(), 500)
		assert.Len(t, a.List(), 500)
		assert.Equal(t, "200 ok\n", readyz(a))
		a.stop()
		assert.ErrorIs(t, a.Check(nil), pleg.ErrStopped)
	})
}

func readyz(a *agent) string {
	response := httptest.NewRecorder()
	a.ReadyzHandler().ServeHTTP(response, httptest.NewRequestWithContext(a.t.Context(), http.MethodGet, "/readyz", nil))
	return response.Result().Status[:4] + response.Body.String()
}

func TestACodeIsUnknownOnlyWhereItsRuntimeMeansThat(t *testing.T) {
	lost := fake.Exit{Code: 255, Reason: "Unknown"}
	for name, test := range map[string]struct {
		profile fake.Profile
		exit    fake.Exit
		want    string
	}{
		"CRI-O has yet to read it":  {fake.CRIO, fake.Exit{Code: -1}, "exit unknown"},
		"containerd was down":       {fake.Containerd, lost, "exit unknown"},
		"a true 255":                {fake.Containerd, fake.Exit{Code: 255}, "exit 255"},
		"a true -1, as on Windows":  {fake.Containerd, fake.Exit{Code: -1}, "exit -1"},
		"another runtime's own 255": {fake.CRIDockerd, lost, "exit 255"},
	} {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, func(t *testing.T, n *node) {
				n.RestartAs(fake.Options{Profile: test.profile})
				app := n.addContainer()
				a := n.startPlain()
				app.ExitWith(test.exit)
				pass(noticed)
				a.expect(app, "start initial", test.want)
			})
		})
	}
}

func TestAReplayedStreamRepeatsNothingAndTakesNothingBack(t *testing.T) {
	inBubble(t, true, func(t *testing.T, n *node) {
		killed, gone := n.addContainer(), n.addContainer()
		a := n.startPlain()
		replay := n.InjectStream(fake.StreamFault{Replay: true, Reverse: true})
		killed.Exit(137)
		gone.Exit(1)
		pass(time.Millisecond)
		killed.SetReason("OOMKilled")
		gone.Remove()
		pass(settled)
		replay()
		pass(settled)
		a.expect(killed, "start initial", "exit 137", "update 137 OOMKilled")
		a.expect(gone, "start initial", "exit 1", "delete")
	})
}

func TestAnExitThatTheStreamTellsBeforeAnyListIsNotTakenForARemoval(t *testing.T) {
	inBubble(t, true, func(t *testing.T, n *node) {
		pod := n.AddPods(1, 1)[0]
		a := n.startPlain()
		app := pod.RunContainer(fake.ContainerSpec{})
		app.Hang()
		app.Exit(7)
		pass(settled)
		a.expect(app, "exit 7")
		assert.Len(t, a.ByPodUID(pod.UID()), 2)
	})
}

func TestAnExitThatListsShowButTheCacheLeavesOutIsNotTakenForARemoval(t *testing.T) {
	inBothModes(t, func(t *testing.T, n *node) {
		pod := n.AddPods(1, 1)[0]
		a := n.startPlain()
		app := pod.RunContainer(fake.ContainerSpec{})
		n.Inject(fake.Match{ID: app.ID()}, fake.Fault{Err: errNotFound})
		app.Exit(7)
		pass(settled)
		a.expect(app, n.ifEvented("exit 7", "exit unknown"))
		assert.Equal(t, pod.Ref(), a.get(app).Pod)
	})
}

func TestASandboxsBareStopIsNoContainer(t *testing.T) {
	inBubble(t, true, func(t *testing.T, n *node) {
		n.InjectStream(fake.StreamFault{NoPayload: true})
		n.AddPod(fake.PodSpec{}).Remove()
		a := n.startPlain()
		pass(settled)
		assert.Empty(t, a.heardAll())
	})
}

// kernel stands in for package procwatch.
type kernel struct{ exited sync.Map }

func (k *kernel) Watch(_ context.Context, id string, _ pleg.Process, exited func(pleg.ProcessExit)) error {
	k.exited.Store(id, exited)
	return nil
}

func (k *kernel) exit(t *testing.T, c *fake.Container, exit pleg.ProcessExit) {
	exited, found := k.exited.Load(c.ID())
	require.True(t, found)
	exited.(func(pleg.ProcessExit))(exit)
}

func TestAnExitThatOnlyTheKernelSaw(t *testing.T) {
	inBothModes(t, func(t *testing.T, n *node) {
		missed, codeless, confirmed, k := n.addContainer(), n.addContainer(), n.addContainer(), new(kernel)
		for i, c := range []*fake.Container{missed, codeless, confirmed} {
			c.SetProcess(pleg.Process{PID: 100 + i})
		}
		a := n.start(pleg.Options{ProcessWatcher: k}, informer.Options{})
		pass(noticed)
		k.exit(t, missed, pleg.ProcessExit{Code: 42, CodeKnown: true})
		k.exit(t, codeless, pleg.ProcessExit{})
		k.exit(t, confirmed, pleg.ProcessExit{Code: 137, CodeKnown: true})
		pass(100 * time.Millisecond)
		confirmed.ExitWith(fake.Exit{Code: 137, Reason: "OOMKilled"})

		pass(2500 * time.Millisecond)
		a.expect(confirmed, "start initial", "exit 137 OOMKilled")
		a.expect(missed, "start initial", "exit 42")
		assert.Equal(t, pleg.ExitSeenByKernel, a.told(missed).Exit.Source)
		pass(20 * time.Second)
		a.expect(codeless, "start initial", "exit unknown")

		missed.ExitWith(fake.Exit{Code: 255, Reason: "Unknown"})
		pass(settled)
		assert.EqualValues(t, 42, a.told(missed).Exit.Code, "the runtime's ignorance does not undo the kernel's code")
	})
}

func TestStoppingTellsOfWhatTheNextRunCouldNotFind(t *testing.T) {
	inBubble(t, true, func(t *testing.T, n *node) {
		removed, unread := n.addContainer(), n.addContainer()
		a := n.start(pleg.Options{MaxPeriod: time.Second}, informer.Options{})
		n.InjectStream(fake.StreamFault{Drop: 1})
		removed.Remove()
		unread.Hang()
		unread.Exit(0)
		pass(4 * time.Second)
		a.expect(removed, "start initial")
		a.stop()
		a.expect(removed, "start initial", "exit unknown", "delete")
		a.expect(unread, "start initial")
	})
}

func TestACreatedContainerThatIsRemovedHasNoCall(t *testing.T) {
	inBothModes(t, func(t *testing.T, n *node) {
		created := n.AddPods(1, 0)[0].CreateContainer(fake.ContainerSpec{})
		a := n.startPlain()
		created.Remove()
		pass(settled)
		a.expect(created)
		assert.Empty(t, a.List())
	})
}

func TestACreatedContainerThatIsSeenToHaveRunStillHasItsExit(t *testing.T) {
	inBothModes(t, func(t *testing.T, n *node) {
		n.InjectStream(fake.StreamFault{Drop: 1})
		app := n.AddPods(1, 0)[0].CreateContainer(fake.ContainerSpec{})
		a := n.startPlain()
		app.Hang()
		app.Start()
		pass(settled)
		app.Remove()
		pass(settled)
		a.expect(app, "exit unknown", "delete")
	})
}

func TestAnOldExitThatTheRuntimeTellsAfterTheSyncIsNotInitial(t *testing.T) {
	inBothModes(t, func(t *testing.T, n *node) {
		app := n.addContainer()
		resume := app.Sandbox().StopShim()
		app.Exit(1)
		pass(settled)
		a := n.startPlain()
		resume()
		pass(settled)
		a.expect(app, "start initial", "exit 1")
	})
}
