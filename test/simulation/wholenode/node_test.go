package wholenode

import (
	"context"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/cri"
	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/informer"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/fakenode"
	"github.com/plegkit/plegkit/updateguard"
)

// node is one seed's run. Only the test's goroutine draws from random.
type node struct {
	*fake.Runtime
	t       *testing.T
	random  *rand.Rand
	profile fake.Profile
	mode    fakenode.Mode

	guarded  runtimeapi.RuntimeServiceClient
	gen      pleg.Generator
	informer *informer.Informer
	running  []*fake.Container
	exited   []*fake.Container
	// resized counts those at the front of running, which never exit.
	resized int
	// outages counts the faults that may end a stream.
	outages int
	// busy waits for the faults and the resizes.
	busy sync.WaitGroup

	mu sync.Mutex
	// These are by container id.
	watches map[string]func(pleg.ProcessExit)
	events  map[string][]pleg.EventType
	exits   map[string]int
}

func pick[T any](random *rand.Rand, items ...T) T { return items[random.IntN(len(items))] }

func startNode(t *testing.T, seed uint64) *node {
	random := rand.New(rand.NewPCG(seed, 0))
	n := &node{
		t:       t,
		random:  random,
		profile: pick(random, fake.Containerd, fake.Containerd, fake.Containerd, fake.Containerd17, fake.CRIO, fake.CRIO127, fake.CRIDockerd),
		mode:    pick(random, fakenode.Evented, fakenode.Evented, fakenode.Relist),
		watches: map[string]func(pleg.ProcessExit){},
		events:  map[string][]pleg.EventType{},
		exits:   map[string]int{},
	}
	n.Runtime = fake.New(fake.Options{Profile: n.profile})
	t.Logf("%s on %s", n.mode, n.profile)

	guard, err := updateguard.New(updateguard.Options{})
	require.NoError(t, err)
	conn, err := grpc.NewClient(fakenode.Target, fakenode.Serve(t, n.Runtime),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithUnaryInterceptor(guard.Intercept),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: time.Second, Multiplier: 1, MaxDelay: time.Second}}))
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, conn.Close())
		// A repair that waits for its turn ends when it finds the connection closed.
		time.Sleep(time.Hour)
	})
	n.guarded = runtimeapi.NewRuntimeServiceClient(conn)
	client, err := cri.New(conn, cri.Options{})
	require.NoError(t, err)

	n.gen = guard.Wrap(n.mode.Generator(t, client, pleg.Options{ProcessWatcher: n, DisableEvidence: true}))
	n.gen.Observe(t.Context(), pleg.Observer{EventPublished: n.noteEvent})
	n.informer, err = informer.New(n.gen, informer.Options{Processes: client, Handler: informer.Handler{OnExit: n.noteExit}})
	require.NoError(t, err)
	for range 3 + random.IntN(10) {
		n.start()
	}
	fakenode.Run(t, fakenode.Quiet(t), n.gen.Run, n.informer.Run)
	return n
}

// Watch makes the node its own kernel.
func (n *node) Watch(_ context.Context, containerID string, _ pleg.Process, exited func(pleg.ProcessExit)) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.watches[containerID] = exited
	return nil
}

func (n *node) noteEvent(event pleg.Event, _ time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.events[event.Container.ID] = append(n.events[event.Container.ID], event.Type)
}

func (n *node) noteExit(container *informer.Container, _ bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.exits[container.ID]++
}

func (n *node) start() *fake.Container {
	app := n.AddPod(fake.PodSpec{}).CreateContainer(fake.ContainerSpec{})
	app.SetProcess(pleg.Process{PID: 100 + len(n.running) + len(n.exited)})
	app.Start()
	n.running = append(n.running, app)
	return app
}

func (n *node) exitNewest() *fake.Container {
	app := n.running[len(n.running)-1]
	n.running = n.running[:len(n.running)-1]
	n.exited = append(n.exited, app)
	app.Exit(1)
	n.mu.Lock()
	defer n.mu.Unlock()
	if exited := n.watches[app.ID()]; exited != nil {
		go exited(pleg.ProcessExit{Code: 1, CodeKnown: true})
	}
	return app
}
