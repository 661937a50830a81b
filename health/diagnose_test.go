package health_test

import (
	"context"
	"errors"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/cri"
	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/health"
	"github.com/plegkit/plegkit/pleg"
)

// diagnose also checks what must hold of every diagnosis.
func diagnose(t *testing.T, runtime pleg.Runtime, options health.DiagnoseOptions) health.Diagnosis {
	t.Helper()
	start := time.Now()
	diagnosis, err := health.Diagnose(t.Context(), runtime, options)
	require.NoError(t, err)
	assert.LessOrEqual(t, time.Since(start), 3*time.Second)
	assert.Regexp(t, `^[ -~]{1,80}$`, diagnosis.Verdict())
	return diagnosis
}

func TestDiagnoseHealthyNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runtime := fake.New(fake.Options{})
		runtime.AddPods(250, 2)
		runtime.Inject(fake.Match{}, fake.Fault{Delay: 20 * time.Millisecond})
		all := runtime.Count(statusCalls)

		d := diagnose(t, runtime, health.DiagnoseOptions{})

		assert.Equal(t, "OK: both lists and 750 status calls answered", d.Verdict())
		assert.Equal(t, fake.Counts{Total: 750, Peak: 32}, all())
		assert.Zero(t, runtime.Calls(pleg.CallGetContainerEvents).Total, "subscribing would take containerd's backlog")
		assert.Equal(t, fake.Counts{Total: 250, Filtered: 250, Peak: 16}, runtime.Calls(pleg.CallListContainerStats), "one for each shim")
		assert.NotEmpty(t, d.RuntimeName)
		assert.NotEmpty(t, d.RuntimeVersion)

		containers, err := runtime.ListContainers(t.Context(), nil)
		require.NoError(t, err)
		size := proto.Size(&runtimeapi.ListContainersResponse{Containers: containers})
		assert.Equal(t, health.ListResult{Call: pleg.CallListContainers, Duration: 20 * time.Millisecond, Items: 500, Bytes: size}, d.ContainerList)
	})
}

func TestDiagnoseVerdicts(t *testing.T) {
	broken := status.Error(codes.Internal, "disk on fire")
	inject := func(match fake.Match, fault fake.Fault) func(*fake.Runtime, *fake.Pod) func() {
		return func(r *fake.Runtime, _ *fake.Pod) func() { return r.Inject(match, fault) }
	}
	onContainer := func(fault fake.Fault) func(*fake.Runtime, *fake.Pod) func() {
		return func(r *fake.Runtime, p *fake.Pod) func() {
			return r.Inject(fake.Match{ID: p.Container("app").ID()}, fault)
		}
	}
	deaf := fake.Fault{Hang: true, IgnoreContext: true}
	for name, test := range map[string]struct {
		fault   func(*fake.Runtime, *fake.Pod) (lift func())
		verdict string
	}{
		"container hangs":        {onContainer(fake.Fault{Hang: true}), "default/pod-2: StatusStuck: ContainerStatus of app hangs"},
		"and ignores the cancel": {onContainer(deaf), "default/pod-2: StatusStuck: ContainerStatus of app hangs"},
		"answers after 2.5s":     {onContainer(fake.Fault{Delay: 2500 * time.Millisecond}), "default/pod-2: StatusStuck: ContainerStatus of app hangs"},
		"answers after 1.5s":     {onContainer(fake.Fault{Delay: 1500 * time.Millisecond}), "OK: both lists and 15 status calls answered"},
		"container fails":        {onContainer(fake.Fault{Err: broken}), "default/pod-2: StatusFailing: ContainerStatus of app fails"},
		"container went":         {onContainer(fake.Fault{Err: status.Error(codes.NotFound, "gone")}), "OK: both lists and 15 status calls answered"},
		"whole pod hangs": {
			func(r *fake.Runtime, p *fake.Pod) func() {
				return r.Inject(fake.Match{PodUID: p.UID(), Calls: containerStatus.Calls}, deaf)
			},
			"default/pod-2: StatusStuck: ContainerStatus of app(-2)? hangs \\(\\+1 more\\)",
		},
		"sandbox hangs": {
			func(r *fake.Runtime, p *fake.Pod) func() { return r.Inject(fake.Match{ID: p.Sandbox().ID()}, deaf) },
			"default/pod-2: StatusStuck: PodSandboxStatus hangs",
		},
		"lock blocks the list": {
			func(_ *fake.Runtime, p *fake.Pod) func() { return p.Container("app").HoldLock() },
			"default/pod-2: ListBlocked: ListContainers hangs behind app",
		},
		"container list hangs": {inject(listContainers, deaf), "ListBlocked: ListContainers hangs"},
		"list takes 2.5s":      {inject(listContainers, fake.Fault{Delay: 2500 * time.Millisecond}), "ListBlocked: ListContainers hangs"},
		"everything hangs":     {inject(fake.Match{}, deaf), "ListBlocked: ListPodSandbox hangs"},
		"lists fail":           {inject(fake.Match{}, fake.Fault{Err: broken}), "ListFailing: disk on fire"},
		"list is refused":      {inject(listContainers, fake.Fault{Err: pleg.ErrTooLarge}), "ListTooLarge: ListContainers is past the limit on its size"},
		"every status hangs":   {inject(containerStatus, deaf), "NoStatusAnswers: no ContainerStatus call succeeded, in 5 pods"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				runtime := fake.New(fake.Options{})
				defer test.fault(runtime, runtime.AddPods(5, 2)[1])()
				assert.Regexp(t, "^"+test.verdict+"$", diagnose(t, runtime, health.DiagnoseOptions{}).Verdict())
			})
		})
	}
}

