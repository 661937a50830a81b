package main

import (
	"bytes"
	"context"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/test/clitest"
)

const containersPerPod = 2

func serveNode(b *testing.B, pods int) (endpoint string) {
	node := fake.New(fake.Options{})
	node.AddPods(pods, containersPerPod)
	return clitest.Serve(b, node)
}

// One operation is from the command's start to its last opening line.
func BenchmarkWatch(b *testing.B) {
	clitest.ForEachNodeSize(b, func(b *testing.B, pods int) {
		endpoint := serveNode(b, pods)
		for _, output := range []string{"table", "json"} {
			b.Run("output="+output, func(b *testing.B) {
				for b.Loop() {
					ctx, stop := context.WithCancel(b.Context())
					left := pods * (containersPerPod + 1)
					stdout := writerFunc(func(line []byte) (int, error) {
						left -= bytes.Count(line, []byte("ContainerStarted"))
						if left == 0 {
							stop()
						}
						return len(line), nil
					})
					require.Equal(b, exitOK, run(ctx, []string{"watch", "-r", endpoint, "-o", output}, system{stdout: stdout, stderr: io.Discard}))
					stop()
				}
			})
		}
	})
}

func BenchmarkDoctor(b *testing.B) {
	clitest.ForEachNodeSize(b, func(b *testing.B, pods int) {
		endpoint := serveNode(b, pods)
		for b.Loop() {
			s := new(session).run(b.Context(), "doctor", "-r", endpoint, "--timeout", "1m")
			require.Equal(b, exitOK, s.code, s.stdout.String())
		}
	})
}
