package parity

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-base/metrics/testutil"
	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"
	"k8s.io/kubernetes/pkg/kubelet/metrics"
	kubepleg "k8s.io/kubernetes/pkg/kubelet/pleg"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/kubelet/adapter"
	"github.com/plegkit/plegkit/kubelet/test/rig"
	"github.com/plegkit/plegkit/kubelet/test/stock"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/fakenode"
)

// Each test in this file is one row of the table in docs/kubelet.md, and pins
// both sides: what the kubelet's PLEG does, and what ours does instead.

// settle is long enough for any change to be found, in either mode.
const settle = 11 * time.Second

// side is one PLEG that watches a node of its own.
type side struct {
	kubeletPLEG
	*testing.T
	// mode is ModeOff for the kubelet's PLEG.
	mode    adapter.Mode
	runtime *fake.Runtime
	pod     *fake.Pod
	app     *fake.Container
	uid     types.UID
}

// differ runs a scenario under the kubelet's PLEG and under ours in each mode.
// The node has one pod, and the PLEG is not started.
func differ(t *testing.T, scenario func(s side)) {
	run := func(t *testing.T, mode adapter.Mode) {
		s := side{T: t, mode: mode, runtime: fake.New(fake.Options{})}
		s.pod = s.runtime.AddPod(fake.PodSpec{IPs: []string{"10.0.0.7"}})
		s.app, s.uid = s.pod.RunContainer(fake.ContainerSpec{}), types.UID(s.pod.UID())
		kubelet := rig.Stock(t, s.runtime, t.TempDir())
		s.kubeletPLEG = struct {
			generator
			podCache
		}{kubelet.PLEG, kubelet.Cache}
		if s.mode != adapter.ModeOff {
			var err error
			s.kubeletPLEG, err = adapter.New(s.runtime, kubelet, adapter.Options{Mode: mode})
			require.NoError(t, err)
		}
		scenario(s)
	}
	t.Run("kubelet", func(t *testing.T) { synctest.Test(t, func(t *testing.T) { run(t, adapter.ModeOff) }) })
	rig.EachMode(t, run)
}

// start starts the PLEG, and returns its events from after it has settled.
func (s side) start() *rig.Events {
	s.Start(fakenode.Quiet(s.T))
	events := rig.Record(s.T, s)
	fakenode.Pass(settle)
	events.Take()
	return events
}

func (s side) status() *kubecontainer.PodStatus {
	status, err := s.Get(s.uid)
	require.NoError(s, err)
	return status
}

// either picks what to expect.
func either[T any](s side, kubelets, ours T) T {
	if s.mode != adapter.ModeOff {
		return ours
	}
	return kubelets
}

func died(container *fake.Container, pod *fake.Pod) []kubepleg.PodLifecycleEvent {
	return []kubepleg.PodLifecycleEvent{{ID: types.UID(pod.UID()), Type: kubepleg.ContainerDied, Data: container.ID()}}
}

func startedAndDied(container *fake.Container, pod *fake.Pod) []kubepleg.PodLifecycleEvent {
	started := kubepleg.PodLifecycleEvent{ID: types.UID(pod.UID()), Type: kubepleg.ContainerStarted, Data: container.ID()}
	return slices.Insert(died(container, pod), 0, started)
}

func TestAHungStatusDelaysNoOtherPod(t *testing.T) {
	differ(t, func(s side) {
		other := s.runtime.AddPod(fake.PodSpec{})
		victim := other.RunContainer(fake.ContainerSpec{})
		events := s.start()
		s.app.Hang()
		s.RequestReinspect(s.uid)
		fakenode.Pass(settle)
		events.Take()

		victim.Exit(1)
		fakenode.Pass(2 * time.Second)
		assert.Equal(s, either(s, nil, died(victim, other)), events.Take())

		fakenode.Pass(4 * time.Minute)
		assert.Empty(s, events.Take())
		healthy, _ := s.Healthy()
		assert.Equal(s, either(s, false, true), healthy)
	})
}

func TestABlockedListStillShowsExits(t *testing.T) {
	differ(t, func(s side) {
		other := s.runtime.AddPod(fake.PodSpec{})
		victim := other.RunContainer(fake.ContainerSpec{})
		events := s.start()
		s.app.HoldLock()
		victim.Exit(1)
		fakenode.Pass(time.Minute)

		assert.Equal(s, either(s, nil, died(victim, other)), events.Take())
		fakenode.Pass(3 * time.Minute)
		_, err := s.Healthy()
		assert.ErrorContains(s, err, "pleg was last seen active")
	})
}

func TestAFailingStatusHidesNoSibling(t *testing.T) {
	differ(t, func(s side) {
		sibling := s.pod.RunContainer(fake.ContainerSpec{})
		events := s.start()
		s.runtime.Inject(fake.Match{ID: s.app.ID()}, fake.Fault{Err: errors.New("broken")})
		sibling.Exit(1)
		fakenode.Pass(settle)

		assert.Equal(s, either(s, nil, died(sibling, s.pod)), events.Take())
		_, err := s.Get(s.uid)
		assert.ErrorContains(s, err, "broken")
	})
}

