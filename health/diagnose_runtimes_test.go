package health_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/health"
	"github.com/plegkit/plegkit/pleg"
)

// wrapper hides all but the released interface.
type wrapper struct{ pleg.EventRuntime }

func TestDiagnoseLeavesASharedStreamClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old := fake.New(fake.Options{Profile: fake.Containerd17})
		for _, runtime := range []pleg.Runtime{old, wrapper{old}} {
			d := diagnose(t, runtime, health.DiagnoseOptions{Events: true})
			assert.Empty(t, d.Problems)
			assert.Equal(t, pleg.StreamUnsupported, d.Stream)
			assert.ErrorIs(t, d.StreamErr, pleg.ErrStreamShared)
		}
		assert.Zero(t, old.Calls(pleg.CallGetContainerEvents).Total)

		d := diagnose(t, wrapper{old}, health.DiagnoseOptions{Events: true, AllowSharedStream: true})
		assert.Equal(t, pleg.StreamConnected, d.Stream)
	})
}

func TestDiagnoseFindsTheClientBehindAWrapper(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runtime := fake.New(fake.Options{})
		defer runtime.AddPods(2, 1)[1].Container("app").HoldLock()()

		d := diagnose(t, wrapper{runtime}, health.DiagnoseOptions{})

		assert.Equal(t, "containerd", d.RuntimeName)
		assert.Equal(t, "default/pod-2: ListBlocked: ListContainers hangs behind app", d.Verdict())
	})
}

func TestDiagnoseSpendsNoStatisticsWhereTheyCannotHelp(t *testing.T) {
	for _, profile := range []fake.Profile{fake.CRIDockerd, fake.CRIO} {
		synctest.Test(t, func(t *testing.T) {
			runtime := fake.New(fake.Options{Profile: profile})
			runtime.AddPods(3, 1)
			assert.Empty(t, diagnose(t, runtime, health.DiagnoseOptions{}).Problems)
			runtime.Inject(listContainers, fake.Fault{Hang: true})
			assert.Equal(t, "ListBlocked: ListContainers hangs", diagnose(t, runtime, health.DiagnoseOptions{}).Verdict())
			assert.Zero(t, runtime.Calls(pleg.CallListContainerStats).Total, profile)
		})
	}
}

func TestDiagnoseListsAgainBeforeBlamingAStatus(t *testing.T) {
	unknown := fake.Fault{Delay: 50 * time.Millisecond, Err: status.Error(codes.Unknown, "No such container")}
	for name, test := range map[string]struct {
		meanwhile func(*fake.Runtime, *fake.Pod)
		verdict   string
	}{
		"removed": {func(_ *fake.Runtime, p *fake.Pod) { p.Remove() }, "OK: both lists and 4 status calls answered"},
		"listed":  {func(*fake.Runtime, *fake.Pod) {}, `default/pod-1: StatusFailing: .* fails \(\+1 more\)`},
		"down":    {func(r *fake.Runtime, _ *fake.Pod) { r.Down() }, "ListFailing: .*"},
		"no time": {
			func(r *fake.Runtime, _ *fake.Pod) {
				r.Inject(fake.Match{Calls: []pleg.Call{pleg.CallListPodSandbox, pleg.CallListContainers}}, fake.Fault{Delay: time.Minute})
			},
			"Backlog: 2 of .*",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				runtime := fake.New(fake.Options{})
				pod := runtime.AddPods(2, 1)[0]
				runtime.Inject(fake.Match{ID: pod.Sandbox().ID()}, unknown)
				runtime.Inject(fake.Match{ID: pod.Container("app").ID()}, unknown)
				time.AfterFunc(10*time.Millisecond, func() { test.meanwhile(runtime, pod) })

				assert.Regexp(t, "^"+test.verdict+"$", diagnose(t, runtime, health.DiagnoseOptions{}).Verdict())
			})
		})
	}
}

// crictlPods are as crictl makes them: with no labels and no UID.
type crictlPods struct{ *fake.Runtime }

func (c crictlPods) ListPodSandbox(ctx context.Context, filter *runtimeapi.PodSandboxFilter) ([]*runtimeapi.PodSandbox, error) {
	sandboxes, err := c.Runtime.ListPodSandbox(ctx, filter)
	for i, sandbox := range sandboxes {
		metadata := &runtimeapi.PodSandboxMetadata{Namespace: sandbox.Metadata.Namespace, Name: sandbox.Metadata.Name}
		sandboxes[i] = &runtimeapi.PodSandbox{Id: sandbox.Id, State: sandbox.State, Metadata: metadata}
	}
	return sandboxes, err
}

func TestDiagnoseGivesUnlabelledPodsTheirOwnNames(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runtime := crictlPods{fake.New(fake.Options{})}
		want := map[string]string{}
		for _, name := range []string{"a", "b", "c"} {
			pod := runtime.AddPod(fake.PodSpec{Name: name, Unlabelled: true, Containers: []fake.ContainerSpec{{Unlabelled: true}}})
			want[pod.Sandbox().ID()], want[pod.Container("app").ID()] = name, name
		}
		calls := diagnose(t, runtime, health.DiagnoseOptions{}).Inspections
		require.Len(t, calls, len(want))
		for _, call := range calls {
			assert.Equal(t, want[call.Container.ID], call.Pod.Name)
		}
	})
}

func TestDiagnoseCallsASlowRuntimeOverloaded(t *testing.T) {
	lists := fake.Match{Calls: []pleg.Call{pleg.CallListPodSandbox, pleg.CallListContainers}}
	for _, test := range []struct{ list, status time.Duration }{
		{time.Second, 900 * time.Millisecond},
		{300 * time.Millisecond, 1400 * time.Millisecond},
		{0, 1900 * time.Millisecond},
		{1500 * time.Millisecond, 1600 * time.Millisecond},
	} {
		synctest.Test(t, func(t *testing.T) {
			runtime := fake.New(fake.Options{})
			runtime.AddPods(250, 2)
			runtime.Inject(lists, fake.Fault{Delay: test.list})
			runtime.Inject(statusCalls, fake.Fault{Delay: test.status})

			d := diagnose(t, runtime, health.DiagnoseOptions{})

			want := []pleg.Reason{pleg.ReasonOverloaded, pleg.ReasonBacklog}
			if test.list+test.status > d.Duration {
				want = want[1:] // No status has answered, so there is nothing to project.
			}
			assert.Equal(t, want, reasons(d.Problems), test)
		})
	}
}
