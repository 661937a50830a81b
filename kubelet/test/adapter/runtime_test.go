package adapter_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/kubelet/adapter"
	"github.com/plegkit/plegkit/kubelet/test/rig"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/fakenode"
)

// ownClient is somebody's own client, which has Version but knows nothing of how
// plegkit's is found through wrappers.
type ownClient struct{ *fake.Runtime }

// valueless hides a context's values from the fake.
type valueless struct{ context.Context }

func (valueless) Value(any) any { return nil }

func (c ownClient) ListPodSandbox(ctx context.Context, filter *runtimeapi.PodSandboxFilter) ([]*runtimeapi.PodSandbox, error) {
	return c.Runtime.ListPodSandbox(valueless{ctx}, filter)
}

func (c ownClient) GetContainerEvents(ctx context.Context) (pleg.EventStream, error) {
	return c.Runtime.GetContainerEvents(valueless{ctx})
}

// eachClient runs test in a bubble for each way in which a runtime may be handed over.
func eachClient(t *testing.T, profile fake.Profile, test func(t *testing.T, runtime *fake.Runtime, start func(adapter.Options) pleg.Report)) {
	for name, wrap := range map[string]func(*fake.Runtime) pleg.EventRuntime{
		"bare":    func(r *fake.Runtime) pleg.EventRuntime { return r },
		"wrapped": func(r *fake.Runtime) pleg.EventRuntime { return struct{ pleg.EventRuntime }{r} },
		"own":     func(r *fake.Runtime) pleg.EventRuntime { return ownClient{r} },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				runtime := fake.New(fake.Options{Profile: profile})
				test(t, runtime, func(opts adapter.Options) pleg.Report {
					ours := rig.Start(t, wrap(runtime), rig.Stock(t, runtime, t.TempDir()), opts)
					fakenode.Pass(time.Minute)
					return ours.Generator().Health()
				})
			})
		})
	}
}

func TestASharedStreamIsOpenedOnlyIfAllowed(t *testing.T) {
	for _, profile := range []fake.Profile{fake.Containerd17, fake.CRIO127} {
		eachClient(t, profile, func(t *testing.T, runtime *fake.Runtime, start func(adapter.Options) pleg.Report) {
			report := start(adapter.Options{Mode: adapter.ModeEvented})
			assert.ErrorIs(t, report.Stream.Err, pleg.ErrStreamShared)
			assert.Zero(t, runtime.Calls(pleg.CallGetContainerEvents).Total)

			report = start(adapter.Options{Mode: adapter.ModeEvented, PLEG: pleg.Options{AllowSharedStream: true}})
			assert.Equal(t, pleg.StreamConnected, report.Stream.State)
		})
	}
}

func TestTheReportNamesTheRuntime(t *testing.T) {
	eachClient(t, fake.CRIO, func(t *testing.T, runtime *fake.Runtime, start func(adapter.Options) pleg.Report) {
		want, err := runtime.Version(t.Context())
		require.NoError(t, err)
		for _, mode := range rig.Modes() {
			report := start(adapter.Options{Mode: mode})
			assert.Equal(t, "cri-o", report.RuntimeName)
			assert.Equal(t, want.GetRuntimeVersion(), report.RuntimeVersion)
		}
	})
}

func TestBothModesWatchProcessesByDefault(t *testing.T) {
	for pairs, want := range map[string]bool{
		"MODE=relist":                      true,
		"MODE=relist PROCESS_WATCHER=off":  false,
		"MODE=evented":                     true,
		"MODE=evented PROCESS_WATCHER=off": false,
	} {
		opts, err := optionsFrom(t, pairs)
		require.NoError(t, err)
		synctest.Test(t, func(t *testing.T) {
			n := newNode(t)
			ours := rig.Start(t, n.Runtime, n.converter, opts)
			assert.Equal(t, want, ours.Generator().Health().Processes.Enabled, pairs)
		})
	}
}

// willingWatcher takes any process that has a PID.
type willingWatcher struct{}

func (willingWatcher) Watch(_ context.Context, _ string, process pleg.Process, _ func(pleg.ProcessExit)) error {
	if process.PID == 0 {
		return &pleg.UnwatchedError{Reason: pleg.UnwatchedNoPID}
	}
	return nil
}

func TestAWatcherGetsTheProcesses(t *testing.T) {
	eachClient(t, fake.Containerd, func(t *testing.T, runtime *fake.Runtime, start func(adapter.Options) pleg.Report) {
		runtime.AddPod(fake.PodSpec{}).RunContainer(fake.ContainerSpec{}).SetProcess(pleg.Process{PID: 7})
		report := start(adapter.Options{Mode: adapter.ModeEvented, PLEG: pleg.Options{ProcessWatcher: willingWatcher{}}})
		assert.Equal(t, 1, report.Processes.Watched)
	})
}
