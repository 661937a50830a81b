package server

// This file has what the other tests need in the terms of containerd 2.

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	runtime "k8s.io/cri-api/pkg/apis/runtime/v1"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/containerd/v2/core/events"
	"github.com/containerd/containerd/v2/internal/cri/nri"
	crievents "github.com/containerd/containerd/v2/internal/cri/server/events"
	containerstore "github.com/containerd/containerd/v2/internal/cri/store/container"
	imagestore "github.com/containerd/containerd/v2/internal/cri/store/image"
	sandboxstore "github.com/containerd/containerd/v2/internal/cri/store/sandbox"
	"github.com/containerd/containerd/v2/internal/eventq"
	"github.com/containerd/containerd/v2/pkg/cio"
)

type (
	clientContainer   = containerd.Container
	clientDeleteOpts  = containerd.ProcessDeleteOpts
	clientExitStatus  = containerd.ExitStatus
	clientInfo        = containers.Container
	clientInfoOpts    = containerd.InfoOpts
	clientNewTaskOpts = containerd.NewTaskOpts
	clientTask        = containerd.Task
	eventEnvelope     = events.Envelope
	ioAttach          = cio.Attach
	ioCreator         = cio.Creator
	storedContainer   = containerstore.Container
	storedStatus      = containerstore.Status
)

func addReadySandbox(cri *criService, id string, config *runtime.PodSandboxConfig) error {
	metadata := sandboxstore.Metadata{ID: id, Config: config}
	status := sandboxstore.Status{State: sandboxstore.StateReady, CreatedAt: time.Now()}
	return cri.sandboxStore.Add(sandboxstore.NewSandbox(metadata, status))
}

func newStoredContainer(id, sandboxID string, status storedStatus, dir string, client clientContainer) (storedContainer, error) {
	metadata := containerstore.Metadata{ID: id, SandboxID: sandboxID, Config: &runtime.ContainerConfig{}}
	return containerstore.NewContainer(metadata, containerstore.WithStatus(status, dir), containerstore.WithContainer(client))
}

func newFixtureService(t *testing.T) *criService {
	images, err := imagestore.NewFakeStore(nil)
	require.NoError(t, err)
	cri := newTestCRIService()
	cri.ImageService = &fakeImageService{imageStore: images}
	cri.containerEventsQ = eventq.New(time.Hour, func(*runtime.ContainerEventResponse) {})
	cri.eventMonitor = crievents.NewEventMonitor(&criEventHandler{c: cri})
	return cri
}

func handleFixtureEvent(cri *criService, event any) error {
	handler := criEventHandler{c: cri}
	return handler.HandleEvent(event)
}

// startFixtureMonitor runs the event monitor, and returns the way into its retries.
func startFixtureMonitor(t *testing.T, cri *criService, source events.Subscriber) (retry func(id string, event any)) {
	cri.eventMonitor.Subscribe(source, nil)
	cri.eventMonitor.Start()
	t.Cleanup(cri.eventMonitor.Stop)
	return cri.eventMonitor.Backoff
}

func nriStates(cri *criService) []string {
	var states []string
	for _, container := range nri.NewAPI(nil, &criImplementation{cri}).ListContainers() {
		states = append(states, container.GetStatus().State.String())
	}
	return states
}
