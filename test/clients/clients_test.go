// Package clients_test holds the clients of packages cri and criservice to one contract.
// Each test runs on both, against the fake over gRPC, in fake time.
package clients_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/klog/v2"

	"github.com/plegkit/plegkit/cri"
	"github.com/plegkit/plegkit/criservice"
	"github.com/plegkit/plegkit/evented"
	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/internal/runtimes/extras"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/fakenode"
)

// client is all that a generator, an informer or a diagnosis looks for.
type client interface {
	pleg.EventRuntime
	extras.Versioner
	extras.StatsLister
	extras.ProcessReader
	extras.SandboxProcessReader
}

// setup says how a test's node differs from the usual one.
type setup struct {
	runtime fake.Options
	server  []grpc.ServerOption
	// replyLimit is the client's own limit on a message. Zero means the default.
	replyLimit int
}

// node is a runtime with one pod, and a client of it.
type node struct {
	*fake.Runtime
	pod    *fake.Pod
	app    *fake.Container
	client client
	// limitSetting is how the client's errors name its own limit.
	limitSetting string
}

func onBothClients(t *testing.T, s setup, test func(t *testing.T, n node)) {
	t.Run("cri", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			n, conn := serve(t, s)
			client, err := cri.New(conn, cri.Options{MaxReplyBytes: s.replyLimit})
			require.NoError(t, err)
			n.client = client
			n.limitSetting = "cri.Options.MaxReplyBytes"
			test(t, n)
		})
	})
	t.Run("criservice", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			n, conn := serve(t, s)
			client, err := criservice.New(remoteService{runtimeapi.NewRuntimeServiceClient(conn)})
			require.NoError(t, err)
			n.client = client
			n.limitSetting = "the service's limit"
			test(t, n)
		})
	})
}

// reconnectPause is the longest that the kubelet's connection waits between two dials.
const reconnectPause = 3 * time.Second

func serve(t *testing.T, s setup) (node, *grpc.ClientConn) {
	n := node{Runtime: fake.New(s.runtime)}
	n.pod = n.AddPod(fake.PodSpec{})
	n.app = n.pod.RunContainer(fake.ContainerSpec{})

	options := []grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		fakenode.Serve(t, n.Runtime, s.server...),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: reconnectPause, MaxDelay: reconnectPause}}),
	}
	if s.replyLimit > 0 {
		options = append(options, grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(s.replyLimit)))
	}
	conn, err := grpc.NewClient(fakenode.Target, options...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, conn.Close()) })
	return n, conn
}

// watch runs a generator, on a wrapper that hides all of the client but pleg.EventRuntime.
func (n node) watch(t *testing.T) pleg.Generator {
	gen, err := evented.New(struct{ pleg.EventRuntime }{n.client}, pleg.Options{})
	require.NoError(t, err)
	done := make(chan error)
	go func() { done <- gen.Run(klog.NewContext(t.Context(), logr.Discard())) }()
	t.Cleanup(func() { assert.NoError(t, <-done) })
	// Half a period on, no list is due at the moment of a test's next step.
	const settled = 5500 * time.Millisecond
	time.Sleep(settled)
	return gen
}

// calls makes each call about the node's pod, and returns the errors by name.
func (n node) calls(ctx context.Context) map[string]error {
	sandboxID := n.pod.Sandbox().ID()
	return map[string]error{
		"Version":            errorOf(n.client.Version(ctx)),
		"ListPodSandbox":     errorOf(n.client.ListPodSandbox(ctx, nil)),
		"ListContainers":     errorOf(n.client.ListContainers(ctx, nil)),
		"ListContainerStats": errorOf(n.client.ListContainerStats(ctx, nil)),
		"PodSandboxStatus":   errorOf(n.client.PodSandboxStatus(ctx, sandboxID)),
		"SandboxProcess":     errorOf(n.client.SandboxProcess(ctx, sandboxID)),
		"ContainerStatus":    errorOf(n.client.ContainerStatus(ctx, n.app.ID())),
		"ContainerProcess":   errorOf(n.client.ContainerProcess(ctx, n.app.ID())),
	}
}

// streamError opens the stream and returns the error that ends it.
func (n node) streamError(ctx context.Context) error {
	stream, err := n.client.GetContainerEvents(ctx)
	for err == nil {
		_, err = stream.Recv()
	}
	return err
}

func errorOf[T any](_ T, err error) error { return err }
