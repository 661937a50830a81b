package containerd

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/cri"
	"github.com/plegkit/plegkit/evented"
	"github.com/plegkit/plegkit/informer"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/realnode"
)

// informed is an informer on an evented generator, and the exits that it has told of.
type informed struct {
	*informer.Informer
	gen pleg.Generator

	mu    sync.Mutex
	exits map[string]informer.Exit
}

func inform(t *testing.T, node *realnode.Node, withProcesses bool) *informed {
	t.Helper()
	client, err := cri.Dial(node.Endpoint())
	require.NoError(t, err)
	i := &informed{exits: map[string]informer.Exit{}}
	i.gen, err = evented.New(client, pleg.Options{})
	require.NoError(t, err)
	options := informer.Options{Handler: informer.Handler{OnExit: func(c *informer.Container, _ bool) {
		i.mu.Lock()
		defer i.mu.Unlock()
		assert.NotContains(t, i.exits, c.ID, "a second exit")
		i.exits[c.ID] = c.Exit
	}}}
	if withProcesses {
		options.Processes = client
	}
	i.Informer, err = informer.New(i.gen, options)
	require.NoError(t, err)

	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, i.gen.Run(t.Context())) })
	running.Go(func() { assert.NoError(t, i.Run(t.Context())) })
	t.Cleanup(func() {
		running.Wait()
		assert.NoError(t, client.Close())
	})
	require.NoError(t, i.WaitForCacheSync(patient(t)))
	require.Eventually(t, func() bool { return i.gen.Health().Stream.State == pleg.StreamConnected }, patience, tick)
	return i
}

func (i *informed) awaitExits(t *testing.T, count int) (exits map[string]informer.Exit) {
	t.Helper()
	assert.Eventually(t, func() bool {
		i.mu.Lock()
		defer i.mu.Unlock()
		return len(i.exits) >= count
	}, patience, tick)
	i.mu.Lock()
	defer i.mu.Unlock()
	return maps.Clone(i.exits)
}

func codesOf(exits map[string]informer.Exit) map[string]int32 {
	codes := map[string]int32{}
	for id, exit := range exits {
		codes[id] = exit.Code
	}
	return codes
}

// stops holds, by id, whether containerd's stop event carried the container's status.
type stops struct{ sync.Map }

func recordStops(t *testing.T, node *realnode.Node) *stops {
	stream, err := node.Runtime.GetContainerEvents(t.Context(), &runtimeapi.GetEventsRequest{})
	require.NoError(t, err)
	// CRI does not acknowledge a subscription, so cause events until one arrives.
	var subscribed atomic.Bool
	s := new(stops)
	go func() {
		for event, err := stream.Recv(); err == nil; event, err = stream.Recv() {
			subscribed.Store(true)
			if id := event.GetContainerId(); event.GetContainerEventType() == runtimeapi.ContainerEventType_CONTAINER_STOPPED_EVENT {
				s.Store(id, slices.ContainsFunc(event.GetContainersStatuses(), func(c *runtimeapi.ContainerStatus) bool { return c.GetId() == id }))
			}
		}
	}()
	for n := 0; !subscribed.Load(); n++ {
		require.Less(t, n, 20, "the stream is silent")
		_, err := node.RunPod(patient(t), realnode.PodSpec{Name: fmt.Sprint("noise-", n), HostNetwork: true})
		require.NoError(t, err)
	}
	return s
}

func (s *stops) announced(id string) bool {
	_, found := s.Load(id)
	return found
}

func TestInformerHasTheCodesOf200ContainersThatAreRemovedAtOnce(t *testing.T) {
	t.Parallel()
	node := realnode.ForTest(t, realnode.Options{})
	loops, i, stops := newCrashLoops(t, node, 4), inform(t, node, false), recordStops(t, node)
	want := loops.crash(1, 200, func(ctx context.Context, _, id string) error {
		if err := spinUntil(ctx, func() bool { return stops.announced(id) }); err != nil {
			return err
		}
		return node.RemoveContainer(ctx, id)
	})
	require.Len(t, want, 200)
	assert.Equal(t, want, codesOf(i.awaitExits(t, len(want))))
	assert.Eventually(t, func() bool { return len(i.List()) == 0 }, patience, tick)
}

// containerd shows an exit in the status before it gathers the event, so a removal can
// get in between. It takes longer to gather the event of a large pod.
func TestInformerNeverGuessesACodeThatARemovalKeptOutOfTheStream(t *testing.T) {
	t.Parallel()
	node := realnode.ForTest(t, realnode.Options{})
	loops, i, stops := newCrashLoops(t, node, 1), inform(t, node, false), recordStops(t, node)
	for n := range 60 {
		createContainer(t, node.Pods, loops.pods[0], fmt.Sprint("idle-", n))
	}
	want := loops.crash(1, 20, func(ctx context.Context, _, id string) error {
		if err := loops.awaitExit(ctx, id); err != nil {
			return err
		}
		return node.RemoveContainer(ctx, id)
	})

	got, uncarried := codesOf(i.awaitExits(t, len(want))), 0
	for id, code := range want {
		require.NoError(t, spinUntil(patient(t), func() bool { return stops.announced(id) }))
		if carried, _ := stops.Load(id); carried == true {
			assert.Equal(t, code, got[id])
		} else {
			uncarried++
			assert.Contains(t, []int32{code, -1}, got[id])
		}
	}
	t.Logf("measured: %d of %d stop events had no status", uncarried, len(want))
}

func TestInformerFindsARealContainerAndKnowsWhatContainerdDoesNot(t *testing.T) {
	t.Parallel()
	node := realnode.ForTest(t, realnode.Options{})
	app := runExitable(t, node, runPod(t, node.Pods, "web"), "app")
	i := inform(t, node, true)

	c, found := i.Get(app.ID[:13])
	require.True(t, found)
	assert.Equal(t, pleg.PodRef{UID: "uid-web", Namespace: "default", Name: "web"}, c.Pod)
	assert.Equal(t, realnode.Image, c.Image)
	assert.Len(t, c.IPs, 1)
	require.Eventually(t, func() bool { c, _ = i.Get(app.ID); return c.PID > 0 }, patience, tick)
	byPID, _ := i.ByPID(c.PID)
	assert.Equal(t, c, byPID)
	byCgroup, _ := i.ByCgroup(c.CgroupPath)
	assert.Equal(t, c, byCgroup)

	node.KillContainerd()
	require.NoError(t, app.Exit(patient(t), 2))
	require.NoError(t, node.StartContainerd(patient(t)))
	exit := i.awaitExits(t, 1)[app.ID]
	// containerd has the code only if the process outlasted its restart, and otherwise says 255.
	if code := (subject{Pods: node.Pods}).containerStatus(t, app.ID).GetExitCode(); code == 2 {
		assert.EqualValues(t, 2, exit.Code)
	} else {
		assert.Equal(t, informer.Exit{Code: -1, Reason: "Unknown", Source: informer.ExitSeenByStatus}, exit, "containerd says %d", code)
	}
}
