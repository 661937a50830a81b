//go:build unix

package cri

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/test/wiretest"
)

const socketVariable, podsVariable = "PLEGKIT_BENCH_SOCKET", "PLEGKIT_BENCH_PODS"

// TestMain doubles as the benchmarks' runtime. That is a process of its own, so
// that the CPU time and allocations measured are the client's alone.
func TestMain(m *testing.M) {
	socket := os.Getenv(socketVariable)
	if socket == "" {
		os.Exit(m.Run())
	}
	if err := serveNode(socket, os.Getenv(podsVariable)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// serveNode serves until standard input closes.
func serveNode(socket, podCount string) error {
	pods, err := strconv.Atoi(podCount)
	if err != nil {
		return err
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	sandboxes := replies(sandboxList(wiretest.Items(pods, wiretest.Sandbox)...))
	containers := replies(containerList(wiretest.Items(2*pods, wiretest.Container)...))
	server := new(scriptedRuntime).newServer(script{
		"ListPodSandbox": sandboxes, "StreamPodSandboxes": sandboxes,
		"ListContainers": containers, "StreamContainers": containers,
		"ContainerStatus": replies(statusOf(wiretest.Container(0))),
	})
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		server.Stop()
	}()
	fmt.Println("serving")
	return server.Serve(listener)
}

// startNode returns this package's client, and the generated one set up as the
// kubelet's is.
func startNode(b *testing.B, pods int) (*Client, runtimeapi.RuntimeServiceClient) {
	socket := socketPath(b)
	server := exec.CommandContext(context.Background(), os.Args[0])
	server.Env = append(os.Environ(), socketVariable+"="+socket, podsVariable+"="+strconv.Itoa(pods))
	server.Stderr = os.Stderr
	stdin, err := server.StdinPipe()
	require.NoError(b, err)
	stdout, err := server.StdoutPipe()
	require.NoError(b, err)
	require.NoError(b, server.Start())
	_, err = bufio.NewReader(stdout).ReadString('\n')
	require.NoError(b, err)

	client, err := Dial(socket)
	require.NoError(b, err)
	conn, err := grpc.NewClient("unix://"+socket,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(16<<20)))
	require.NoError(b, err)
	b.Cleanup(func() {
		for _, closer := range []io.Closer{client, conn, stdin} {
			require.NoError(b, closer.Close())
		}
		require.NoError(b, server.Wait())
	})
	return client, runtimeapi.NewRuntimeServiceClient(conn)
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func measure(b *testing.B, name string, call func(context.Context) error) {
	b.Run(name, func(b *testing.B) {
		b.ReportAllocs()
		require.NoError(b, call(b.Context()))
		before := cpuTime(b)
		for b.Loop() {
			require.NoError(b, call(b.Context()))
		}
		b.ReportMetric(float64(cpuTime(b)-before)/float64(b.N), "cpu-ns/op")
	})
}

func BenchmarkUnchangedRelist(b *testing.B) {
	for _, pods := range []int{250, 1000} {
		client, generated := startNode(b, pods)
		measure(b, fmt.Sprintf("pods=%d/client=cri", pods), func(ctx context.Context) error {
			if _, err := client.ListPodSandbox(ctx, nil); err != nil {
				return err
			}
			_, err := client.ListContainers(ctx, nil)
			return err
		})
		measure(b, fmt.Sprintf("pods=%d/client=generated", pods), func(ctx context.Context) error {
			if _, err := generated.ListPodSandbox(ctx, &runtimeapi.ListPodSandboxRequest{}); err != nil {
				return err
			}
			_, err := generated.ListContainers(ctx, &runtimeapi.ListContainersRequest{})
			return err
		})
	}
}

func BenchmarkContainerStatus(b *testing.B) {
	client, generated := startNode(b, 1)
	id := wiretest.Container(0).Id
	_, err := client.ListContainers(b.Context(), nil)
	require.NoError(b, err)
	measure(b, "client=cri", func(ctx context.Context) error {
		_, err := client.ContainerStatus(ctx, id)
		return err
	})
	measure(b, "client=generated", func(ctx context.Context) error {
		_, err := generated.ContainerStatus(ctx, &runtimeapi.ContainerStatusRequest{ContainerId: id})
		return err
	})
}
