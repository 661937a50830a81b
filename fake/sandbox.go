package fake

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Sandbox is one sandbox of a [Pod].
type Sandbox struct {
	runtime   *Runtime
	pod       *Pod
	id        string
	handler   string
	createdAt int64
	// config is never changed, so replies share its parts.
	config *runtimeapi.PodSandboxConfig

	state      runtimeapi.PodSandboxState
	ips        []string
	containers []*Container
	shim       shim
	removed    bool
}

func sandboxName(m *runtimeapi.PodSandboxMetadata) string {
	return fmt.Sprintf("%s_%s_%s_%d", m.GetName(), m.GetNamespace(), m.GetUid(), m.GetAttempt())
}

func (p *Pod) runSandbox(config *runtimeapi.PodSandboxConfig, handler string) *Sandbox {
	r := p.runtime
	s := &Sandbox{
		runtime: r, pod: p, id: r.newID(), handler: handler, createdAt: r.stamp(), config: config,
		state: runtimeapi.PodSandboxState_SANDBOX_READY,
	}
	s.ips = s.allocateIPs()
	p.sandboxes = append(p.sandboxes, s)
	p.newest = s
	r.pods[podKey(p.ref)] = p
	r.sandboxes[s.id] = s
	r.names[sandboxName(config.GetMetadata())] = s.id
	if !r.traits.eventsNeedSandbox {
		r.announce(s, s.id, runtimeapi.ContainerEventType_CONTAINER_CREATED_EVENT)
	}
	r.announce(s, s.id, runtimeapi.ContainerEventType_CONTAINER_STARTED_EVENT)
	return s
}

func (s *Sandbox) namespaces() *runtimeapi.NamespaceOption {
	return s.config.GetLinux().GetSecurityContext().GetNamespaceOptions()
}

func (s *Sandbox) allocateIPs() []string {
	spec := &s.pod.spec
	if spec.NoIPs || s.namespaces().GetNetwork() == runtimeapi.NamespaceMode_NODE {
		return nil
	}
	if len(spec.IPs) > 0 {
		return spec.IPs
	}
	n := s.runtime.ipSerial
	s.runtime.ipSerial++
	subnet := n / 253
	host := n%253 + 2
	ips := []string{fmt.Sprintf("10.%d.%d.%d", (88+subnet/256)%256, subnet%256, host)}
	if spec.DualStack {
		ips = append(ips, fmt.Sprintf("fd00:88:%x::%x", subnet%0xffff+1, host))
	}
	return ips
}

// ID returns the sandbox's id.
func (s *Sandbox) ID() string { return s.id }

// Status returns a copy of the true status, or nil once the sandbox is removed.
func (s *Sandbox) Status() *runtimeapi.PodSandboxStatus {
	s.runtime.mu.Lock()
	defer s.runtime.mu.Unlock()
	if s.removed {
		return nil
	}
	return proto.CloneOf(s.status())
}

// SetIPs replaces the sandbox's addresses, which need not be valid. It sends
// no event.
func (s *Sandbox) SetIPs(ips ...string) {
	s.runtime.mu.Lock()
	defer s.runtime.mu.Unlock()
	s.ips = slices.Clone(ips)
}

// CreateContainer creates a container in this sandbox, ready or not. In a
// sandbox that has been removed, the container is removed from the start.
func (s *Sandbox) CreateContainer(spec ContainerSpec) *Container {
	s.runtime.mu.Lock()
	defer s.runtime.mu.Unlock()
	return s.createFromSpec(spec.clone())
}

func (s *Sandbox) createFromSpec(spec ContainerSpec) *Container {
	if spec.Name == "" {
		spec.Name = s.pod.unusedName()
	}
	var attempt uint32
	if last := s.pod.attempts[spec.Name]; last != nil {
		attempt = last.config.GetMetadata().GetAttempt() + 1
	}
	container := s.createContainer(spec.config(s.pod.ref, attempt))
	container.spec = spec
	return container
}

// Stop kills the sandbox's running containers and makes it not ready, as
// StopPodSandbox does. On containerd its IPs go too.
func (s *Sandbox) Stop() {
	s.runtime.mu.Lock()
	defer s.runtime.mu.Unlock()
	s.stop()
}

