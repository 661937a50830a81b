package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
)

// fakeNode keeps every pod at one sandbox and two containers, so that a flat heap
// is the right answer. It makes about 20 changes a second.
type fakeNode struct {
	runtime *fake.Runtime
	server  *fake.Server
	dir     string
	kernel  fakeKernel

	mu      sync.Mutex
	pods    []*fake.Pod
	lastPID int
}

func startFakeNode(_ context.Context, pods int) (node, error) {
	dir, err := os.MkdirTemp("", "soak")
	if err != nil {
		return nil, err
	}
	n := &fakeNode{runtime: fake.New(fake.Options{}), dir: dir}
	n.pods = n.runtime.AddPods(pods, 2)
	for _, pod := range n.pods {
		n.givePIDs(pod)
	}
	n.server, err = n.runtime.Listen(filepath.Join(dir, "cri.sock"))
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return n, nil
}

func (n *fakeNode) endpoint() string      { return n.server.Endpoint() }
func (n *fakeNode) concurrentFaults() int { return 6 }

func (n *fakeNode) close() error {
	n.server.Close()
	return os.RemoveAll(n.dir)
}

func (n *fakeNode) change(ctx context.Context, random *rand.Rand) error {
	defer pauseUpTo(ctx, random, 100*time.Millisecond)
	n.mu.Lock()
	defer n.mu.Unlock()
	slot := random.IntN(len(n.pods))
	pod := n.pods[slot]
	container := pick(random, pod.Containers())
	switch random.IntN(10) {
	case 0, 1:
		pod.Remove()
		n.pods[slot] = n.runtime.AddPods(1, 2)[0]
	case 2, 3:
		container.Restart()
		container.Remove()
	case 4:
		pod.CreateContainer(fake.ContainerSpec{Name: container.Name()})
		container.Remove()
	case 5:
		container.Start()
	case 6:
		container.FailStart("no such file")
	case 7:
		pod.Stop()
	default:
		// The kernel misses the other ways of ending, as it does for a process that is not watched.
		code := random.Int32N(256)
		n.kernel.exit(container.ID(), code)
		container.Exit(code)
	}
	n.givePIDs(n.pods[slot])
	return nil
}

func (n *fakeNode) givePIDs(pod *fake.Pod) {
	for _, container := range pod.Containers() {
		n.lastPID++
		container.SetProcess(pleg.Process{PID: n.lastPID})
	}
}

func (n *fakeNode) processWatcher() pleg.ProcessWatcher { return &n.kernel }

func (n *fakeNode) wedgeUpdates(containerID string) (release func() error, err error) {
	fix := n.runtime.Inject(fake.Match{Calls: []pleg.Call{pleg.CallUpdateContainerResources}, ID: containerID}, fake.Fault{Hang: true})
	return func() error {
		fix()
		return nil
	}, nil
}

func (n *fakeNode) disturb(_ context.Context, random *rand.Rand, hold func()) error {
	n.mu.Lock()
	pod := pick(random, n.pods)
	container := pick(random, pod.Containers())
	n.mu.Unlock()

	inject := func(match fake.Match, fault fake.Fault) func() func() {
		return func() func() { return n.runtime.Inject(match, fault) }
	}
	injectStream := func(fault fake.StreamFault) func() func() {
		return func() func() { return n.runtime.InjectStream(fault) }
	}
	statuses := fake.Match{Calls: []pleg.Call{pleg.CallContainerStatus, pleg.CallPodSandboxStatus}}
	list := fake.Match{Calls: []pleg.Call{pick(random, []pleg.Call{pleg.CallListContainers, pleg.CallListPodSandbox})}}
	failure := status.Error(codes.Internal, "injected")

	fix := pick(random, []func() (fix func()){
		container.Hang,
		container.HoldLock,
		n.runtime.Down,
		inject(fake.Match{PodUID: pod.UID()}, fake.Fault{Err: failure}),
		inject(statuses, fake.Fault{Hang: true, IgnoreContext: true, Times: 20}),
		inject(statuses, fake.Fault{Hang: true, AnswerEarly: true, Times: 20}),
		inject(statuses, fake.Fault{Err: failure}),
		inject(list, fake.Fault{Err: failure}),
		inject(list, fake.Fault{Delay: 2 * time.Second, AnswerEarly: true}),
		inject(fake.Match{}, fake.Fault{Delay: 20 * time.Millisecond, Queue: true}),
		injectStream(fake.StreamFault{Drop: 0.5}),
		injectStream(fake.StreamFault{Repeat: 2, NoPayload: true}),
		injectStream(fake.StreamFault{Hold: true, Reverse: true}),
		injectStream(fake.StreamFault{Replay: true}),
		func() func() { return func() { n.runtime.EndStreams(nil) } },
		func() func() {
			n.runtime.StepClock(-40 * time.Second)
			return func() { n.runtime.StepClock(40 * time.Second) }
		},
	})()
	hold()
	fix()
	return nil
}
