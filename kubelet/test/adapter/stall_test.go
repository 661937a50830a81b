package adapter_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	internalapi "k8s.io/cri-api/pkg/apis"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	remote "k8s.io/cri-client/pkg"
	"k8s.io/klog/v2"
	statsapi "k8s.io/kubelet/pkg/apis/stats/v1alpha1"
	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"
	serverstats "k8s.io/kubernetes/pkg/kubelet/server/stats"
	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/internal/times"
	"github.com/plegkit/plegkit/kubelet/adapter"
	"github.com/plegkit/plegkit/kubelet/test/rig"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/fakenode"
	"github.com/plegkit/plegkit/updateguard"
)

const requestTimeout = 2 * time.Minute

// slowService is the kubelet's CRI client on a containerd whose runc takes a time for
// each update, and outlives a call that is cancelled.
type slowService struct {
	internalapi.RuntimeService
	runtime *fake.Runtime
	// runcTakes and runcEndsAt are in nanoseconds.
	runcTakes  atomic.Int64
	runcEndsAt atomic.Int64
	// disconnected is set while this client has not dialled the runtime again.
	disconnected atomic.Bool
}

func (s *slowService) Version(ctx context.Context, _ string) (*runtimeapi.VersionResponse, error) {
	if s.disconnected.Load() {
		return nil, status.Error(codes.Unavailable, "connection refused")
	}
	return s.runtime.Version(ctx)
}

func (s *slowService) ListContainers(ctx context.Context, filter *runtimeapi.ContainerFilter) ([]*runtimeapi.Container, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return s.runtime.ListContainers(ctx, filter)
}

func (s *slowService) ContainerStatus(ctx context.Context, id string, _ bool) (*runtimeapi.ContainerStatusResponse, error) {
	status, err := s.runtime.ContainerStatus(ctx, id)
	return &runtimeapi.ContainerStatusResponse{Status: status}, err
}

func (s *slowService) UpdateContainerResources(ctx context.Context, id string, _ *runtimeapi.ContainerResources) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	defer s.runtime.Container(id).HoldLock()()
	takes := time.Duration(s.runcTakes.Load())
	s.runcEndsAt.Store(time.Now().Add(min(takes, requestTimeout)).UnixNano())
	if !times.Sleep(ctx, clock.RealClock{}, takes) {
		return ctx.Err()
	}
	return nil
}

// reachShim waits for the container's lock, and gives up on a busy shim after 2 s.
func (s *slowService) reachShim(ctx context.Context, id string) error {
	if _, err := s.runtime.ContainerStatus(ctx, id); err != nil {
		return err
	}
	busyFor := time.Until(time.Unix(0, s.runcEndsAt.Load()))
	time.Sleep(min(busyFor, 2*time.Second))
	if busyFor > 2*time.Second {
		return status.Error(codes.DeadlineExceeded, "failed to load task")
	}
	return nil
}

func (s *slowService) ExecSync(ctx context.Context, id string, _ []string, _ time.Duration) (stdout, stderr []byte, err error) {
	if s.reachShim(ctx, id) != nil {
		return nil, nil, remote.ErrCommandTimedOut
	}
	return []byte("ok"), nil, nil
}

// Attach waits for the lock, which on a patched containerd the fake does not model.
func (s *slowService) Attach(context.Context, *runtimeapi.AttachRequest) (*runtimeapi.AttachResponse, error) {
	time.Sleep(time.Until(time.Unix(0, s.runcEndsAt.Load())))
	return &runtimeapi.AttachResponse{}, nil
}

func (s *slowService) StopContainer(ctx context.Context, id string, _ int64) error {
	return s.reachShim(ctx, id)
}

// listing stands for the runtime cache, which lists under the context that it is given.
type listing struct{ service internalapi.RuntimeService }

func (l listing) ForceUpdateIfOlder(ctx context.Context, _ time.Time) error {
	_, err := l.service.ListContainers(ctx, &runtimeapi.ContainerFilter{})
	return err
}

