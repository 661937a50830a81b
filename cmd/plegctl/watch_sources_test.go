package main

import (
	"context"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/clitest"
)

func TestWatchLeavesASharedStreamAloneAndSaysWhy(t *testing.T) {
	for _, profile := range []fake.Profile{fake.Containerd17, fake.CRIO127} {
		t.Run(string(profile), func(t *testing.T) {
			t.Parallel()
			node := fake.New(fake.Options{Profile: profile})
			app := node.AddPods(1, 1)[0].Container("app")
			s := startPlegctl(t, "watch", "-r", clitest.Serve(t, node))

			s.stderr.Await(t, "polling instead.*would take events from the kubelet")
			s.stderr.Await(t, "pass --allow-shared-stream")
			s.stdout.Await(t, "ContainerStarted +default/pod-1 +app")
			app.Exit(7)
			s.stdout.Await(t, "ContainerDied.*exit 7")
			assert.Zero(t, node.Calls(pleg.CallGetContainerEvents).Total)
		})
	}
}

func TestWatchOpensASharedStreamWhenAllowed(t *testing.T) {
	node := fake.New(fake.Options{Profile: fake.Containerd17})
	s := startPlegctl(t, "watch", "--allow-shared-stream", "-r", clitest.Serve(t, node))

	clitest.Eventually(t, func() bool { return node.Calls(pleg.CallGetContainerEvents).InFlight == 1 }, "the stream opens")
	assert.NotContains(t, s.stderr.String(), "shared")
}

func TestWatchLeavesTheStreamOfACRIOThatCanPanicClosed(t *testing.T) {
	node := fake.New(fake.Options{Profile: fake.CRIO, Version: "1.32.13"})
	s := startPlegctl(t, "watch", "-r", clitest.Serve(t, node))

	s.stderr.Await(t, "polling instead.*can panic when a subscriber leaves")
	s.stderr.Await(t, "risk that panic, pass --allow-shared-stream")
	assert.Zero(t, node.Calls(pleg.CallGetContainerEvents).Total)
}

// deadlineSpy is a CRI server that tells whether each stream has a deadline.
type deadlineSpy struct {
	runtimeapi.UnimplementedRuntimeServiceServer
	hasDeadline chan bool
}

func (deadlineSpy) Version(context.Context, *runtimeapi.VersionRequest) (*runtimeapi.VersionResponse, error) {
	return &runtimeapi.VersionResponse{RuntimeName: "containerd", RuntimeVersion: "v2.4.2"}, nil
}

func (d deadlineSpy) GetContainerEvents(_ *runtimeapi.GetEventsRequest, out runtimeapi.RuntimeService_GetContainerEventsServer) error {
	_, ok := out.Context().Deadline()
	d.hasDeadline <- ok
	<-out.Context().Done()
	return nil
}

func TestWatchTakesALeaseUnlessToldNotTo(t *testing.T) {
	for flag, want := range map[string]bool{"--mode=evented": true, "--allow-shared-stream": true, "--disable-stream-lease": false} {
		t.Run(flag, func(t *testing.T) {
			path := clitest.SocketPath(t)
			listener, err := net.Listen("unix", path)
			require.NoError(t, err)
			spy := deadlineSpy{hasDeadline: make(chan bool, 1)}
			server := grpc.NewServer()
			runtimeapi.RegisterRuntimeServiceServer(server, spy)
			go func() { _ = server.Serve(listener) }() // It ends with Stop.
			t.Cleanup(server.Stop)

			startPlegctl(t, "watch", flag, "-r", path)

			clitest.Eventually(t, func() bool { return len(spy.hasDeadline) > 0 }, "the stream opens")
			assert.Equal(t, want, <-spy.hasDeadline)
		})
	}
}

func TestTheProcessWatcherFollowsTheModeUnlessSet(t *testing.T) {
	for args, want := range map[string]bool{
		"--mode evented":                         true,
		"--mode evented --process-watcher=false": false,
		"--mode relist":                          false,
		"--mode relist --process-watcher":        true,
	} {
		t.Run(args, func(t *testing.T) {
			address := clitest.Serve(t, fake.New(fake.Options{}))
			s := startPlegctl(t, append([]string{"watch", "--listen", "127.0.0.1:0", "-r", address}, strings.Fields(args)...)...)
			s.stdout.Await(t, `\[Healthy\]`)

			_, body := clitest.Get(t, s.stderr.Await(t, `http://[\d.:]+`)+"/debug/pleg")
			report := decode(t, body)
			require.Equal(t, "Healthy", report["state"])
			assert.Equal(t, want, report["processes"] != nil, body)
		})
	}
}
