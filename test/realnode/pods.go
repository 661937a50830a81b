package realnode

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const maxMessageSize = 128 << 20

// Connect returns a plain connection to a CRI endpoint that is quick to notice
// a runtime's return.
func Connect(endpoint string, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	return grpc.NewClient(endpoint, append(options,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessageSize)),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1, MaxDelay: 50 * time.Millisecond},
			MinConnectTimeout: 20 * time.Second,
		}),
	)...)
}

// Pods runs pods through CRI, labelled as the kubelet labels them.
type Pods struct {
	// Runtime is for the calls that have no helper.
	Runtime runtimeapi.RuntimeServiceClient
	// Conn is for the calls that Runtime lacks.
	Conn grpc.ClientConnInterface
	// CgroupParent is that of every pod. Under systemd it must be a slice.
	CgroupParent string
}

// NewPods works on any CRI runtime that has [Image].
func NewPods(conn grpc.ClientConnInterface) *Pods {
	return &Pods{Runtime: runtimeapi.NewRuntimeServiceClient(conn), Conn: conn, CgroupParent: "/pods"}
}

// PodSpec describes a sandbox. Only Name is required.
type PodSpec struct {
	Name string
	// Namespace is "default" unless set.
	Namespace string
	// UID is "uid-" and the name unless set.
	UID     string
	Attempt uint32
	// HostNetwork gives the pod no address, and makes it quicker to start.
	HostNetwork bool
	Annotations map[string]string
}

// Pod is a sandbox that has been run.
type Pod struct {
	PodSpec
	SandboxID string
	config    *runtimeapi.PodSandboxConfig
}

// ContainerSpec describes a container. Only Name is required.
type ContainerSpec struct {
	Name    string
	Attempt uint32
	// Command sleeps for ever unless set.
	Command     []string
	Mounts      []*runtimeapi.Mount
	Resources   *runtimeapi.LinuxContainerResources
	Annotations map[string]string
}

// RunPod creates and starts a sandbox.
func (p *Pods) RunPod(ctx context.Context, spec PodSpec) (*Pod, error) {
	if spec.Namespace == "" {
		spec.Namespace = "default"
	}
	if spec.UID == "" {
		spec.UID = "uid-" + spec.Name
	}
	pod := &Pod{PodSpec: spec}
	pod.config = &runtimeapi.PodSandboxConfig{
		Metadata:    &runtimeapi.PodSandboxMetadata{Name: spec.Name, Namespace: spec.Namespace, Uid: spec.UID, Attempt: spec.Attempt},
		Labels:      pod.labels(),
		Annotations: map[string]string{"kubernetes.io/config.source": "api"},
		Linux: &runtimeapi.LinuxPodSandboxConfig{
			CgroupParent:    p.CgroupParent,
			SecurityContext: &runtimeapi.LinuxSandboxSecurityContext{NamespaceOptions: pod.namespaces()},
		},
	}
	maps.Copy(pod.config.Annotations, spec.Annotations)
	reply, err := p.Runtime.RunPodSandbox(ctx, &runtimeapi.RunPodSandboxRequest{Config: pod.config})
	if err != nil {
		return nil, fmt.Errorf("run pod %s: %w", spec.Name, err)
	}
	pod.SandboxID = reply.GetPodSandboxId()
	return pod, nil
}

func (pod *Pod) labels() map[string]string {
	return map[string]string{
		"io.kubernetes.pod.name":      pod.Name,
		"io.kubernetes.pod.namespace": pod.Namespace,
		"io.kubernetes.pod.uid":       pod.UID,
	}
}

func (pod *Pod) namespaces() *runtimeapi.NamespaceOption {
	option := &runtimeapi.NamespaceOption{Pid: runtimeapi.NamespaceMode_CONTAINER}
	if pod.HostNetwork {
		option.Network = runtimeapi.NamespaceMode_NODE
	}
	return option
}

// CreateContainer creates a container and returns its id.
func (p *Pods) CreateContainer(ctx context.Context, pod *Pod, spec ContainerSpec) (string, error) {
	config := &runtimeapi.ContainerConfig{
		Metadata: &runtimeapi.ContainerMetadata{Name: spec.Name, Attempt: spec.Attempt},
		Image:    &runtimeapi.ImageSpec{Image: Image},
		Command:  spec.Command,
		Mounts:   spec.Mounts,
		Labels:   pod.labels(),
		Annotations: map[string]string{
			"io.kubernetes.container.hash":                     "5f3c9a1e",
			"io.kubernetes.container.restartCount":             strconv.FormatUint(uint64(spec.Attempt), 10),
			"io.kubernetes.container.terminationMessagePath":   "/dev/termination-log",
			"io.kubernetes.container.terminationMessagePolicy": "File",
			"io.kubernetes.pod.terminationGracePeriod":         "30",
		},
		Linux: &runtimeapi.LinuxContainerConfig{
			Resources:       spec.Resources,
			SecurityContext: &runtimeapi.LinuxContainerSecurityContext{NamespaceOptions: pod.namespaces()},
		},
	}
	config.Labels["io.kubernetes.container.name"] = spec.Name
	maps.Copy(config.Annotations, spec.Annotations)
	reply, err := p.Runtime.CreateContainer(ctx, &runtimeapi.CreateContainerRequest{
		PodSandboxId: pod.SandboxID, Config: config, SandboxConfig: pod.config,
	})
	return reply.GetContainerId(), describe(err, "create container", pod.Name+"/"+spec.Name)
}

// RunContainer creates and starts a container, and returns its id.
func (p *Pods) RunContainer(ctx context.Context, pod *Pod, spec ContainerSpec) (string, error) {
	id, err := p.CreateContainer(ctx, pod, spec)
	if err != nil {
		return "", err
	}
	return id, p.StartContainer(ctx, id)
}

// StartContainer starts a created container.
func (p *Pods) StartContainer(ctx context.Context, id string) error {
	_, err := p.Runtime.StartContainer(ctx, &runtimeapi.StartContainerRequest{ContainerId: id})
	return describe(err, "start container", id)
}

// KillContainer stops a container with no grace, so that it exits with 137.
func (p *Pods) KillContainer(ctx context.Context, id string) error {
	_, err := p.Runtime.StopContainer(ctx, &runtimeapi.StopContainerRequest{ContainerId: id})
	return describe(err, "kill container", id)
}

// RemoveContainer removes a container, and kills it first if it runs.
func (p *Pods) RemoveContainer(ctx context.Context, id string) error {
	_, err := p.Runtime.RemoveContainer(ctx, &runtimeapi.RemoveContainerRequest{ContainerId: id})
	return describe(err, "remove container", id)
}

// StopPod kills a sandbox and its containers, and takes down its network.
func (p *Pods) StopPod(ctx context.Context, pod *Pod) error {
	_, err := p.Runtime.StopPodSandbox(ctx, &runtimeapi.StopPodSandboxRequest{PodSandboxId: pod.SandboxID})
	return describe(err, "stop pod", pod.Name)
}

// RemovePod stops a sandbox and removes it with its containers.
func (p *Pods) RemovePod(ctx context.Context, pod *Pod) error {
	if err := p.StopPod(ctx, pod); err != nil {
		return err
	}
	_, err := p.Runtime.RemovePodSandbox(ctx, &runtimeapi.RemovePodSandboxRequest{PodSandboxId: pod.SandboxID})
	return describe(err, "remove pod", pod.Name)
}

func describe(err error, action, subject string) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s: %w", action, subject, err)
}
