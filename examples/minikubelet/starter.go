package main

import (
	"context"
	"errors"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/pleg"
)

// ownerLabel marks this program's sandboxes, so that it removes no others.
const ownerLabel = "plegkit.example/minikubelet"

// starter makes the CRI calls that change the node. A PLEG only reads.
type starter struct {
	service runtimeapi.RuntimeServiceClient
	image   string
}

// start runs the next attempt of the pod's container, in a new sandbox if need be.
func (s starter) start(ctx context.Context, p pod, status *pleg.PodStatus) error {
	sandbox := &runtimeapi.PodSandboxConfig{
		Metadata: &runtimeapi.PodSandboxMetadata{Uid: p.UID, Namespace: p.Namespace, Name: p.Name, Attempt: uint32(len(status.Sandboxes))},
		// A PLEG finds a pod's containers by the kubelet's labels.
		Labels: map[string]string{
			"io.kubernetes.pod.uid": p.UID, "io.kubernetes.pod.namespace": p.Namespace, "io.kubernetes.pod.name": p.Name,
			ownerLabel: "true",
		},
		Linux: &runtimeapi.LinuxPodSandboxConfig{},
	}
	if p.static {
		sandbox.Annotations = map[string]string{"kubernetes.io/config.source": "file"}
	}

	var sandboxID string
	if len(status.Sandboxes) > 0 && status.Sandboxes[0].State == pleg.StateRunning {
		sandboxID = status.Sandboxes[0].ID
	} else {
		ran, err := s.service.RunPodSandbox(ctx, &runtimeapi.RunPodSandboxRequest{Config: sandbox})
		if err != nil {
			return err
		}
		sandboxID = ran.GetPodSandboxId()
	}

	created, err := s.service.CreateContainer(ctx, &runtimeapi.CreateContainerRequest{
		PodSandboxId:  sandboxID,
		SandboxConfig: sandbox,
		Config: &runtimeapi.ContainerConfig{
			Metadata: &runtimeapi.ContainerMetadata{Name: "app", Attempt: uint32(len(status.Containers))},
			Image:    &runtimeapi.ImageSpec{Image: s.image},
			Labels:   sandbox.Labels,
		},
	})
	if err != nil {
		return err
	}
	_, err = s.service.StartContainer(ctx, &runtimeapi.StartContainerRequest{ContainerId: created.GetContainerId()})
	return err
}

// removeAll kills and removes the pods that start has made.
func (s starter) removeAll(ctx context.Context) error {
	filter := &runtimeapi.PodSandboxFilter{LabelSelector: map[string]string{ownerLabel: "true"}}
	list, err := s.service.ListPodSandbox(ctx, &runtimeapi.ListPodSandboxRequest{Filter: filter})
	for _, sandbox := range list.GetItems() {
		_, stopErr := s.service.StopPodSandbox(ctx, &runtimeapi.StopPodSandboxRequest{PodSandboxId: sandbox.GetId()})
		_, removeErr := s.service.RemovePodSandbox(ctx, &runtimeapi.RemovePodSandboxRequest{PodSandboxId: sandbox.GetId()})
		err = errors.Join(err, stopErr, removeErr)
	}
	return err
}