func (l listing) GetPods(ctx context.Context) ([]*kubecontainer.Pod, error) {
	return nil, l.ForceUpdateIfOlder(ctx, time.Time{})
}

// listingStats stands for the statistics, which do the same.
type listingStats struct {
	serverstats.Provider
	cache listing
}

func (l listingStats) ListPodStats(ctx context.Context) ([]statsapi.PodStats, error) {
	return nil, l.cache.ForceUpdateIfOlder(ctx, time.Time{})
}

// kubelet is an adapter wired as the patch wires it.
type kubelet struct {
	node
	ours     *adapter.Adapter
	slow     *slowService
	service  internalapi.RuntimeService
	events   chan string
	registry *prometheus.Registry
}

// inKubelet runs a test once the evented PLEG has stretched its period.
func inKubelet(t *testing.T, opts adapter.Options, test func(t *testing.T, k kubelet)) {
	rig.EachMode(t, func(t *testing.T, mode adapter.Mode) {
		recorder := record.NewFakeRecorder(100)
		recorder.IncludeObject = true
		k := kubelet{node: newNode(t), events: recorder.Events, registry: prometheus.NewPedanticRegistry()}
		opts := opts
		opts.Mode, opts.Recorder, opts.Registerer = mode, recorder, k.registry
		opts.Node = func() *v1.ObjectReference { return &v1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: "n"} }
		k.ours = rig.Start(t, k.Runtime, adapter.LateConverter(func() adapter.Converter { return k.converter }), opts)
		k.slow = &slowService{runtime: k.Runtime}
		k.slow.runcTakes.Store(int64(time.Hour))
		k.service = k.ours.WrapRuntimeService(k.slow)
		// The guard's wait for runc outlasts its caller.
		t.Cleanup(func() { time.Sleep(time.Hour) })
		for range 30 {
			time.Sleep(5 * time.Second)
			k.pod.RunContainer(fake.ContainerSpec{}).Exit(0)
		}
		// The stall begins right after a list, so the next is a whole period away.
		lists := k.Count(fake.Match{Calls: []pleg.Call{pleg.CallListContainers}})
		for lists().Total == 0 {
			time.Sleep(10 * time.Millisecond)
		}
		if mode == adapter.ModeEvented {
			require.Equal(t, 10*time.Second, k.ours.Generator().Health().Lists.Period)
		}
		test(t, k)
	})
}

// list is housekeeping's.
func (k kubelet) list(t *testing.T) error {
	return adapter.ForHousekeeping(listing{service: k.service}).ForceUpdateIfOlder(t.Context(), time.Now())
}

// resize begins an update, and returns the channel of its result.
func (k kubelet) resize(t *testing.T) <-chan error {
	result := make(chan error, 1)
	go func() { result <- k.service.UpdateContainerResources(fakenode.Quiet(t), k.app.ID(), nil) }()
	synctest.Wait()
	return result
}

// requireEvents wants an event that names the container on the pod, and on the node.
func (k kubelet) requireEvents(t *testing.T, parts ...string) {
	t.Helper()
	synctest.Wait()
	var kinds []string
	for len(k.events) > 0 {
		event, matches := <-k.events, true
		for _, part := range append(parts, "container "+k.app.Name()+", id "+k.app.ID()) {
			matches = matches && strings.Contains(event, part)
		}
		if _, object, _ := strings.Cut(event, "involvedObject"); matches {
			kinds = append(kinds, object)
		}
	}
	require.ElementsMatch(t, []string{"{kind=Pod,apiVersion=v1}", "{kind=Node,apiVersion=v1}"}, kinds)
}

