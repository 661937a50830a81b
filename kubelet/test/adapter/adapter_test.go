package adapter_test

import (
	"context"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/testing/protocmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/kubernetes/pkg/apis/scheduling"
	kubepleg "k8s.io/kubernetes/pkg/kubelet/pleg"
	kubepod "k8s.io/kubernetes/pkg/kubelet/pod"
	"k8s.io/utils/ptr"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/kubelet/adapter"
	"github.com/plegkit/plegkit/kubelet/test/rig"
	"github.com/plegkit/plegkit/kubelet/test/stock"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/fakenode"
	"github.com/plegkit/plegkit/updateguard"
)

// node is a fake runtime with one pod, and the kubelet's runtime manager.
type node struct {
	*fake.Runtime
	converter adapter.Converter
	pod       *fake.Pod
	app       *fake.Container
	uid       types.UID
}

func newNode(t *testing.T) node {
	t.Helper()
	n := node{Runtime: fake.New(fake.Options{})}
	n.converter = rig.Stock(t, n.Runtime, t.TempDir())
	n.pod = n.AddPod(fake.PodSpec{})
	n.app, n.uid = n.pod.RunContainer(fake.ContainerSpec{}), types.UID(n.pod.UID())
	return n
}

func (n node) start(t *testing.T, mode adapter.Mode) *adapter.Adapter {
	t.Helper()
	return rig.Start(t, n.Runtime, n.converter, adapter.Options{Mode: mode, Pods: everyPodHas{}})
}

// everyPodHas is a pod manager whose pods all have one spec.
type everyPodHas v1.PodSpec

func (s everyPodHas) GetPodByUID(types.UID) (*v1.Pod, bool) {
	return &v1.Pod{Spec: v1.PodSpec(s)}, true
}

func TestModeFromEnv(t *testing.T) {
	for value, want := range map[string]adapter.Mode{
		"": adapter.ModeRelist, "relist": adapter.ModeRelist, "evented": adapter.ModeEvented, "off": adapter.ModeOff,
	} {
		t.Setenv("PLEGKIT_MODE", value)
		opts, err := adapter.OptionsFromEnv()
		require.NoError(t, err)
		assert.Equal(t, want, opts.Mode)
	}
	t.Setenv("PLEGKIT_MODE", "Evented")
	_, err := adapter.OptionsFromEnv()
	require.EqualError(t, err, `PLEGKIT_MODE is "Evented": want "relist", "evented" or "off"`)
}

func TestBadArguments(t *testing.T) {
	n := newNode(t)
	hook := func(context.Context, pleg.PodRef, *runtimeapi.ContainerStatus) (any, error) { return 0, nil }
	for option, opts := range map[string]adapter.Options{
		"Mode":       {Mode: adapter.ModeOff},
		"StatusHook": {PLEG: pleg.Options{StatusHook: hook}},
		"Period":     {PLEG: pleg.Options{Period: -time.Second}},
		"Budget":     {UpdateGuard: updateguard.Options{Budget: 2}},
	} {
		_, err := adapter.New(n.Runtime, n.converter, opts)
		var optionErr *pleg.OptionError
		require.ErrorAs(t, err, &optionErr)
		assert.Equal(t, option, optionErr.Option)
	}
	_, err := adapter.New(nil, n.converter, adapter.Options{})
	require.ErrorContains(t, err, "runtime is nil")
	_, err = adapter.New(n.Runtime, nil, adapter.Options{})
	require.ErrorContains(t, err, "converter is nil")
	_, err = adapter.Dial("ftp://runtime", n.converter, adapter.Options{})
	require.ErrorContains(t, err, "ftp://runtime")
}

// The kubelet takes any positive runtimeRequestTimeout, and the patch passes it on.
func TestAnyRuntimeRequestTimeoutWorks(t *testing.T) {
	n := newNode(t)
	for _, timeout := range []time.Duration{time.Second, 15 * time.Minute} {
		_, err := adapter.New(n.Runtime, n.converter, adapter.Options{PLEG: pleg.Options{CallTimeout: timeout}})
		require.NoError(t, err, timeout)
	}
}

func TestModeChoosesThePLEG(t *testing.T) {
	rig.EachMode(t, func(t *testing.T, mode adapter.Mode) {
		n := newNode(t)
		n.start(t, mode)
		assert.Equal(t, mode == adapter.ModeEvented, n.Calls(pleg.CallGetContainerEvents).InFlight == 1)
	})
}

func TestStartTwiceAndStop(t *testing.T) {
	rig.EachMode(t, func(t *testing.T, mode adapter.Mode) {
		n := newNode(t)
		ours, err := adapter.New(n.Runtime, n.converter, adapter.Options{Mode: mode})
		require.NoError(t, err)
		_, err = ours.Healthy()
		require.ErrorContains(t, err, "pleg has yet to be successful")

		ctx, stop := context.WithCancel(fakenode.Quiet(t))
		ours.Start(ctx)
		ours.Start(ctx)
		assert.Len(t, rig.Record(t, ours).Take(), 2, "the sandbox and the container, once each")
		healthy, err := ours.Healthy()
		require.NoError(t, err)
		assert.True(t, healthy)

		stop()
		synctest.Wait()
		_, err = ours.GetNewerThan(n.uid, time.Now())
		require.ErrorIs(t, err, pleg.ErrStopped)
		select {
		case event := <-ours.Watch():
			t.Fatalf("the sync loop would get %v", event)
		default:
		}
	})
}

func TestRequestRelistDoesNotWaitForThePeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t)
		ours := n.start(t, adapter.ModeRelist)
		events := rig.Record(t, ours)
		events.Take()

		n.app.Exit(0)
		ours.RequestRelist(logr.Discard(), n.uid)
		time.Sleep(500 * time.Millisecond)

		assert.Equal(t, []kubepleg.PodLifecycleEvent{{ID: n.uid, Type: kubepleg.ContainerDied, Data: n.app.ID()}}, events.Take())
	})
}

func TestAWorkerIsWokenOnceForTheStartsOfOneStatus(t *testing.T) {
	rig.EachMode(t, func(t *testing.T, mode adapter.Mode) {
		n := newNode(t)
		ours := n.start(t, mode)
		events := rig.Record(t, ours)
		events.Take()
		const uid = "new"
		syncPod := func(act func()) (told []kubepleg.PodLifeCycleEventType) {
			end := ours.Syncing(uid)
			act()
			time.Sleep(2 * time.Second)
			end()
			time.Sleep(2 * time.Second)
			for _, event := range events.Take() {
				told = append(told, event.Type)
			}
			return told
		}
		var (
			pod           *fake.Pod
			first, second *fake.Container
		)

		assert.Equal(t, []kubepleg.PodLifeCycleEventType{kubepleg.ContainerStarted}, syncPod(func() {
			pod = n.AddPod(fake.PodSpec{UID: uid})
			first = pod.RunContainer(fake.ContainerSpec{})
		}))
		assert.Equal(t, []kubepleg.PodLifeCycleEventType{kubepleg.ContainerStarted}, syncPod(func() {
			second = pod.RunContainer(fake.ContainerSpec{})
		}), "a later status wakes the worker again")
		assert.Equal(t, []kubepleg.PodLifeCycleEventType{kubepleg.ContainerDied, kubepleg.ContainerDied}, syncPod(func() {
			first.Exit(0)
			second.Exit(0)
		}), "the kubelet cleans up after each death")
	})
}

func TestAResizeThatKeepsFailingSyncsOnceAPeriod(t *testing.T) {
	rig.EachMode(t, func(t *testing.T, mode adapter.Mode) {
		n := newNode(t)
		ours := n.start(t, mode)
		ours.RequestReinspect(n.uid)
		syncs := 0
		for end := time.After(time.Minute); ; {
			select {
			case event := <-ours.Watch():
				if event.Type == kubepleg.PodSync {
					syncs++
					ours.RequestReinspect(n.uid)
				}
			case <-end:
				assert.InDelta(t, 60, syncs, 1)
				return
			}
		}
	})
}

func TestCriticalPodsAreInspectedFirst(t *testing.T) {
	rig.EachMode(t, func(t *testing.T, mode adapter.Mode) {
		n := newNode(t)
		pods := n.AddPods(40, 1)
		bySpec, byOption := pods[17].UID(), pods[23].UID()
		manager := kubepod.NewBasicPodManager()
		for _, pod := range pods {
			spec := &v1.Pod{ObjectMeta: metav1.ObjectMeta{UID: types.UID(pod.UID()), Name: pod.Ref().Name}}
			spec.Spec.Priority = ptr.To(scheduling.SystemCriticalPriority - 1)
			if pod.UID() == bySpec {
				*spec.Spec.Priority++
			}
			manager.AddPod(spec)
		}
		n.Inject(fake.Match{Calls: []pleg.Call{pleg.CallContainerStatus}}, fake.Fault{Delay: 10 * time.Millisecond})

		ours := rig.Start(t, n.Runtime, n.converter, adapter.Options{Mode: mode, Pods: manager, PLEG: pleg.Options{
			Window:   1,
			Critical: func(pod *pleg.PodStatus) bool { return pod.UID == byOption },
		}})

		// One ordinary pod may have begun before the option answered, and its lane has turns too.
		var order []string
		for len(order) < 3 {
			if uid := string((<-ours.Watch()).ID); !slices.Contains(order, uid) {
				order = append(order, uid)
			}
		}
		assert.Subset(t, order, []string{bySpec, byOption})
	})
}

// This is the one comparison with both real clients on a real socket.
func TestDialGivesWhatTheKubeletsCacheHolds(t *testing.T) {
	runtime := fake.New(fake.Options{})
	pod := runtime.AddPod(fake.PodSpec{DualStack: true})
	pod.RunContainer(fake.ContainerSpec{}).Restart()
	server, err := runtime.Listen(filepath.Join(t.TempDir(), "s"))
	require.NoError(t, err)
	defer server.Close()
	ctx, uid := fakenode.Quiet(t), types.UID(pod.UID())
	kubelet, err := stock.Dial(ctx, server.Endpoint(), stock.Options{Dir: t.TempDir()})
	require.NoError(t, err)
	defer func() { require.NoError(t, kubelet.Close()) }()
	kubelet.PLEG.Relist(ctx)
	want, err := kubelet.Cache.Get(uid)
	require.NoError(t, err)

	ours, err := adapter.Dial(server.Endpoint(), kubelet, adapter.Options{})
	require.NoError(t, err)
	ours.Start(ctx)
	got, err := ours.GetNewerThan(uid, time.Time{})
	require.NoError(t, err)

	require.Len(t, want.ContainerStatuses, 2)
	want.TimeStamp = got.TimeStamp
	assert.Empty(t, cmp.Diff(want, got, protocmp.Transform()))
}
