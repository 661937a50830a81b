package fake

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/pleg"
)

const (
	exitCodeStartError = 128
	exitCodeKilled     = 137
	exitCodeUnknown    = 255
)

// Container is one attempt of a container of a [Pod].
type Container struct {
	runtime   *Runtime
	sandbox   *Sandbox
	id        string
	imageID   string
	imageRef  string
	logPath   string
	createdAt int64
	// config is never changed and resources is only replaced, so replies share them.
	config    *runtimeapi.ContainerConfig
	resources *runtimeapi.LinuxContainerResources
	spec      ContainerSpec

	state      runtimeapi.ContainerState
	startedAt  int64
	finishedAt int64
	exit       Exit
	process    pleg.Process
	locks      int
	removed    bool
}

// Exit says how a container ends.
type Exit struct {
	Code int32
	// Reason, such as "OOMKilled", defaults to "Completed" for code 0 and to
	// "Error" for any other.
	Reason  string
	Message string
}

func containerName(s *Sandbox, m *runtimeapi.ContainerMetadata) string {
	pod := s.pod.ref
	return fmt.Sprintf("%s_%s_%s_%s_%d", m.GetName(), pod.Name, pod.Namespace, pod.UID, m.GetAttempt())
}

func (s *Sandbox) createContainer(config *runtimeapi.ContainerConfig) *Container {
	r := s.runtime
	image := config.GetImage().GetImage()
	c := &Container{
		runtime: r, sandbox: s, id: r.newID(), createdAt: r.stamp(), config: config,
		imageID:   "sha256:" + digest(image),
		imageRef:  repository(image) + "@sha256:" + digest("manifest "+image),
		resources: config.GetLinux().GetResources(),
		spec:      ContainerSpec{Name: config.GetMetadata().GetName(), Image: image},
		state:     runtimeapi.ContainerState_CONTAINER_CREATED,
		removed:   s.removed,
	}
	if dir := s.config.GetLogDirectory(); dir != "" && config.GetLogPath() != "" {
		c.logPath = path.Join(dir, config.GetLogPath())
	}
	s.pod.attempts[c.Name()] = c
	if c.removed {
		return c
	}
	s.containers = append(s.containers, c)
	r.containers[c.id] = c
	r.names[containerName(s, config.GetMetadata())] = c.id
	r.announce(s, c.id, runtimeapi.ContainerEventType_CONTAINER_CREATED_EVENT)
	return c
}

// repository is an image's name without its tag or digest.
func repository(image string) string {
	image, _, _ = strings.Cut(image, "@")
	if colon := strings.LastIndex(image, ":"); colon > strings.LastIndex(image, "/") {
		return image[:colon]
	}
	return image
}

// Container returns the container with that whole id, or nil.
func (r *Runtime) Container(id string) *Container {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.containers[id]
}

// ID returns the container's id.
func (c *Container) ID() string { return c.id }

// Name returns the container's name, which all its attempts share.
func (c *Container) Name() string { return c.config.GetMetadata().GetName() }

// Sandbox returns the sandbox that the container was created in.
func (c *Container) Sandbox() *Sandbox { return c.sandbox }

// Status returns a copy of the true status, or nil once the container is removed.
func (c *Container) Status() *runtimeapi.ContainerStatus {
	c.runtime.mu.Lock()
	defer c.runtime.mu.Unlock()
	if c.removed {
		return nil
	}
	return proto.CloneOf(c.status())
}

func (c *Container) in(state runtimeapi.ContainerState) bool { return !c.removed && c.state == state }

// Start starts a created container.
func (c *Container) Start() {
	c.runtime.mu.Lock()
	defer c.runtime.mu.Unlock()
	c.start()
}

func (c *Container) start() {
	if c.in(runtimeapi.ContainerState_CONTAINER_CREATED) {
		c.state = runtimeapi.ContainerState_CONTAINER_RUNNING
		c.startedAt = c.runtime.stamp()
		c.runtime.announce(c.sandbox, c.id, runtimeapi.ContainerEventType_CONTAINER_STARTED_EVENT)
	}
}

// FailStart has a created container fail to start. It exits with code 128 and
// reason "StartError" on containerd or "ContainerCannotRun" on cri-dockerd, and
// on CRI-O it is gone. It sends no event.
func (c *Container) FailStart(message string) {
	c.runtime.mu.Lock()
	defer c.runtime.mu.Unlock()
	c.failStart(message)
}

func (c *Container) failStart(message string) {
	switch {
	case !c.in(runtimeapi.ContainerState_CONTAINER_CREATED):
	case c.runtime.traits.failedStartReason == "":
		c.forget()
	default:
		c.state = runtimeapi.ContainerState_CONTAINER_EXITED
		c.finishedAt = c.runtime.stamp()
		c.exit = Exit{Code: exitCodeStartError, Reason: c.runtime.traits.failedStartReason, Message: message}
	}
}

