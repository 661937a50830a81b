package health_test

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/health"
	"github.com/plegkit/plegkit/internal/diagnose/evidence"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/proctest"
)

const containerdPID = 2

// onHost runs a test on a node of three pods, whose made-up /proc shows containerd.
func onHost(t *testing.T, test func(t *testing.T, h host, diagnose func() health.Diagnosis)) {
	synctest.Test(t, func(t *testing.T) {
		h := host{Runtime: fake.New(fake.Options{}), t: t, proc: proctest.New(t)}
		h.pod = h.AddPods(3, 1)[0]
		proctest.Add(t, h.proc, containerdPID, proctest.Process{Name: "containerd"})
		test(t, h, func() health.Diagnosis {
			d, err := health.DiagnoseOnHost(t.Context(), h, &evidence.Host{Proc: h.proc, Cgroups: t.TempDir()})
			require.NoError(t, err)
			assert.LessOrEqual(t, time.Since(d.Start), 3750*time.Millisecond)
			return d
		})
	})
}

func TestOKSaysWhatWasChecked(t *testing.T) {
	onHost(t, func(t *testing.T, h host, diagnose func() health.Diagnosis) {
		d := diagnose()
		assert.Equal(t, "OK: both lists and 6 status calls answered, and nothing on the host is stuck", d.Verdict())
		assert.Zero(t, time.Since(d.Start), "with no suspect there is nothing to wait for")

		proctest.Remove(t, h.proc, containerdPID)
		assert.Equal(t, "OK: both lists and 6 status calls answered; not checked: the host", diagnose().Verdict())
	})
}

func TestAHelperIsFoundThoughEveryCallAnswers(t *testing.T) {
	onHost(t, func(t *testing.T, h host, diagnose func() health.Diagnosis) {
		command := map[string]string{"cmdline": "runc\x00kill\x00" + h.pod.Container("app").ID()}
		proctest.Add(t, h.proc, 10, proctest.Process{Name: "runc", Age: time.Minute, Files: command})
		assert.Equal(t, "default/pod-1: HelperStuck: runc kill (PID 10) has run for 1m0s", diagnose().Verdict())
	})
}

func TestADiskThatHangsMakesVictimsAndNoCulprit(t *testing.T) {
	onHost(t, func(t *testing.T, h host, diagnose func() health.Diagnosis) {
		defer h.pod.Container("app").HoldLock()()
		require.Regexp(t, "^default/pod-1: ListBlocked", diagnose().Verdict())

		proctest.Add(t, h.proc, containerdPID, proctest.Process{Name: "containerd", State: 'D', WaitsIn: "io_schedule"})
		d := diagnose()
		assert.Equal(t, "DiskStuck: containerd (PID 2) waits in io_schedule", d.Verdict())
		require.Equal(t, []pleg.Reason{pleg.ReasonDiskStuck, pleg.ReasonListBlocked, pleg.ReasonStatusStuck}, reasons(d.Problems))
		assert.Zero(t, d.Problems[1].Pod)
		assert.Equal(t, pleg.ReasonDiskStuck, d.Problems[2].Cause)
	})
}

func TestAStockKubeletsRelistIsProjected(t *testing.T) {
	for _, fault := range []fake.Fault{{Delay: 600 * time.Millisecond}, {Delay: 600 * time.Millisecond, Queue: true}} {
		onHost(t, func(t *testing.T, h host, diagnose func() health.Diagnosis) {
			h.AddPods(108, 2)
			h.Inject(statusCalls, fault)
			pressure := filepath.Join(string(h.proc), "pressure", "io")
			proctest.Write(t, pressure, "some total=0\n")
			time.AfterFunc(time.Second, func() { proctest.Write(t, pressure, "some total=2000000\n") })

			d := diagnose()

			assert.Equal(t, 330*600*time.Millisecond, d.StockRelist.Round(time.Second))
			assert.Equal(t, "Overloaded: a stock kubelet would go NotReady (198s relist); short of I/O", d.Verdict())
		})
	}
}

func TestTheProjectionLeavesOutOurOwnQueueAndOneSlowContainer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runtime := fake.New(fake.Options{})
		runtime.AddPods(250, 2)
		runtime.Inject(statusCalls, fake.Fault{Delay: 3 * time.Millisecond, Queue: true})
		runtime.Inject(statusCalls, fake.Fault{Delay: 200 * time.Millisecond, Times: 1})

		d := diagnose(t, runtime, health.DiagnoseOptions{})

		assert.InDelta(t, 750*0.003, d.StockRelist.Seconds(), 0.01)
		assert.Empty(t, d.Problems)
	})
}

func TestMoreTimeTellsSlowFromHung(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runtime := fake.New(fake.Options{})
		runtime.AddPods(20, 1)
		runtime.Inject(fake.Match{}, fake.Fault{Delay: 5 * time.Second})
		assert.Regexp(t, "^ListBlocked", diagnose(t, runtime, health.DiagnoseOptions{}).Verdict())

		d, err := health.Diagnose(t.Context(), runtime, health.DiagnoseOptions{Timeout: time.Minute})
		require.NoError(t, err)
		assert.Equal(t, "Overloaded: a stock kubelet would go NotReady (210s relist)", d.Verdict())
	})
}