func TestDiagnoseNamesEveryHungContainerAndNoOther(t *testing.T) {
	for _, hung := range []int{1, 25, 31, 100} {
		synctest.Test(t, func(t *testing.T) {
			runtime := fake.New(fake.Options{})
			runtime.Inject(statusCalls, fake.Fault{Delay: 20 * time.Millisecond})
			var want, got []string
			for _, pod := range runtime.AddPods(250, 2)[:hung] {
				pod.Container("app").Hang()
				want = append(want, pod.Container("app").ID())
			}
			for _, problem := range diagnose(t, runtime, health.DiagnoseOptions{}).Problems {
				got = append(got, problem.Container.ID)
			}
			assert.ElementsMatch(t, want, got)
		})
	}
}

func TestDiagnoseCapsItsCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runtime := fake.New(fake.Options{})
		runtime.AddPods(250, 2)
		runtime.Inject(statusCalls, fake.Fault{Hang: true})
		all := runtime.Count(statusCalls)

		d := diagnose(t, runtime, health.DiagnoseOptions{})
		synctest.Wait()

		assert.Equal(t, fake.Counts{Total: 128, Peak: 128}, all(), "and all are cancelled")
		assert.Equal(t, 750-128, d.Backlog)
	})
}

func TestDiagnoseBlamesNoPodForASaturatedRuntime(t *testing.T) {
	for delay, want := range map[time.Duration][]pleg.Reason{
		20 * time.Millisecond:  {pleg.ReasonBacklog},
		200 * time.Millisecond: {pleg.ReasonOverloaded, pleg.ReasonBacklog},
	} {
		synctest.Test(t, func(t *testing.T) {
			runtime := fake.New(fake.Options{})
			runtime.AddPods(250, 2)
			defer runtime.Inject(statusCalls, fake.Fault{Delay: delay, Queue: true})()

			d := diagnose(t, runtime, health.DiagnoseOptions{})

			assert.Equal(t, want, reasons(d.Problems), "at %v a call", delay)
		})
	}
}

func TestDiagnoseNamesTheListWhenItCannotLearnIDs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runtime := fake.New(fake.Options{})
		defer runtime.AddPods(2, 1)[0].Container("app").HoldLock()()
		runtime.Inject(fake.Match{Calls: []pleg.Call{pleg.CallListContainerStats}}, fake.Fault{Err: status.Error(codes.Unimplemented, "none")})

		d := diagnose(t, struct{ pleg.Runtime }{runtime}, health.DiagnoseOptions{Events: true})

		assert.Equal(t, "ListBlocked: ListContainers hangs", d.Verdict())
		assert.ErrorIs(t, d.ContainerList.Err, pleg.ErrStuck)
		assert.Equal(t, pleg.StreamUnsupported, d.Stream)
	})
}

func TestDiagnoseFindsAListThatAKubeletWouldRefuse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runtime := fake.New(fake.Options{})
		for range 17 {
			runtime.AddPod(fake.PodSpec{Annotations: map[string]string{"big": strings.Repeat("x", 1<<20)}})
		}
		d := diagnose(t, runtime, health.DiagnoseOptions{})
		assert.Equal(t, "ListTooLarge: ListPodSandbox is past the limit on its size", d.Verdict())
		assert.Greater(t, d.SandboxList.Bytes, health.ListSizeLimit)
	})
}

func TestDiagnoseTriesTheStream(t *testing.T) {
	for name, test := range map[string]struct {
		options fake.Options
		err     error
		want    pleg.StreamState
	}{
		"works":         {want: pleg.StreamConnected},
		"unimplemented": {options: fake.Options{NoEventStream: true}, want: pleg.StreamUnsupported},
		"clean end":     {options: fake.Options{NoEventStream: true, Profile: fake.CRIO}, want: pleg.StreamUnsupported},
		"fails":         {err: errors.New("broken"), want: pleg.StreamLost},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				runtime := fake.New(test.options)
				runtime.AddPods(200, 1)
				runtime.Inject(eventStream, fake.Fault{Err: test.err})

				d := diagnose(t, runtime, health.DiagnoseOptions{Events: true})
				synctest.Wait()

				assert.Equal(t, test.want, d.Stream)
				assert.Equal(t, test.err != nil, len(d.Problems) > 0, d.Verdict())
				assert.Zero(t, runtime.Calls(pleg.CallGetContainerEvents).InFlight)
			})
		})
	}
}