func TestUnhealthyWhenNoStatusAnswers(t *testing.T) {
	differ(t, func(s side) {
		s.runtime.AddPods(3, 1)
		s.runtime.Inject(fake.Match{Calls: []pleg.Call{pleg.CallContainerStatus}}, fake.Fault{Err: errors.New("broken")})
		s.start()
		fakenode.Pass(4 * time.Minute)

		healthy, _ := s.Healthy()
		assert.Equal(s, either(s, true, false), healthy)
	})
}

func TestAnUninspectedPodShowsItsListedStates(t *testing.T) {
	differ(t, func(s side) {
		s.app.Hang()
		s.start()

		app := s.status().FindContainerStatusByName("app")
		assert.Equal(s, either(s, false, true), app != nil && app.State == kubecontainer.ContainerStateRunning)
	})
}

func TestAWaitingPodWorkerAsksForAList(t *testing.T) {
	differ(t, func(s side) {
		s.start()
		fakenode.Pass(300 * time.Millisecond)

		asked := time.Now()
		_, err := s.GetNewerThan(s.uid, asked)
		require.NoError(s, err)
		assert.Equal(s, either(s, false, true), time.Since(asked) < 200*time.Millisecond, "waited %v", time.Since(asked))
	})
}

func TestNoEventIsDiscarded(t *testing.T) {
	differ(t, func(s side) {
		s.runtime.AddPods(599, 1)
		s.Start(fakenode.Quiet(s.T))
		fakenode.Pass(settle)

		assert.Len(s, rig.Record(s.T, s).Take(), either(s, 1000, 1200))
	})
}

func TestALateOOMReasonIsReported(t *testing.T) {
	differ(t, func(s side) {
		events := s.start()
		s.app.Exit(137)
		for len(events.Take()) == 0 {
			fakenode.Pass(10 * time.Millisecond)
		}
		s.app.SetReason("OOMKilled")
		fakenode.Pass(settle)

		assert.Equal(s, either(s, "Error", "OOMKilled"), s.status().ContainerStatuses[0].Reason)
		assert.Equal(s, either(s, nil, []kubepleg.PodLifecycleEvent{{ID: s.uid, Type: kubepleg.PodSync}}), events.Take())
	})
}

func TestTheStatusWinsOverTheList(t *testing.T) {
	differ(t, func(s side) {
		created := s.pod.CreateContainer(fake.ContainerSpec{})
		events := s.start()
		resume, calls := created.Hang(), s.runtime.Count(fake.Match{ID: created.ID()})
		created.Start()
		for calls().InFlight == 0 {
			fakenode.Pass(10 * time.Millisecond)
		}
		created.Exit(0)
		resume()
		fakenode.Pass(settle)

		assert.Equal(s, either(s, startedAndDied(created, s.pod), died(created, s.pod)), events.Take())
	})
}

func TestAReinspectionAlwaysWakesThePod(t *testing.T) {
	differ(t, func(s side) {
		events := s.start()
		fakenode.Pass(300 * time.Millisecond)
		s.pod.CreateContainer(fake.ContainerSpec{})
		s.RequestReinspect(s.uid)
		fakenode.Pass(settle)

		want := []kubepleg.PodLifecycleEvent{{ID: s.uid, Type: either(s, stock.PodSync, kubepleg.PodSync)}}
		// Watch conditions, which 1.35 has for reinspections, always send their event.
		if stock.PodSync == kubepleg.PodSync {
			want = either(s, nil, want)
		}
		assert.Equal(s, want, events.Take())
	})
}

func TestStartsShareOneSync(t *testing.T) {
	differ(t, func(s side) {
		events := s.start()
		endSync := func() {}
		if ours, ok := s.kubeletPLEG.(*adapter.Adapter); ok {
			endSync = ours.Syncing("new")
		}
		s.runtime.AddPod(fake.PodSpec{UID: "new"}).RunContainer(fake.ContainerSpec{})
		fakenode.Pass(2 * time.Second)
		endSync()
		fakenode.Pass(settle)

		assert.Len(s, events.Take(), either(s, 2, 1))
	})
}

func TestWhatHasNoLabelsIsInTheStatus(t *testing.T) {
	differ(t, func(s side) {
		s.pod.RunContainer(fake.ContainerSpec{Unlabelled: true})
		foreign := s.runtime.AddPod(fake.PodSpec{Unlabelled: true})
		s.start()

		want := 1
		if stock.ListsByLabel {
			want = either(s, 0, 1)
		}
		status, err := s.Get("")
		require.NoError(s, err)
		assert.Len(s, status.ContainerStatuses, want)
		status, err = s.Get(types.UID(foreign.UID()))
		require.NoError(s, err)
		assert.Len(s, status.SandboxStatuses, want)
	})
}