type withConditions struct {
	*fake.Runtime
	unmet string
}

func (w withConditions) Status(context.Context) (*runtimeapi.RuntimeStatus, error) {
	return &runtimeapi.RuntimeStatus{Conditions: []*runtimeapi.RuntimeCondition{{Type: w.unmet, Reason: "Why", Message: "because"}}}, nil
}

func TestTheRuntimesOwnStatus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runtime := fake.New(fake.Options{})
		verdict := func(runtime pleg.Runtime) string { return diagnose(t, runtime, health.DiagnoseOptions{}).Verdict() }
		assert.Equal(t, "RuntimeStuck: RuntimeReady is false: Why: because", verdict(withConditions{runtime, runtimeapi.RuntimeReady}))
		assert.Regexp(t, "^OK: .*; not checked: the pod network$", verdict(withConditions{runtime, runtimeapi.NetworkReady}))

		runtime.Inject(fake.Match{Calls: []pleg.Call{pleg.CallStatus}}, fake.Fault{Hang: true})
		assert.Equal(t, "RuntimeStuck: Status hangs", verdict(runtime))
	})
}

func TestAVMsPIDAndStatisticsAreNotJudged(t *testing.T) {
	for runtimeType, want := range map[string][]pleg.Reason{
		"io.containerd.runc.v2":   {pleg.ReasonProcessGone, pleg.ReasonShimStuck},
		"io.containerd.kata.v2":   nil,
		"io.containerd.kuasar.v1": nil,
		"io.containerd.runsc.v1":  nil,
	} {
		onHost(t, func(t *testing.T, h host, diagnose func() health.Diagnosis) {
			h.addBystander()
			h.pod.Container("app").SetProcess(pleg.Process{PID: 100, RuntimeType: runtimeType})
			h.pod.Sandbox().StopShim()

			d := diagnose()

			assert.ElementsMatch(t, want, reasons(d.Problems), runtimeType)
			assert.Equal(t, want == nil, len(d.Unchecked) == 1, runtimeType)
		})
	}
}

func TestAProcessThatWaitsToExitHasGone(t *testing.T) {
	onHost(t, func(t *testing.T, h host, diagnose func() health.Diagnosis) {
		h.pod.Container("app").SetProcess(pleg.Process{PID: 100})
		h.setProcess(proctest.Process{Name: "sh", Exiting: true})
		assert.Equal(t, []pleg.Reason{health.ReasonProcessStuck, pleg.ReasonProcessGone}, reasons(diagnose().Problems))
	})
}

func TestOKOwnsUpToProcessesThatThereWasNoTimeFor(t *testing.T) {
	onHost(t, func(t *testing.T, h host, diagnose func() health.Diagnosis) {
		h.AddPods(247, 2)
		h.Inject(statusCalls, fake.Fault{Delay: 50 * time.Millisecond})
		assert.Regexp(t, "^OK: .*; not checked: some containers' ", diagnose().Verdict())
	})
}

func TestNothingIsProjectedFromStatusesThatNeverAnswer(t *testing.T) {
	onHost(t, func(t *testing.T, h host, diagnose func() health.Diagnosis) {
		h.Inject(statusCalls, fake.Fault{Delay: 4 * time.Second})
		assert.Zero(t, diagnose().StockRelist)
	})
}

func TestABusyRuntimeMayBeLateWithAnExit(t *testing.T) {
	onHost(t, func(t *testing.T, h host, diagnose func() health.Diagnosis) {
		h.addBystander()
		h.pod.Container("app").SetProcess(pleg.Process{PID: 100})
		require.Regexp(t, "^default/pod-1: ProcessGone", diagnose().Verdict())
		proctest.Write(t, filepath.Join(string(h.proc), "pressure", "cpu"), "some avg10=95.00 total=1\n")
		assert.Regexp(t, "^OK: .*; not checked: late exits$", diagnose().Verdict())
	})
}

func TestNoContainerIsBlamedForAListThatItsLockCannotBlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runtime := fake.New(fake.Options{Profile: fake.CRIO})
		app := runtime.AddPods(2, 1)[0].Container("app")
		runtime.Inject(fake.Match{ID: app.ID()}, fake.Fault{Hang: true})
		runtime.Inject(fake.Match{Calls: []pleg.Call{pleg.CallListContainers}}, fake.Fault{Delay: 2 * time.Second})
		d := diagnose(t, runtime, health.DiagnoseOptions{})
		require.Equal(t, []pleg.Reason{pleg.ReasonListBlocked, pleg.ReasonStatusStuck}, reasons(d.Problems)[:2])
		assert.Zero(t, d.Problems[0].Pod)
	})
}

func TestADiagnosisCutsLongErrorsShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runtime := fake.New(fake.Options{})
		long := errors.New(strings.Repeat("x", 1<<20))
		runtime.Inject(fake.Match{ID: runtime.AddPods(2, 1)[0].Container("app").ID()}, fake.Fault{Err: long})
		assert.Len(t, diagnose(t, runtime, health.DiagnoseOptions{}).Problems[0].Err.Error(), 1024)
	})
}
