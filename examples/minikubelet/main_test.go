package main

import (
	"context"
	"io"
	"log"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/test/clitest"
)

func TestOnTheFake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		var out strings.Builder
		require.NoError(t, run(ctx, "", "image", crowd(100), &out))
		assert.Equal(t, 102, strings.Count(out.String(), " is running\n"))
	})
}

func TestRestartsAndCleansUpOnAnEndpoint(t *testing.T) {
	node := fake.New(fake.Options{})
	stranger := node.AddPod(fake.PodSpec{})
	endpoint := clitest.Serve(t, node)
	t.Cleanup(func() { assert.Equal(t, []*fake.Pod{stranger}, node.Pods()) })
	var out clitest.Output
	clitest.Go(t, func(ctx context.Context) error { return run(ctx, endpoint, "image", crowd(0), &out) })

	out.Await(t, "dns is running")
	out.Await(t, "etcd is running")
	node.Pod("mini-etcd").Container("app").Exit(1)
	out.Await(t, "(?s)etcd is running.*etcd is running")
	assert.Len(t, node.Pod("mini-etcd").Containers(), 2)
}

// peakBacklog starts the pods on a slow node, and checks that the static and the
// critical one start at once and that none starts twice.
func peakBacklog(t *testing.T, pods []pod) (peak int) {
	synctest.Test(t, func(t *testing.T) {
		node := slowNode()
		server, dialer := serveInMemory(node)
		defer server.Close()
		conn, err := grpc.NewClient("passthrough:///fake", dialer, grpc.WithTransportCredentials(insecure.NewCredentials()))
		require.NoError(t, err)
		defer func() { assert.NoError(t, conn.Close()) }()
		k, err := newKubelet(node, starter{runtimeapi.NewRuntimeServiceClient(conn), "image"}, pods, log.New(io.Discard, "", 0))
		require.NoError(t, err)
		clitest.Go(t, k.run)

		time.Sleep(turnEvery / 2)
		assert.NotNil(t, node.Pod("mini-etcd"))
		assert.NotNil(t, node.Pod("mini-dns"))
		for range 1200 {
			time.Sleep(100 * time.Millisecond)
			peak = max(peak, k.gen.Health().Inspections.Backlog)
		}
		assert.Len(t, node.Pods(), len(pods))
		assert.Equal(t, len(pods), node.Calls("StartContainer").Total)
	})
	return peak
}

func TestPacingKeepsTheBacklogSmall(t *testing.T) {
	pods := crowd(100)
	assert.LessOrEqual(t, peakBacklog(t, pods), 10)

	for i := range pods {
		pods[i].critical = true
	}
	assert.Greater(t, peakBacklog(t, pods), 100, "without pacing")
}