func TestTheKubeletsOwnStallIsCutAndShown(t *testing.T) {
	inKubelet(t, adapter.Options{}, func(t *testing.T, k kubelet) {
		start := time.Now()
		resized := k.resize(t)
		_, err := k.service.ListContainers(t.Context(), nil)
		require.NoError(t, err)
		assert.Equal(t, 10*time.Second, time.Since(start))

		time.Sleep(2 * time.Second)
		k.requireEvents(t, "Warning PLEGUpdateCut", "UpdateContainerResources")
		require.NoError(t, testutil.GatherAndCompare(k.registry, strings.NewReader(`
# HELP plegkit_update_cuts_total Container updates that the update guard cut because they blocked the lists.
# TYPE plegkit_update_cuts_total counter
plegkit_update_cuts_total 1
`), "plegkit_update_cuts_total", "kubelet_pleg_last_seen_seconds"))
		page := httptest.NewRecorder()
		k.ours.DebugHandler().ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/debug/pleg", nil))
		assert.Contains(t, page.Body.String(), `"UpdateCut"`)

		require.ErrorIs(t, <-resized, updateguard.ErrCut)
		assert.Equal(t, requestTimeout, time.Since(start))
	})
}

func TestASlowResizeFailsNeitherItsCallerNorAProbe(t *testing.T) {
	inKubelet(t, adapter.Options{}, func(t *testing.T, k kubelet) {
		k.slow.runcTakes.Store(int64(90 * time.Second))
		start := time.Now()
		resized := k.resize(t)

		stdout, _, err := k.service.ExecSync(fakenode.Quiet(t), k.app.ID(), []string{"true"}, time.Second)
		require.NoError(t, err)
		assert.Equal(t, "ok", string(stdout))
		assert.InDelta(t, 90, time.Since(start).Seconds(), 0.5)
		require.NoError(t, <-resized)
	})
}

func TestAPodThatIsDeletedDuringItsResizeStopsWhenRuncEnds(t *testing.T) {
	inKubelet(t, adapter.Options{Terminating: func(types.UID) bool { return true }}, func(t *testing.T, k kubelet) {
		k.slow.runcTakes.Store(int64(50 * time.Second))
		start := time.Now()
		// The CPU manager's update does not occupy the pod's worker.
		resized := k.resize(t)
		time.Sleep(15 * time.Second)

		_, err := k.ours.GetForWorker(fakenode.Quiet(t), k.uid, start, true)
		require.NoError(t, err)
		assert.InDelta(t, 50, time.Since(start).Seconds(), 0.5, "its hook must not begin sooner")
		require.NoError(t, k.service.StopContainer(fakenode.Quiet(t), k.app.ID(), 30))
		require.ErrorIs(t, <-resized, updateguard.ErrCut)
		assert.InDelta(t, 50, time.Since(start).Seconds(), 0.5)
	})
}

func TestTheGuardCanBeSwitchedOffAlone(t *testing.T) {
	inKubelet(t, adapter.Options{DisableUpdateGuard: true}, func(t *testing.T, k kubelet) {
		start := time.Now()
		require.ErrorIs(t, k.service.UpdateContainerResources(fakenode.Quiet(t), k.app.ID(), nil), context.DeadlineExceeded)
		assert.Equal(t, requestTimeout, time.Since(start))
		k.requireEvents(t, "Warning PLEGListBlocked")
	})
}

func TestAnotherClientsStallFailsHousekeepingAndScrapes(t *testing.T) {
	inKubelet(t, adapter.Options{}, func(t *testing.T, k kubelet) {
		release, start := k.app.HoldLock(), time.Now()
		want := fmt.Sprintf("blocked by container %q (%s) of pod default/pod-1", k.app.Name(), k.app.ID())

		time.Sleep(2 * time.Second) // Housekeeping lists this often.
		require.ErrorContains(t, k.list(t), want, "a list that was out")
		require.Less(t, time.Since(start), 9*time.Second)
		time.Sleep(time.Until(start.Add(10 * time.Second)))
		k.requireEvents(t, "Warning PLEGListBlocked", "ListContainers")

		_, err := adapter.ForScrapes(listingStats{cache: listing{service: k.service}}).ListPodStats(t.Context())
		require.ErrorContains(t, err, want)
		for time.Since(start) < 3*time.Minute {
			before := time.Now()
			err := k.list(t)
			require.ErrorContains(t, err, want)
			require.Equal(t, codes.Unavailable, status.Code(err))
			require.Zero(t, time.Since(before))
			time.Sleep(2 * time.Second)
		}
		time.Sleep(time.Second)
		_, err = k.ours.Healthy()
		require.ErrorContains(t, err, k.app.ID(), "nothing can start, so the node is not ready")

		release()
		synctest.Wait()
		require.NoError(t, k.list(t))
		time.Sleep(10 * time.Second)
		k.requireEvents(t, "Normal PLEGRecovered")
	})
}

