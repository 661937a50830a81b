package adapter_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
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

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/kubelet/adapter"
	"github.com/plegkit/plegkit/kubelet/internal/rig"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/updateguard"
)

const requestTimeout = 2 * time.Minute

// wedgedService is the kubelet's CRI client on a runtime where every update hangs.
type wedgedService struct {
	internalapi.RuntimeService
	runtime *fake.Runtime
}

func (s wedgedService) ListContainers(ctx context.Context, filter *runtimeapi.ContainerFilter) ([]*runtimeapi.Container, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return s.runtime.ListContainers(ctx, filter)
}

func (s wedgedService) UpdateContainerResources(ctx context.Context, id string, _ *runtimeapi.ContainerResources) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	defer s.runtime.Container(id).HoldLock()()
	<-ctx.Done()
	return ctx.Err()
}

// kubelet is an adapter wired as the patch wires it.
type kubelet struct {
	node
	ours     *adapter.Adapter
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
		k.service = k.ours.WrapRuntimeService(wedgedService{runtime: k.Runtime})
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

func (k kubelet) list(t *testing.T) error {
	_, err := k.service.ListContainers(t.Context(), &runtimeapi.ContainerFilter{})
	return err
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
		require.ErrorIs(t, k.service.UpdateContainerResources(rig.Context(t), k.app.ID(), nil), updateguard.ErrCut)
		require.NoError(t, k.list(t))
		assert.Equal(t, 3*time.Second, time.Since(start))

		time.Sleep(7 * time.Second)
		k.requireEvents(t, "Warning PLEGUpdateCut", "UpdateContainerResources")
		require.NoError(t, testutil.GatherAndCompare(k.registry, strings.NewReader(`
# HELP plegkit_update_cuts_total Container updates that the update guard cut because they blocked the lists.
# TYPE plegkit_update_cuts_total counter
plegkit_update_cuts_total 1
`), "plegkit_update_cuts_total", "kubelet_pleg_last_seen_seconds"))
		page := httptest.NewRecorder()
		k.ours.DebugHandler().ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/debug/pleg", nil))
		assert.Contains(t, page.Body.String(), `"UpdateCut"`)
	})
}

// After each attempt at a resize the kubelet asks for a reinspection, whose PodSync
// starts the next attempt.
func TestAPodWhoseResizeIsRefusedDoesNotSpin(t *testing.T) {
	inKubelet(t, adapter.Options{}, func(t *testing.T, k kubelet) {
		other := k.AddPod(fake.PodSpec{})
		other.RunContainer(fake.ContainerSpec{})
		events := rig.Record(t, k.ours)
		require.ErrorIs(t, k.service.UpdateContainerResources(rig.Context(t), k.app.ID(), nil), updateguard.ErrCut)
		time.Sleep(11 * time.Second)
		events.Take()

		syncs := map[types.UID]int{}
		k.ours.RequestReinspect(k.uid)
		k.ours.RequestReinspect(types.UID(other.UID()))
		for range 400 {
			time.Sleep(100 * time.Millisecond)
			for _, event := range events.Take() {
				syncs[event.ID]++
				k.ours.RequestReinspect(event.ID)
			}
		}
		assert.InDelta(t, 4, syncs[k.uid], 1, "in 40 s")
		assert.InDelta(t, 40, syncs[types.UID(other.UID())], 2)
	})
}

// By then the kubelet's lists are refused, which must not look like an answer.
func TestALongAllowanceIsStillEnforced(t *testing.T) {
	inKubelet(t, adapter.Options{UpdateGuard: updateguard.Options{Allowance: time.Minute}}, func(t *testing.T, k kubelet) {
		start := time.Now()
		require.ErrorIs(t, k.service.UpdateContainerResources(rig.Context(t), k.app.ID(), nil), updateguard.ErrCut)
		assert.Equal(t, time.Minute, time.Since(start))
	})
}

func TestTheGuardCanBeSwitchedOffAlone(t *testing.T) {
	inKubelet(t, adapter.Options{DisableUpdateGuard: true}, func(t *testing.T, k kubelet) {
		start := time.Now()
		require.ErrorIs(t, k.service.UpdateContainerResources(rig.Context(t), k.app.ID(), nil), context.DeadlineExceeded)
		assert.Equal(t, requestTimeout, time.Since(start))
		k.requireEvents(t, "Warning PLEGListBlocked")
	})
}

func TestAnotherClientsStallFailsTheKubeletsLists(t *testing.T) {
	inKubelet(t, adapter.Options{}, func(t *testing.T, k kubelet) {
		release, start := k.app.HoldLock(), time.Now()
		want := fmt.Sprintf("blocked by container %q (%s) of pod default/pod-1", k.app.Name(), k.app.ID())

		time.Sleep(2 * time.Second) // Housekeeping lists this often.
		require.ErrorContains(t, k.list(t), want, "a list that was out")
		require.Less(t, time.Since(start), 9*time.Second)
		time.Sleep(time.Until(start.Add(10 * time.Second)))
		k.requireEvents(t, "Warning PLEGListBlocked", "ListContainers")

		for time.Since(start) < 3*time.Minute {
			before := time.Now()
			err := k.list(t)
			require.ErrorContains(t, err, want)
			require.Equal(t, codes.Unavailable, status.Code(err))
			require.Zero(t, time.Since(before))
			time.Sleep(2 * time.Second)
		}
		time.Sleep(time.Second)
		_, err := k.ours.Healthy()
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
	t.Run("the container manager's ignores errors", func(t *testing.T) {
		inKubelet(t, adapter.Options{}, func(t *testing.T, k kubelet) {
			time.AfterFunc(time.Minute, k.app.HoldLock())
			require.Error(t, k.list(t))
			_, err := k.service.ListContainers(t.Context(), nil)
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
