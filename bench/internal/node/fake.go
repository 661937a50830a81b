package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"github.com/plegkit/plegkit/bench/internal/cputime"
	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
)

// Fake is a fake runtime that this process serves on a socket.
type Fake struct {
	runtime *fake.Runtime
	server  *fake.Server
	dir     string
	calls   func() fake.Counts
	pods    []*Pod
}

// NewFake serves a runtime that has so many pods.
func NewFake(pods int) (*Fake, error) {
	dir, err := os.MkdirTemp("", "plegbench")
	if err != nil {
		return nil, err
	}
	f := &Fake{runtime: fake.New(fake.Options{}), dir: dir}
	f.AddPods(pods)
	f.runtime.Restart() // Or the first subscriber would be sent those pods' events.
	f.calls = f.runtime.Count(fake.Match{Calls: []pleg.Call{
		pleg.CallListPodSandbox, pleg.CallListContainers, pleg.CallPodSandboxStatus, pleg.CallContainerStatus,
	}})
	f.server, err = f.runtime.Listen(filepath.Join(dir, "cri.sock"))
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return f, nil
}

// Endpoint implements [Node].
func (f *Fake) Endpoint() string { return f.server.Endpoint() }

// Pods implements [Node].
func (f *Fake) Pods() []*Pod { return f.pods }

// AddPods starts so many pods, and returns them.
func (f *Fake) AddPods(count int) []*Pod {
	for _, pod := range f.runtime.AddPods(count, 2) {
		containers := pod.Containers()
		f.pods = append(f.pods, &Pod{UID: pod.UID(), SandboxID: pod.Sandbox().ID(), Containers: [2]string{containers[0].ID(), containers[1].ID()}})
	}
	return f.pods[len(f.pods)-count:]
}

// RemoveOldestPods stops and removes so many pods.
func (f *Fake) RemoveOldestPods(count int) {
	for _, pod := range f.pods[:count] {
		f.runtime.Pod(pod.UID).Remove()
	}
	f.pods = f.pods[count:]
}

// StartClient implements [Node].
func (f *Fake) StartClient(cmd *exec.Cmd) error { return cmd.Start() }

// Kill implements [Node].
func (f *Fake) Kill(_ context.Context, pod *Pod) (Change, error) {
	container := f.runtime.Container(pod.Containers[0])
	now := time.Now()
	container.Exit(1)
	return Change{ID: container.ID(), At: now, Died: now}, nil
}

// Exit implements [Node]. The fake raises its event at once.
func (f *Fake) Exit(ctx context.Context, pod *Pod) (Change, error) { return f.Kill(ctx, pod) }

// Restart implements [Node].
func (f *Fake) Restart(_ context.Context, pod *Pod) (Change, error) {
	name := f.runtime.Container(pod.Containers[0]).Name()
	container := f.runtime.Pod(pod.UID).CreateContainer(fake.ContainerSpec{Name: name})
	pod.Containers[0] = container.ID()
	change := Change{ID: container.ID(), At: time.Now()}
	container.Start()
	return change, nil
}

// DelayStatuses implements [Node].
func (f *Fake) DelayStatuses(delay time.Duration) {
	f.runtime.Inject(fake.Match{Calls: []pleg.Call{pleg.CallPodSandboxStatus, pleg.CallContainerStatus}}, fake.Fault{Delay: delay})
}

// Hang implements [Node].
func (f *Fake) Hang(containerID string) { f.runtime.Container(containerID).Hang() }

// Saturate puts all calls in one queue, whose server takes so long for each.
func (f *Fake) Saturate(each time.Duration) {
	f.runtime.Inject(fake.Match{}, fake.Fault{Delay: each, Queue: true})
}

// HoldLock implements [Node].
func (f *Fake) HoldLock(_ context.Context, containerID string) error {
	f.runtime.Container(containerID).HoldLock()
	return nil
}

// CollectGarbage implements [Node].
func (f *Fake) CollectGarbage(context.Context) error {
	runtime.GC()
	return nil
}

// StallNextList holds the first call of the PLEG's next relist, and returns
// once that has arrived: the PLEG is then at rest, between two relists.
func (f *Fake) StallNextList(ctx context.Context) error {
	sandboxLists := fake.Match{Calls: []pleg.Call{pleg.CallListPodSandbox}}
	held := f.runtime.Count(sandboxLists)
	f.runtime.Inject(sandboxLists, fake.Fault{Hang: true})
	for {
		select {
		case <-ctx.Done():
			return fmt.Errorf("wait for the next ListPodSandbox: %w", ctx.Err())
		case <-time.After(10 * time.Millisecond):
		}
		if held().InFlight > 0 {
			return nil
		}
	}
}

// Calls counts the list and status calls that have arrived.
func (f *Fake) Calls() int { return f.calls().Total }

// CPU implements [Node]. Beside the runtime, this process only waits.
func (f *Fake) CPU() time.Duration {
	used, _ := cputime.Self() // No side is launched unless the clock works.
	return used
}

// Close implements [Node].
func (f *Fake) Close(context.Context) error {
	f.server.Close()
	return os.RemoveAll(f.dir)
}
