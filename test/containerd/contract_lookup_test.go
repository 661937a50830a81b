package containerd

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/runtimes"
	"github.com/plegkit/plegkit/test/wiretest"
)

var missingID = strings.Repeat("0", 64)

func idsAndTheirErrors(t *testing.T, s subject) {
	pod := runPod(t, s.Pods, "web")
	id := createContainer(t, s.Pods, pod, "app")
	assert.Equal(t, id, s.containerStatus(t, id[:13]).GetId(), "a prefix will do")
	assert.Equal(t, pod.SandboxID, s.sandboxStatus(t, pod.SandboxID[:13]).GetId(), "a prefix will do")

	// Of seventeen ids, two begin with the same digit.
	ambiguous := ""
	for seen := map[string]bool{id[:1]: true}; ambiguous == ""; {
		digit := createContainer(t, s.Pods, pod, fmt.Sprint("extra-", len(seen)))[:1]
		if seen[digit] {
			ambiguous = digit
		}
		seen[digit] = true
	}

	for id, want := range map[string]codes.Code{missingID: codes.NotFound, pod.SandboxID: codes.NotFound, "": codes.Unknown, ambiguous: codes.Unknown} {
		_, err := s.tryContainerStatus(patient(t), id)
		assert.Equal(t, want, status.Code(err), "ContainerStatus(%q): %v", id, err)
	}
	for id, want := range map[string]codes.Code{missingID: codes.NotFound, id: codes.NotFound, "": codes.Unknown} {
		_, err := s.trySandboxStatus(patient(t), id)
		assert.Equal(t, want, status.Code(err), "PodSandboxStatus(%q): %v", id, err)
	}
}

// listFilters holds the unary lists, and the streamed ones of 2.4, to the same answers.
func listFilters(t *testing.T, s subject) {
	web, job := runPod(t, s.Pods, "web"), runPod(t, s.Pods, "job")
	app, idle := runContainer(t, s.Pods, web, "app"), createContainer(t, s.Pods, web, "idle")
	task := runContainer(t, s.Pods, job, "task")
	s.stopPod(t, job)
	ofWeb := map[string]string{"io.kubernetes.pod.uid": web.UID}
	ofNobody := map[string]string{"io.kubernetes.pod.uid": web.UID, "io.kubernetes.pod.name": "job"}

	for _, test := range []struct {
		filter *runtimeapi.ContainerFilter
		want   []string
	}{
		{nil, []string{app, idle, task}},
		{&runtimeapi.ContainerFilter{}, []string{app, idle, task}},
		{&runtimeapi.ContainerFilter{Id: app}, []string{app}},
		{&runtimeapi.ContainerFilter{Id: app[:13]}, []string{app}},
		{&runtimeapi.ContainerFilter{Id: missingID}, nil},
		{&runtimeapi.ContainerFilter{PodSandboxId: web.SandboxID[:13]}, []string{app, idle}},
		{&runtimeapi.ContainerFilter{PodSandboxId: web.SandboxID, Id: task}, nil},
		{&runtimeapi.ContainerFilter{State: &runtimeapi.ContainerStateValue{State: created}}, []string{idle}},
		{&runtimeapi.ContainerFilter{State: &runtimeapi.ContainerStateValue{State: exited}}, []string{task}},
		{&runtimeapi.ContainerFilter{LabelSelector: ofWeb}, []string{app, idle}},
		{&runtimeapi.ContainerFilter{LabelSelector: ofNobody}, nil},
	} {
		assert.ElementsMatch(t, test.want, ids(s.containers(t, test.filter)), "ListContainers(%v)", test.filter)
		if s.release != release24 {
			continue
		}
		stream, err := wiretest.StreamContainers(patient(t), s.Conn, test.filter)
		require.NoError(t, err)
		got := receiveAll(t, stream, (*runtimeapi.ListContainersResponse).GetContainers)
		assert.ElementsMatch(t, test.want, ids(got), "StreamContainers(%v)", test.filter)
	}

	for _, test := range []struct {
		filter *runtimeapi.PodSandboxFilter
		want   []string
	}{
		{nil, []string{web.SandboxID, job.SandboxID}},
		{&runtimeapi.PodSandboxFilter{Id: job.SandboxID[:13]}, []string{job.SandboxID}},
		{&runtimeapi.PodSandboxFilter{Id: missingID}, nil},
		{&runtimeapi.PodSandboxFilter{State: &runtimeapi.PodSandboxStateValue{State: ready}}, []string{web.SandboxID}},
		{&runtimeapi.PodSandboxFilter{LabelSelector: ofWeb}, []string{web.SandboxID}},
		{&runtimeapi.PodSandboxFilter{LabelSelector: ofNobody}, nil},
	} {
		assert.ElementsMatch(t, test.want, ids(s.sandboxes(t, test.filter)), "ListPodSandbox(%v)", test.filter)
		if s.release != release24 {
			continue
		}
		stream, err := wiretest.StreamPodSandboxes(patient(t), s.Conn, test.filter)
		require.NoError(t, err)
		got := receiveAll(t, stream, (*runtimeapi.ListPodSandboxResponse).GetItems)
		assert.ElementsMatch(t, test.want, ids(got), "StreamPodSandboxes(%v)", test.filter)
	}
}

func receiveAll[Batch, Item any](t *testing.T, stream grpc.ServerStreamingClient[Batch], items func(*Batch) []Item) []Item {
	t.Helper()
	var all []Item
	for {
		batch, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return all
		}
		require.NoError(t, err)
		assert.NotEmpty(t, items(batch), "an empty list has no batch")
		all = append(all, items(batch)...)
	}
}

// versionTellsTheStreams pins that a missing stream's error comes from the first receive.
func versionTellsTheStreams(t *testing.T, s subject) {
	version, err := s.Runtime.Version(patient(t), &runtimeapi.VersionRequest{})
	require.NoError(t, err)
	assert.Equal(t, "containerd", version.GetRuntimeName())
	assert.Regexp(t, `^v?`+regexp.QuoteMeta(s.release.name)+`\.\d`, version.GetRuntimeVersion())
	assert.Equal(t, "v1", version.GetRuntimeApiVersion())
	assert.Equal(t, s.release == release17, runtimes.Of(version).SharedStream)

	if s.release != release24 {
		containers, err := wiretest.StreamContainers(patient(t), s.Conn, nil)
		require.NoError(t, err)
		_, err = containers.Recv()
		assert.Equal(t, codes.Unimplemented, status.Code(err))

		sandboxes, err := wiretest.StreamPodSandboxes(patient(t), s.Conn, nil)
		require.NoError(t, err)
		_, err = sandboxes.Recv()
		assert.Equal(t, codes.Unimplemented, status.Code(err))
	}
	if s.release == release16 {
		_, err = s.subscribe(t).Recv()
		assert.Equal(t, codes.Unimplemented, status.Code(err))
	}
}
