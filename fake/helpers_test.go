package fake_test

import (
	"context"
	"math"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/fake"
)

const (
	created = runtimeapi.ContainerState_CONTAINER_CREATED
	running = runtimeapi.ContainerState_CONTAINER_RUNNING
	exited  = runtimeapi.ContainerState_CONTAINER_EXITED
)

var (
	crio      = fake.Options{Profile: fake.CRIO}
	errBroken = status.Error(codes.Internal, "broken")
)

// inBubble runs a test in fake time, on a runtime with one pod of two containers.
func inBubble(t *testing.T, options fake.Options, test func(t *testing.T, rt *fake.Runtime, app, sibling *fake.Container)) {
	synctest.Test(t, func(t *testing.T) {
		rt := fake.New(options)
		pod := rt.AddPods(1, 2)[0]
		rt.Restart() // Forgets the events so far.
		test(t, rt, pod.Container("app"), pod.Container("app-2"))
	})
}

// outcome is what became of a call.
type outcome struct {
	status *runtimeapi.ContainerStatus
	err    error
	took   time.Duration
}

// background makes a call, and returns once it has ended or is waiting.
func background(call func() (*runtimeapi.ContainerStatus, error)) <-chan outcome {
	done, begin := make(chan outcome, 1), time.Now()
	go func() {
		status, err := call()
		done <- outcome{status, err, time.Since(begin)}
	}()
	synctest.Wait()
	return done
}

func inspect(ctx context.Context, rt *fake.Runtime, c *fake.Container) <-chan outcome {
	return background(func() (*runtimeapi.ContainerStatus, error) { return rt.ContainerStatus(ctx, c.ID()) })
}

// attempt is background for a call of which only the error matters.
func attempt[Req, Reply any](ctx context.Context, call func(context.Context, Req) (Reply, error), req Req) <-chan outcome {
	return background(func() (*runtimeapi.ContainerStatus, error) {
		_, err := call(ctx, req)
		return nil, err
	})
}

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

// serve returns a gRPC client of the runtime that works in a bubble.
func serve(t testing.TB, rt *fake.Runtime) (grpcClient, *fake.Server) {
	listener := bufconn.Listen(1 << 20)
	server := rt.Serve(listener)
	t.Cleanup(server.Close)
	return dial(t, "passthrough:///fake", grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
		return listener.DialContext(ctx)
	})), server
}

// grpcClient keeps its connection for the calls that the generated client lacks.
type grpcClient struct {
	runtimeapi.RuntimeServiceClient
	conn *grpc.ClientConn
}

func dial(t testing.TB, target string, options ...grpc.DialOption) grpcClient {
	conn, err := grpc.NewClient(target, append(options,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, conn.Close()) })
	return grpcClient{runtimeapi.NewRuntimeServiceClient(conn), conn}
}

func ids[T interface{ GetId() string }](items []T) []string {
	var all []string
	for _, item := range items {
		all = append(all, item.GetId())
	}
	return all
}
