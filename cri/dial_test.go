package cri

import (
	"context"
	"net"
	"os"
	"path/filepath"
	goruntime "runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// socketPath avoids t.TempDir, whose names are too long for a socket on macOS.
func socketPath(t testing.TB) string {
	dir, err := os.MkdirTemp("", "cri") //nolint:usetesting // See above.
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	return filepath.Join(dir, "s.sock")
}

func versionScript() script {
	return script{"Version": replies(&runtimeapi.VersionResponse{RuntimeName: "scripted"})}
}

func TestDialTakesEveryFormOfASocketPath(t *testing.T) {
	socket := socketPath(t) + " 100%#1"
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", socket)
	require.NoError(t, err)
	server := new(scriptedRuntime).newServer(versionScript())
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	t.Chdir(filepath.Dir(socket))
	for _, endpoint := range []string{socket, "unix://" + socket, "UNIX://" + socket, "unix:" + socket, filepath.Base(socket)} {
		client, err := Dial(endpoint)
		require.NoError(t, err, endpoint)
		version, err := client.Version(t.Context())
		require.NoError(t, err, endpoint)
		assert.Equal(t, "scripted", version.RuntimeName)
		require.NoError(t, client.Close())
	}
}

// Dial connects to nothing, so none of these is ever contacted.
func TestDialRefusesOtherEndpoints(t *testing.T) {
	refusals := map[string]string{
		"":                             "it is empty",
		" ":                            "it is empty",
		"tcp://runtime.invalid:3735":   "only local sockets",
		"runtime.invalid:3735":         "only local sockets",
		"unix://":                      "absolute path",
		"unix://scratch/runtime.sock":  "absolute path",
		"unix:///scratch/a.sock\r":     "control character",
		"/" + strings.Repeat("x", 200): "the path has 201 bytes",
		"npipe://":                     "local pipe",
		"npipe://host.invalid/pipe/x":  "local pipe",
	}
	if goruntime.GOOS != "windows" {
		refusals["npipe:////./pipe/scratch"] = "only on Windows"
	}
	for endpoint, cause := range refusals {
		client, err := Dial(endpoint)
		assert.Nil(t, client)
		assert.ErrorContains(t, err, cause, "%q", endpoint)
	}
}

func TestMissingSocketFailsCallsButNotDial(t *testing.T) {
	socket := socketPath(t)
	client, err := Dial(socket)
	require.NoError(t, err)
	_, err = client.ListContainers(t.Context(), nil)
	assert.Equal(t, codes.Unavailable, status.Code(err))
	assert.ErrorContains(t, err, filepath.Base(socket))

	require.NoError(t, client.Close())
	require.NoError(t, client.Close())
	_, err = client.ListContainers(t.Context(), nil)
	assert.Equal(t, codes.Canceled, status.Code(err))
}

func TestReconnectPausesStayBetween100msAnd3s(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runtime := newRuntime(t)
		_, err := runtime.dialed(t).Version(t.Context())
		require.Equal(t, codes.Unavailable, status.Code(err))
		time.Sleep(45 * time.Minute) // past gRPC's default idle timeout

		dials := append(runtime.dialTimes(), time.Now())
		assert.Equal(t, 100*time.Millisecond, dials[1].Sub(dials[0]))
		for i := 1; i < len(dials); i++ {
			require.LessOrEqual(t, dials[i].Sub(dials[i-1]), 3*time.Second)
		}
		assert.Less(t, len(dials), 45*60/2)
	})
}

func TestIdleConnectionIsKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, runtime := dialScript(t, versionScript())
		for range 2 {
			_, err := client.Version(t.Context())
			require.NoError(t, err)
			time.Sleep(2 * time.Hour)
		}
		assert.Len(t, runtime.dialTimes(), 1)
	})
}

func TestEventStreamWaitsForTheRuntime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runtime := newRuntime(t)
		client := runtime.dialed(t)
		back := time.Now().Add(time.Minute)
		time.AfterFunc(time.Minute, func() {
			runtime.start(script{"GetContainerEvents": replies(&runtimeapi.ContainerEventResponse{ContainerId: "a"})})
		})
		stream, err := client.GetContainerEvents(t.Context())
		require.NoError(t, err)
		event, err := stream.Recv()
		require.NoError(t, err)
		assert.Equal(t, "a", event.ContainerId)
		assert.WithinRange(t, time.Now(), back, back.Add(3*time.Second))
	})
}

func TestWaitForTheEventStreamEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := newRuntime(t).dialed(t)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := client.GetContainerEvents(ctx)
		assert.Equal(t, codes.DeadlineExceeded, status.Code(err))

		time.AfterFunc(time.Minute, func() { assert.NoError(t, client.Close()) })
		_, err = client.GetContainerEvents(t.Context())
		assert.Equal(t, codes.Canceled, status.Code(err))
	})
}