func TestListsWaitWhenFailingThemWouldDoHarm(t *testing.T) {
	t.Run("no culprit is known", func(t *testing.T) {
		inKubelet(t, adapter.Options{}, func(t *testing.T, k kubelet) {
			k.Inject(fake.Match{Calls: []pleg.Call{pleg.CallListContainers}}, fake.Fault{Delay: time.Minute})
			require.NoError(t, k.list(t))
		})
	})
	t.Run("a hook, garbage collection or eviction asks", func(t *testing.T) {
		inKubelet(t, adapter.Options{}, func(t *testing.T, k kubelet) {
			time.AfterFunc(time.Minute, k.app.HoldLock())
			require.Error(t, k.list(t))
			_, err := k.service.ListContainers(t.Context(), &runtimeapi.ContainerFilter{})
			require.NoError(t, err)
		})
	})
}

func TestAHeldStatusIsOnThePodWithinTenSeconds(t *testing.T) {
	inKubelet(t, adapter.Options{}, func(t *testing.T, k kubelet) {
		k.app.Hang()
		k.app.Exit(1)
		time.Sleep(10 * time.Second)
		k.requireEvents(t, "Warning PLEGStatusStuck", "ContainerStatus")
		require.NoError(t, k.list(t))
	})
}

// A sync that failed would cost its pod a back-off.
func TestNoSyncBeginsUntilTheKubeletsOwnClientIsBack(t *testing.T) {
	for name, stallsFirst := range map[string]bool{"an outage": false, "a restart that ends a stall": true} {
		t.Run(name, func(t *testing.T) {
			inKubelet(t, adapter.Options{}, func(t *testing.T, k kubelet) {
				lastSync := time.Now().Add(-time.Minute)
				release := func() {}
				if stallsFirst {
					release = k.app.HoldLock()
					time.Sleep(20 * time.Second)
				}
				up := k.Down()
				release()
				k.slow.disconnected.Store(true)
				k.ours.RequestRelist(klog.Background(), k.uid)
				time.Sleep(time.Second)
				start := time.Now()
				time.AfterFunc(5*time.Second, up)
				time.AfterFunc(8*time.Second, func() { k.slow.disconnected.Store(false) })

				_, err := k.ours.GetForWorker(fakenode.Quiet(t), k.uid, lastSync, false)
				require.NoError(t, err)
				assert.InDelta(t, 8, time.Since(start).Seconds(), 0.3)
			})
		})
	}
}

func TestAHookWaitsForALockThatThePatchedContainerdHides(t *testing.T) {
	for version, want := range map[string]time.Duration{"2.4.2+plegkit": time.Minute, "2.4.2": 0} {
		inKubelet(t, adapter.Options{}, func(t *testing.T, k kubelet) {
			k.RestartAs(fake.Options{Version: version})
			time.Sleep(10 * time.Second)
			start := time.Now()
			k.slow.runcEndsAt.Store(start.Add(time.Minute).UnixNano())

			_, err := k.ours.GetForWorker(fakenode.Quiet(t), k.uid, time.Time{}, true)
			require.NoError(t, err)
			assert.Equal(t, want, time.Since(start))
		})
	}
}