func TestCreatedTurningUnknown(t *testing.T) {
	differ(t, func(s side) {
		created := s.pod.CreateContainer(fake.ContainerSpec{})
		events := s.start()
		created.SetUnknown()
		fakenode.Pass(settle)

		want := either(s, kubecontainer.ContainerStateCreated, kubecontainer.ContainerStateUnknown)
		assert.Equal(s, want, s.status().ContainerStatuses[0].State)
		assert.Empty(s, events.Take())
	})
}

func TestTheHighestAttemptComesFirst(t *testing.T) {
	differ(t, func(s side) {
		s.start()
		s.runtime.StepClock(-time.Hour)
		next := s.app.Restart()
		fakenode.Pass(settle)

		status, want := s.status(), either(s, s.app, next).ID()
		assert.Equal(s, want, status.FindContainerStatusByName("app").ID.ID)
		assert.Equal(s, want, status.ActiveContainerStatuses[0].ID.ID)
	})
}

func TestLastIPsSurviveAGap(t *testing.T) {
	differ(t, func(s side) {
		s.start()
		s.pod.Stop()
		s.pod.AddSandbox().SetIPs()
		fakenode.Pass(settle)
		s.pod.Stop()
		fakenode.Pass(settle)

		assert.Equal(s, either(s, nil, []string{"10.0.0.7"}), s.status().IPs)
	})
}

func TestNoIPsAreAlwaysNil(t *testing.T) {
	differ(t, func(s side) {
		s.start()
		s.pod.AddSandbox().SetIPs()
		fakenode.Pass(settle)

		assert.Equal(s, either(s, []string{}, nil), s.status().IPs)
	})
}

func TestAStreamEventLeavesTheTimeStamp(t *testing.T) {
	differ(t, func(s side) {
		events := s.start()
		fakenode.Pass(300 * time.Millisecond)
		exited := time.Now()
		s.app.Exit(0)
		for len(events.Take()) == 0 {
			fakenode.Pass(time.Millisecond)
		}

		assert.Equal(s, kubecontainer.ContainerStateExited, s.status().ContainerStatuses[0].State)
		assert.Equal(s, s.mode == adapter.ModeEvented, s.status().TimeStamp.Before(exited))
	})
}

func TestTheStreamShowsShortLivedStates(t *testing.T) {
	differ(t, func(s side) {
		events := s.start()
		fakenode.Pass(300 * time.Millisecond)
		brief := s.pod.RunContainer(fake.ContainerSpec{})
		fakenode.Pass(300 * time.Millisecond)
		brief.Exit(0)
		fakenode.Pass(settle)

		want := died(brief, s.pod)
		if s.mode == adapter.ModeEvented {
			want = startedAndDied(brief, s.pod)
		}
		assert.Equal(s, want, events.Take())
	})
}

func TestAVanishedStateCountsZero(t *testing.T) {
	differ(t, func(s side) {
		s.start()
		s.app.Exit(0)
		fakenode.Pass(settle)

		running, err := testutil.GetGaugeMetricValue(metrics.RunningContainerCount.WithLabelValues("running"))
		require.NoError(s, err)
		assert.InDelta(s, either(s, 1, 0), running, 0)
	})
}

func TestEachDifferenceHasARowInTheDocs(t *testing.T) {
	names := func(path, pattern string) (found []string) {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
			found = append(found, string(match[1]))
		}
		return found
	}
	tests := names("differences_test.go", `(?m)^func (Test\w+)\(t \*testing.T\) \{\n\tdiffer\(`)
	require.NotEmpty(t, tests)
	// The module of an older release is written to some other folder.
	root, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/plegkit/plegkit").Output()
	require.NoError(t, err)
	docs := filepath.Join(strings.TrimSpace(string(root)), "docs", "kubelet.md")
	assert.ElementsMatch(t, tests, names(docs, "(?m)`(Test\\w+)` \\|$"))
}

func TestEachTestThatTheDocsCiteExists(t *testing.T) {
	// The module of an older release is written to some other folder.
	listed, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/plegkit/plegkit").Output()
	require.NoError(t, err)
	root := strings.TrimSpace(string(listed))
	var tests []string
	for _, folder := range []string{"updateguard", "kubelet/test/adapter", "kubelet/parity", "kubelet/e2e"} {
		files, err := filepath.Glob(filepath.Join(root, folder, "*_test.go"))
		require.NoError(t, err)
		for _, file := range files {
			source, err := os.ReadFile(file)
			require.NoError(t, err)
			for _, match := range regexp.MustCompile(`(?m)^func (Test\w+)`).FindAllSubmatch(source, -1) {
				tests = append(tests, string(match[1]))
			}
		}
	}
	docs, err := os.ReadFile(filepath.Join(root, "docs", "kubelet.md"))
	require.NoError(t, err)
	cited := regexp.MustCompile("`(Test\\w+)`").FindAllSubmatch(docs, -1)
	require.NotEmpty(t, cited)
	for _, name := range cited {
		assert.Contains(t, tests, string(name[1]))
	}
}