// Exit ends a running or unknown container with that exit code.
func (c *Container) Exit(code int32) { c.ExitWith(Exit{Code: code}) }

// ExitWith ends a running or unknown container.
func (c *Container) ExitWith(exit Exit) {
	c.runtime.mu.Lock()
	defer c.runtime.mu.Unlock()
	if c.alive() {
		c.sandbox.shim.report(func() { c.end(exit) })
	}
}

func (c *Container) kill() { c.end(Exit{Code: exitCodeKilled}) }

func (c *Container) alive() bool {
	return c.in(runtimeapi.ContainerState_CONTAINER_RUNNING) || c.in(runtimeapi.ContainerState_CONTAINER_UNKNOWN)
}

func (c *Container) end(exit Exit) {
	if !c.alive() {
		return
	}
	usual := "Error"
	if exit.Code == 0 {
		usual = "Completed"
	}
	exit.Reason = cmp.Or(exit.Reason, c.exit.Reason, usual)
	c.state = runtimeapi.ContainerState_CONTAINER_EXITED
	c.finishedAt = c.runtime.stamp()
	c.exit = exit
	c.runtime.announce(c.sandbox, c.id, runtimeapi.ContainerEventType_CONTAINER_STOPPED_EVENT)
}

// SetReason changes the reason alone, as runtimes do when they learn of an OOM
// kill before or after the exit. It sends no event.
func (c *Container) SetReason(reason string) {
	c.runtime.mu.Lock()
	defer c.runtime.mu.Unlock()
	c.exit.Reason = reason
}

// SetUnknown puts the container in the unknown state, as containerd does with
// one that it cannot reload after a restart. It sends no event.
func (c *Container) SetUnknown() {
	c.runtime.mu.Lock()
	defer c.runtime.mu.Unlock()
	c.state = runtimeapi.ContainerState_CONTAINER_UNKNOWN
	c.finishedAt = 0
	c.exit = Exit{}
}

// Resize replaces the container's resources. It sends no event.
func (c *Container) Resize(resources *runtimeapi.LinuxContainerResources) {
	c.runtime.mu.Lock()
	defer c.runtime.mu.Unlock()
	c.resources = proto.CloneOf(resources)
}

// Restart kills the container if it runs, and starts its next attempt in the
// pod's newest sandbox. The old one stays until it is removed.
func (c *Container) Restart() *Container {
	c.runtime.mu.Lock()
	defer c.runtime.mu.Unlock()
	c.kill()
	spec := c.spec
	spec.Resources = c.resources
	next := c.sandbox.pod.newest.createFromSpec(spec)
	next.start()
	return next
}

// Remove kills the container if it runs, and removes it.
func (c *Container) Remove() {
	c.runtime.mu.Lock()
	defer c.runtime.mu.Unlock()
	c.remove()
}

func (c *Container) remove() {
	if !c.removed {
		c.kill()
		c.forget()
		c.runtime.announce(c.sandbox, c.id, runtimeapi.ContainerEventType_CONTAINER_DELETED_EVENT)
	}
}

// forget removes the container without an event.
func (c *Container) forget() {
	c.removed = true
	c.sandbox.containers = without(c.sandbox.containers, c)
	delete(c.runtime.containers, c.id)
	delete(c.runtime.names, containerName(c.sandbox, c.config.GetMetadata()))
}

func (c *Container) listed() *runtimeapi.Container {
	return &runtimeapi.Container{
		Id:           c.id,
		PodSandboxId: c.sandbox.id,
		Metadata:     c.config.GetMetadata(),
		Image:        c.config.GetImage(),
		ImageRef:     c.imageRef,
		ImageId:      c.imageID,
		State:        c.state,
		CreatedAt:    c.createdAt,
		Labels:       c.config.GetLabels(),
		Annotations:  c.config.GetAnnotations(),
	}
}

func (c *Container) status() *runtimeapi.ContainerStatus {
	exit := c.exit
	if c.state == runtimeapi.ContainerState_CONTAINER_UNKNOWN {
		exit = Exit{Code: exitCodeUnknown, Reason: "Unknown"}
	}
	return &runtimeapi.ContainerStatus{
		Id:          c.id,
		Metadata:    c.config.GetMetadata(),
		State:       c.state,
		CreatedAt:   c.createdAt,
		StartedAt:   c.startedAt,
		FinishedAt:  c.finishedAt,
		ExitCode:    exit.Code,
		Reason:      exit.Reason,
		Message:     exit.Message,
		Image:       c.config.GetImage(),
		ImageRef:    c.imageRef,
		ImageId:     c.imageID,
		Labels:      c.config.GetLabels(),
		Annotations: c.config.GetAnnotations(),
		Mounts:      c.config.GetMounts(),
		LogPath:     c.logPath,
		Resources:   &runtimeapi.ContainerResources{Linux: c.resources},
		User:        &runtimeapi.ContainerUser{Linux: &runtimeapi.LinuxContainerUser{SupplementalGroups: []int64{0}}},
	}
}
