package server

// This file has what the other tests need in the terms of containerd 1.7.

import (
	"testing"
	"time"

	runtime "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/containerd/containerd"
	"github.com/containerd/containerd/cio"
	"github.com/containerd/containerd/containers"
	"github.com/containerd/containerd/events"
	criconfig "github.com/containerd/containerd/pkg/cri/config"
	"github.com/containerd/containerd/pkg/cri/nri"
	containerstore "github.com/containerd/containerd/pkg/cri/store/container"
	sandboxstore "github.com/containerd/containerd/pkg/cri/store/sandbox"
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

func newFixtureService(*testing.T) *criService {
	cri := newTestCRIService()
	cri.config.DefaultRuntimeName = "runc"
	cri.config.Runtimes = map[string]criconfig.Runtime{"runc": {}}
	cri.eventMonitor = newEventMonitor(cri)
	return cri
}

func handleFixtureEvent(cri *criService, event any) error {
	return cri.eventMonitor.handleEvent(event)
}

// startFixtureMonitor runs the event monitor, and returns the way into its retries.
func startFixtureMonitor(t *testing.T, cri *criService, source events.Subscriber) (retry func(id string, event any)) {
	cri.eventMonitor.subscribe(source)
	cri.eventMonitor.start()
	t.Cleanup(cri.eventMonitor.stop)
	return cri.eventMonitor.backOff.enBackOff
}

func nriStates(cri *criService) []string {
	var states []string
	for _, container := range nri.NewAPI(nil, &criImplementation{cri}).ListContainers() {
		states = append(states, container.GetState().String())
	}
	return states
}
