package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plegkit/plegkit/cmd/plegctl/internal/endpoint"
	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/test/clitest"
)

func TestDockersContainerdDoesNotHideTheNodesRuntime(t *testing.T) {
	live := clitest.Serve(t, fake.New(fake.Options{}))
	var out clitest.Output
	finder := endpoint.Finder{Sockets: []string{clitest.ServeWithoutCRI(t), live}}

	assert.Equal(t, exitOK, run(t.Context(), []string{"doctor"}, system{stdout: &out, stderr: &out, finder: finder}), out.String())
	assert.Contains(t, out.String(), live)
}

func TestWatchWaitsForARuntimeThatIsNotInitializedYet(t *testing.T) {
	for _, code := range []codes.Code{codes.Unknown, codes.Unavailable} {
		t.Run(code.String(), func(t *testing.T) {
			t.Parallel()
			node := fake.New(fake.Options{})
			node.AddPods(1, 1)
			initialized := node.Inject(fake.Match{}, fake.Fault{Err: status.Error(code, "server is not initialized yet")})
			s := startPlegctl(t, "watch", "-r", clitest.Serve(t, node))

			s.stdout.Await(t, `\[Starting\].*ListFailing.*not initialized yet`)
			initialized()
			s.stdout.Await(t, "ContainerStarted +default/pod-1 +app")
		})
	}
}

func TestWatchDoesNotWaitOnASocketThatIsNotGRPC(t *testing.T) {
	assertOneLine(t, plegctl(t, "watch", "-r", clitest.ServeWithoutGRPC(t)), exitProblem, "check that it is a CRI runtime's socket")
}