// hollowRuntime answers with nothing where there should be something.
type hollowRuntime struct{ pleg.Runtime }

func (hollowRuntime) ListContainers(context.Context, *runtimeapi.ContainerFilter) ([]*runtimeapi.Container, error) {
	return []*runtimeapi.Container{nil, {}, {Id: "bare"}, {Id: "bare"}}, nil
}

func (hollowRuntime) ContainerStatus(context.Context, string) (*runtimeapi.ContainerStatus, error) {
	return nil, nil
}

func TestDiagnoseSurvivesOddReplies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := diagnose(t, hollowRuntime{fake.New(fake.Options{})}, health.DiagnoseOptions{})
		assert.Equal(t, "bare: StatusFailing: ContainerStatus fails", d.Verdict())
		require.Len(t, d.Problems, 1)
		assert.ErrorIs(t, d.Problems[0].Err, pleg.ErrInvalidReply)
	})
}

// panickingRuntime lists its sandboxes. Its other methods meet a nil pointer.
type panickingRuntime struct {
	*cri.Client
	healthy *fake.Runtime
}

func (p panickingRuntime) ListPodSandbox(ctx context.Context, filter *runtimeapi.PodSandboxFilter) ([]*runtimeapi.PodSandbox, error) {
	return p.healthy.ListPodSandbox(ctx, filter)
}

func TestDiagnoseSurvivesAPanickingRuntime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		healthy := fake.New(fake.Options{})
		healthy.AddPods(1, 1)
		d := diagnose(t, panickingRuntime{healthy: healthy}, health.DiagnoseOptions{Events: true})
		var failed []pleg.Call
		for _, problem := range d.Problems {
			require.ErrorContains(t, problem.Err, "panic: ")
			failed = append(failed, problem.Call)
		}
		assert.ElementsMatch(t, []pleg.Call{pleg.CallListContainers, pleg.CallPodSandboxStatus, pleg.CallGetContainerEvents}, failed)
	})
}

func TestDiagnoseErrors(t *testing.T) {
	runtime := fake.New(fake.Options{})
	for _, missing := range []pleg.Runtime{nil, (*fake.Runtime)(nil)} {
		_, err := health.Diagnose(t.Context(), missing, health.DiagnoseOptions{})
		require.ErrorContains(t, err, "the runtime is nil")
	}
	for _, timeout := range []time.Duration{-1, 3, math.MaxInt64} {
		_, err := health.Diagnose(t.Context(), runtime, health.DiagnoseOptions{Timeout: timeout})
		require.ErrorContains(t, err, "invalid option Timeout")
	}

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	d, err := health.Diagnose(ctx, runtime, health.DiagnoseOptions{})
	require.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, "no diagnosis was made", d.Verdict())
}

func TestVerdictKeepsPodAndReasonWithin80Bytes(t *testing.T) {
	verdict := func(name string) string {
		return health.Diagnosis{Problems: []pleg.Problem{{
			Reason: pleg.ReasonStatusStuck, Call: pleg.CallContainerStatus, Err: pleg.ErrStuck,
			Pod: pleg.PodRef{Namespace: "ns", Name: name}, Container: pleg.ContainerRef{ID: "1", Name: name},
		}}}.Verdict()
	}
	for length := 1; length <= 253; length++ {
		name := strings.Repeat("n", length)
		assert.LessOrEqual(t, len(verdict(name)), 80)
		assert.Contains(t, verdict(name), ": StatusStuck")
		if length <= 64 {
			assert.True(t, strings.HasPrefix(verdict(name), "ns/"+name+": "), verdict(name))
		}
	}
	assert.Regexp(t, `^ns/\\x1b\[2J\\n\\u202e<script>[ -~]+$`, verdict(hostileName))
}

func TestVerdictKeepsTheCauseOfAConnectionError(t *testing.T) {
	for description, cause := range map[string]string{
		"error reading server preface: read unix @->/scratch/s.sock: read: connection reset by peer": "connection reset by peer",
		"transport: Error while dialing: dial unix /scratch/s.sock: connect: connection refused":     "connection refused",
		"closed": "closed",
	} {
		err := status.Errorf(codes.Unavailable, "connection error: desc = %q", description)
		d := health.Diagnosis{Problems: []pleg.Problem{{Reason: pleg.ReasonListFailing, Err: err}}}
		assert.Equal(t, "ListFailing: cannot connect: "+cause, d.Verdict())
	}
}
