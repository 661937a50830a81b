package realnode

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const (
	// subscriberEnv holds an endpoint. It turns any program that has this package into a
	// subscriber, so that the fault needs no program of its own.
	subscriberEnv = "PLEGKIT_STOPPED_SUBSCRIBER"

	// Events this large fill gRPC's buffers at once, which leaves containerd's own 100 slots.
	largeAnnotation = 64 << 10
	// Each round makes two events.
	roundsToHang = 60
	// A call that takes this long is waiting for the subscriber.
	hungCall = 5 * time.Second
	// containerd first sends the events that it has kept for its next subscriber.
	readsBacklogIn = time.Second
)

func init() {
	if endpoint := os.Getenv(subscriberEnv); endpoint != "" {
		fmt.Fprintln(os.Stderr, subscribeAndStop(endpoint))
		os.Exit(1)
	}
}

// subscribeAndStop reads its stream like any subscriber, but for the time that it is stopped.
func subscribeAndStop(endpoint string) error {
	conn, err := Connect(endpoint)
	if err != nil {
		return err
	}
	client := runtimeapi.NewRuntimeServiceClient(conn)
	stream, err := client.GetContainerEvents(context.Background(), &runtimeapi.GetEventsRequest{})
	if err != nil {
		return err
	}
	// Its answer shows that the earlier request has arrived too.
	if _, err := client.Version(context.Background(), &runtimeapi.VersionRequest{}); err != nil {
		return err
	}
	time.AfterFunc(readsBacklogIn, func() { _ = unix.Kill(os.Getpid(), unix.SIGSTOP) }) // A process may always signal itself.
	for err == nil {
		_, err = stream.Recv()
	}
	return err
}

// StopSubscriber stops a process in the node that has the event stream open, and makes more
// events than it has room for, in a sandbox that runs. That hangs an unpatched containerd 2
// until the fault is mended.
func (n *Node) StopSubscriber(ctx context.Context, sandboxID string) (Mend, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	// The link gives the process its name.
	link := n.path("bin", "subscriber")
	if err := os.Symlink(self, link); err != nil {
		return nil, err
	}
	subscriber, err := n.SpawnEnv([]string{subscriberEnv + "=" + n.Endpoint()}, link)
	if err != nil {
		return nil, err
	}
	mend := sync.OnceValue(func() error {
		subscriber.Kill()
		return nil
	})
	if err := subscriber.Await(ctx, func(context.Context) error { return CheckStopped(subscriber.PID()) }); err != nil {
		return nil, errors.Join(err, mend())
	}
	if err := n.makeEvents(ctx, sandboxID); err != nil {
		return nil, errors.Join(err, mend())
	}
	return mend, nil
}

// makeEvents creates and removes containers until that hangs, or should have.
func (n *Node) makeEvents(ctx context.Context, sandboxID string) error {
	sandbox := &runtimeapi.PodSandboxConfig{Metadata: &runtimeapi.PodSandboxMetadata{Name: "events"}}
	padding := map[string]string{"padding": strings.Repeat("x", largeAnnotation)}
	for round := range roundsToHang {
		callCtx, cancel := context.WithTimeout(ctx, hungCall)
		config := &runtimeapi.ContainerConfig{
			Metadata:    &runtimeapi.ContainerMetadata{Name: strconv.Itoa(round)},
			Image:       &runtimeapi.ImageSpec{Image: Image},
			Annotations: padding,
		}
		created, err := n.Runtime.CreateContainer(callCtx, &runtimeapi.CreateContainerRequest{PodSandboxId: sandboxID, Config: config, SandboxConfig: sandbox})
		if err == nil {
			err = n.RemoveContainer(callCtx, created.GetContainerId())
		}
		// containerd may notice the deadline before we do.
		hung := status.Code(err) == codes.DeadlineExceeded
		cancel()
		if hung {
			return ctx.Err()
		}
		if err != nil {
			return err
		}
	}
	return nil
}
