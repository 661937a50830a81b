package health_test

import (
	"context"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/health"
	"github.com/plegkit/plegkit/internal/procfs"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/proctest"
)

func TestDiagnoseNamesAStuckShimAndNoEmptySandbox(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runtime := fake.New(fake.Options{})
		stuck := runtime.AddPods(250, 2)[6].Sandbox()
		runtime.AddPod(fake.PodSpec{})
		stuck.StopShim()

		d := diagnose(t, runtime, health.DiagnoseOptions{})

		assert.Equal(t, "default/pod-7: ShimStuck: its shim does not answer", d.Verdict())
		require.Len(t, d.Problems, 1)
		assert.Equal(t, pleg.ContainerRef{ID: stuck.ID(), Sandbox: true}, d.Problems[0].Container)
	})
}

func TestDiagnoseNamesTheCulpritThoughAnotherShimIsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runtime := fake.New(fake.Options{})
		pods := runtime.AddPods(250, 2)
		runtime.Inject(fake.Match{}, fake.Fault{Delay: 8 * time.Millisecond})
		defer pods[200].Container("app").HoldLock()()
		pods[6].Sandbox().StopShim()

		d := diagnose(t, runtime, health.DiagnoseOptions{})

		assert.Equal(t, "default/pod-201: ListBlocked: ListContainers hangs behind app (+1 more)", d.Verdict())
		require.Equal(t, []pleg.Reason{pleg.ReasonListBlocked, pleg.ReasonStatusStuck, pleg.ReasonShimStuck}, reasons(d.Problems))
		assert.Equal(t, "pod-7", d.Problems[2].Pod.Name)
	})
}

func TestDiagnoseBlamesNoShimOfASlowRuntime(t *testing.T) {
	for delay := 100 * time.Millisecond; delay < 2*time.Second; delay += 130 * time.Millisecond {
		synctest.Test(t, func(t *testing.T) {
			runtime := fake.New(fake.Options{})
			runtime.AddPods(2, 1)
			runtime.Inject(fake.Match{}, fake.Fault{Delay: delay})
			runtime.Inject(fake.Match{Calls: []pleg.Call{pleg.CallListContainerStats}}, fake.Fault{Delay: delay})
			assert.NotContains(t, reasons(diagnose(t, runtime, health.DiagnoseOptions{}).Problems), pleg.ReasonShimStuck, delay)
		})
	}
}

// host is a node whose one pod has a container with PID 100, on a made-up /proc.
type host struct {
	*fake.Runtime
	t    *testing.T
	proc procfs.FS
	pod  *fake.Pod
}

func (h host) setProcess(p proctest.Process) {
	if p.Cgroup == "" {
		p.Cgroup = "/k8s.io/" + h.pod.Container("app").ID()
	}
	proctest.Add(h.t, h.proc, 100, p)
}

// addBystander adds a container that lives, which proves that these are the runtime's PIDs.
func (h host) addBystander() {
	container := h.AddPod(fake.PodSpec{Containers: []fake.ContainerSpec{{}}}).Container("app")
	container.SetProcess(pleg.Process{PID: 200})
	proctest.Add(h.t, h.proc, 200, proctest.Process{Cgroup: "/k8s.io/" + container.ID()})
}

func (h host) SandboxProcess(context.Context, string) (pleg.Process, error) {
	return pleg.Process{PID: 99}, nil
}

func TestDiagnoseChecksProcesses(t *testing.T) {
	zombie := proctest.Process{State: procfs.StateZombie, ExitCode: 42}
	const ok, gone = "OK: .*", "default/pod-1: ProcessGone: app exited, but is called running"
	for name, test := range map[string]struct {
		arrange   func(h host)
		verdict   string
		unwatched pleg.UnwatchedReason
	}{
		"it runs": {arrange: func(h host) { h.setProcess(proctest.Process{}) }, verdict: ok},
		"its shim is stopped and it exits 42": {
			arrange: func(h host) {
				h.pod.Sandbox().StopShim()
				h.pod.Container("app").Exit(42)
				h.setProcess(zombie)
			},
			verdict: `default/pod-1: ProcessGone: app exited 42, but is called running \(\+1 more\)`,
		},
		"it was reaped": {arrange: host.addBystander, verdict: gone},
		"it was reaped, and only its sandbox is left": {
			arrange: func(h host) { proctest.Add(h.t, h.proc, 99, proctest.Process{Cgroup: "/" + h.pod.Sandbox().ID()}) },
			verdict: gone,
		},
		"an ordinary exit, of which the runtime hears in 2.5s": {
			arrange: func(h host) {
				h.addBystander()
				time.AfterFunc(2500*time.Millisecond, func() { h.pod.Container("app").Exit(0) })
			},
			verdict: ok,
		},
		"without the host's PIDs": {arrange: func(host) {}, verdict: ok, unwatched: pleg.UnwatchedNotVisible},
		"another's zombie has the PID": {
			arrange: func(h host) {
				h.addBystander()
				h.setProcess(proctest.Process{State: procfs.StateZombie, Cgroup: "/user.slice"})
			},
			verdict: ok, unwatched: pleg.UnwatchedNotVisible,
		},
		"its own child has the PID, in another namespace": {
			arrange: func(h host) {
				proctest.Add(h.t, h.proc, 50, proctest.Process{Cgroup: "/" + h.pod.Container("app").ID()})
				h.setProcess(proctest.Process{State: procfs.StateZombie, Parent: 50})
			},
			verdict: ok, unwatched: pleg.UnwatchedNotVisible,
		},
		"other users' processes are hidden": {
			arrange: func(h host) {
				h.addBystander()
				require.NoError(h.t, os.Remove(h.proc.Path(1, "stat")))
			},
			verdict: ok, unwatched: pleg.UnwatchedDenied,
		},
		"the runtime tells no PID": {
			arrange: func(h host) { h.pod.Container("app").SetProcess(pleg.Process{}) },
			verdict: ok, unwatched: pleg.UnwatchedNoPID,
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h := host{Runtime: fake.New(fake.Options{}), t: t, proc: proctest.New(t)}
				h.pod = h.AddPods(1, 1)[0]
				h.pod.Container("app").SetProcess(pleg.Process{PID: 100})
				test.arrange(h)

				d, err := health.DiagnoseWithProc(t.Context(), h, h.proc)

				require.NoError(t, err)
				assert.Regexp(t, "^"+test.verdict+"$", d.Verdict())
				assert.Less(t, d.Duration, 3*time.Second)
				if test.unwatched == "" {
					assert.Empty(t, d.Processes.Unwatched)
					assert.Positive(t, d.Processes.Watched)
				} else if assert.Len(t, d.Processes.Unwatched, 1) {
					assert.Equal(t, test.unwatched, d.Processes.Unwatched[0].Reason)
				}
			})
		})
	}
}