func (s *Sandbox) stop() {
	for _, container := range s.containers {
		container.kill()
	}
	s.die()
	if !s.runtime.traits.keepsIPs {
		s.ips = nil
	}
}

// Die makes the sandbox not ready and leaves its containers and IPs alone, as
// when its pause process is killed.
func (s *Sandbox) Die() {
	s.runtime.mu.Lock()
	defer s.runtime.mu.Unlock()
	s.shim.report(s.die)
}

func (s *Sandbox) die() {
	if s.state == runtimeapi.PodSandboxState_SANDBOX_READY {
		s.state = runtimeapi.PodSandboxState_SANDBOX_NOTREADY
		s.runtime.announce(s, s.id, runtimeapi.ContainerEventType_CONTAINER_STOPPED_EVENT)
	}
}

// Remove stops the sandbox and removes it with its containers, as
// RemovePodSandbox does.
func (s *Sandbox) Remove() {
	s.runtime.mu.Lock()
	defer s.runtime.mu.Unlock()
	s.remove()
}

// RemoveLeavingCheckpoint removes the sandbox behind the runtime's back, as
// "docker rm" does. cri-dockerd then still has its checkpoint, and until
// RemovePodSandbox is called it lists that for a nil filter, though not for an
// empty one: not ready, with no UID or labels, and with a status that fails. On
// the other profiles it is [Sandbox.Remove].
func (s *Sandbox) RemoveLeavingCheckpoint() {
	r := s.runtime
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.traits.keepsCheckpoints && !s.removed {
		r.checkpoints[s.id] = &runtimeapi.PodSandbox{
			Id:       s.id,
			Metadata: &runtimeapi.PodSandboxMetadata{Name: s.pod.ref.Name, Namespace: s.pod.ref.Namespace},
			State:    runtimeapi.PodSandboxState_SANDBOX_NOTREADY,
		}
	}
	s.remove()
}

func (s *Sandbox) remove() {
	if s.removed {
		return
	}
	r := s.runtime
	pod := s.pod
	s.stop()
	for _, container := range slices.Clone(s.containers) {
		if r.traits.eventsNeedSandbox {
			container.forget()
		} else {
			container.remove()
		}
	}
	s.removed = true
	pod.sandboxes = without(pod.sandboxes, s)
	delete(r.sandboxes, s.id)
	delete(r.names, sandboxName(s.config.GetMetadata()))
	if len(pod.sandboxes) == 0 {
		delete(r.pods, podKey(pod.ref))
	}
	if !r.traits.eventsNeedSandbox {
		r.announce(s, s.id, runtimeapi.ContainerEventType_CONTAINER_DELETED_EVENT)
	}
}

func (s *Sandbox) listed() *runtimeapi.PodSandbox {
	return &runtimeapi.PodSandbox{
		Id:             s.id,
		Metadata:       s.config.GetMetadata(),
		State:          s.state,
		CreatedAt:      s.createdAt,
		Labels:         s.config.GetLabels(),
		Annotations:    s.config.GetAnnotations(),
		RuntimeHandler: s.handler,
	}
}

func (s *Sandbox) status() *runtimeapi.PodSandboxStatus {
	network := &runtimeapi.PodSandboxNetworkStatus{}
	for i, ip := range s.ips {
		if i == 0 {
			network.Ip = ip
		} else {
			network.AdditionalIps = append(network.AdditionalIps, &runtimeapi.PodIP{Ip: ip})
		}
	}
	return &runtimeapi.PodSandboxStatus{
		Id:             s.id,
		Metadata:       s.config.GetMetadata(),
		State:          s.state,
		CreatedAt:      s.createdAt,
		Network:        network,
		Linux:          &runtimeapi.LinuxPodSandboxStatus{Namespaces: &runtimeapi.Namespace{Options: s.namespaces()}},
		Labels:         s.config.GetLabels(),
		Annotations:    s.config.GetAnnotations(),
		RuntimeHandler: s.handler,
	}
}

func without[T comparable](items []T, gone T) []T {
	return slices.DeleteFunc(items, func(item T) bool { return item == gone })
}
