package oddreplies

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const podUIDLabel = "io.kubernetes.pod.uid"

func oddities() []oddity {
	return slices.Concat(missingFields(), oddValues(), oddTimes(), duplicates(), oddEvents())
}

func missingFields() []oddity {
	return []oddity{
		{name: "nil container", container: func(*listedContainer) []*listedContainer { return []*listedContainer{nil} }},
		{name: "nil sandbox", sandbox: func(*listedSandbox) []*listedSandbox { return []*listedSandbox{nil} }},
		{name: "empty container", container: editItem((*listedContainer).Reset)},
		{name: "empty sandbox", sandbox: editItem((*listedSandbox).Reset)},
		{name: "container without id", container: editItem(func(c *listedContainer) { c.Id = "" })},
		{name: "sandbox without id", sandbox: editItem(func(s *listedSandbox) { s.Id = "" })},
		{name: "container without metadata", container: editItem(func(c *listedContainer) { c.Metadata = nil })},
		{name: "sandbox without metadata", sandbox: editItem(func(s *listedSandbox) { s.Metadata = nil })},
		{name: "container with empty metadata", container: editItem(func(c *listedContainer) { c.Metadata.Reset() })},
		{name: "sandbox with empty metadata", sandbox: editItem(func(s *listedSandbox) { s.Metadata.Reset() })},
		{name: "container without image", container: editItem(func(c *listedContainer) { c.Image = nil })},
		{name: "container with empty image", container: editItem(func(c *listedContainer) { c.Image, c.ImageRef = &runtimeapi.ImageSpec{}, "" })},
		{name: "container without labels", container: editItem(func(c *listedContainer) { c.Labels, c.Annotations = nil, nil })},
		{name: "sandbox without labels", sandbox: editItem(func(s *listedSandbox) { s.Labels, s.Annotations = nil, nil })},
		{name: "container without sandbox id", container: editItem(func(c *listedContainer) { c.PodSandboxId = "" })},
		{name: "containers without their sandbox", sandbox: func(*listedSandbox) []*listedSandbox { return nil }},
		{name: "nil container status", containerStatus: func(*containerStatus) *containerStatus { return nil }},
		{name: "nil sandbox status", sandboxStatus: func(*sandboxStatus) *sandboxStatus { return nil }},
		{name: "empty container status", containerStatus: edit((*containerStatus).Reset)},
		{name: "empty sandbox status", sandboxStatus: edit((*sandboxStatus).Reset)},
		{name: "container status without metadata", containerStatus: edit(func(s *containerStatus) { s.Metadata = nil })},
		{name: "sandbox status without metadata", sandboxStatus: edit(func(s *sandboxStatus) { s.Metadata = nil })},
		{name: "container status without image", containerStatus: edit(func(s *containerStatus) { s.Image, s.ImageRef = nil, "" })},
		{name: "container status with a nil mount", containerStatus: edit(func(s *containerStatus) { s.Mounts = []*runtimeapi.Mount{nil} })},
		{name: "sandbox status without network", sandboxStatus: edit(func(s *sandboxStatus) { s.Network, s.Linux = nil, nil })},
	}
}

func oddValues() []oddity {
	huge := map[string]string{podUIDLabel: oddUID, "huge": strings.Repeat("x", 4<<20)}
	for i := range 200 {
		huge[fmt.Sprint("label-", i)] = "x"
	}
	unparsable := map[string]string{
		"io.kubernetes.container.hash":         "not hex",
		"io.kubernetes.container.restartCount": "-99999999999999999999",
		"io.kubernetes.container.ports":        "{",
		"kubernetes.io/config.source":          "\x00",
	}
	return []oddity{
		{name: "unknown container state in the list", container: editItem(func(c *listedContainer) { c.State = 99 })},
		{name: "unknown sandbox state in the list", sandbox: editItem(func(s *listedSandbox) { s.State = -1 })},
		{name: "unknown container state in the status", containerStatus: edit(func(s *containerStatus) { s.State = -1 })},
		{name: "unknown sandbox state in the status", sandboxStatus: edit(func(s *sandboxStatus) { s.State = 99 })},
		{name: "status never agrees with the list", containerStatus: edit(func(s *containerStatus) { s.State = runtimeapi.ContainerState_CONTAINER_CREATED })},
		{name: "status of another container", containerStatus: edit(func(s *containerStatus) { s.Id = "another" })},
		{name: "status of another sandbox", sandboxStatus: edit(func(s *sandboxStatus) { s.Id = "another" })},
		{name: "container that has no status", container: editItem(func(c *listedContainer) { c.Id = "phantom" })},
		{name: "sandbox that has no status", sandbox: editItem(func(s *listedSandbox) { s.Id = "phantom" })},
		{name: "container of an unknown sandbox", container: editItem(func(c *listedContainer) { c.PodSandboxId = "phantom" })},
		{name: "container of an unknown pod", container: editItem(func(c *listedContainer) { c.Labels[podUIDLabel] = "phantom" })},
		{name: "container labelled for the other pod", container: editItem(func(c *listedContainer) { c.Labels[podUIDLabel] = otherUID })},
		{name: "sandbox whose label and metadata differ", sandbox: editItem(func(s *listedSandbox) { s.Metadata.Uid = "phantom" })},
		{name: "unparsable IP", sandboxStatus: edit(func(s *sandboxStatus) { s.Network.Ip = "10.0.0.256" })},
		{name: "unparsable additional IPs", sandboxStatus: edit(func(s *sandboxStatus) {
			s.Network.AdditionalIps = []*runtimeapi.PodIP{nil, {}, {Ip: "fe80::1%"}}
		})},
		{
			name:            "unparsable annotations",
			container:       editItem(func(c *listedContainer) { c.Annotations = unparsable }),
			sandbox:         editItem(func(s *listedSandbox) { s.Annotations = unparsable }),
			containerStatus: edit(func(s *containerStatus) { s.Annotations = unparsable }),
		},
		{
			name:            "huge labels",
			container:       editItem(func(c *listedContainer) { c.Labels = huge }),
			sandbox:         editItem(func(s *listedSandbox) { s.Labels = huge }),
			containerStatus: edit(func(s *containerStatus) { s.Labels = huge }),
		},
		{
			name:      "names that are not text",
			container: editItem(func(c *listedContainer) { c.Metadata.Name = "\x1b[2J\xff%s" }),
			sandbox:   editItem(func(s *listedSandbox) { s.Metadata.Name, s.Metadata.Attempt = "\x00\n", math.MaxUint32 }),
		},
	}
}

func oddTimes() []oddity {
	var all []oddity
	for _, at := range []int64{0, math.MinInt64, math.MaxInt64} {
		all = append(all, oddity{
			name:            fmt.Sprint("all times ", at),
			container:       editItem(func(c *listedContainer) { c.CreatedAt = at }),
			sandbox:         editItem(func(s *listedSandbox) { s.CreatedAt = at }),
			containerStatus: edit(func(s *containerStatus) { s.CreatedAt, s.StartedAt, s.FinishedAt = at, at, at }),
			sandboxStatus:   edit(func(s *sandboxStatus) { s.CreatedAt = at }),
			event:           edit(func(e *streamEvent) { e.CreatedAt = at }),
		})
	}
	return all
}

// twice lists an item again, with a change to the second.
func twice[T proto.Message](change func(T)) func(T) []T {
	return func(item T) []T {
		second := proto.CloneOf(item)
		change(second)
		return []T{item, second}
	}
}

func duplicates() []oddity {
	return []oddity{
		{name: "container twice", container: twice(func(*listedContainer) {})},
		{name: "sandbox twice", sandbox: twice(func(*listedSandbox) {})},
		{name: "container in two states", container: twice(func(c *listedContainer) { c.State = runtimeapi.ContainerState_CONTAINER_EXITED })},
		{name: "sandbox in two states", sandbox: twice(func(s *listedSandbox) { s.State = runtimeapi.PodSandboxState_SANDBOX_NOTREADY })},
		{name: "container in two pods", container: twice(func(c *listedContainer) { c.Labels[podUIDLabel] = otherUID })},
		{name: "sandbox in two pods", sandbox: twice(func(s *listedSandbox) { s.Metadata.Uid = otherUID })},
		{name: "container with its sandbox's id", container: editItem(func(c *listedContainer) { c.Id = c.PodSandboxId })},
	}
}

func oddEvents() []oddity {
	return []oddity{
		{name: "nil events", event: func(*streamEvent) *streamEvent { return nil }},
		{name: "empty events", event: edit((*streamEvent).Reset)},
		{name: "events without id", event: edit(func(e *streamEvent) { e.ContainerId = "" })},
		{name: "events of an unknown id", event: edit(func(e *streamEvent) { e.ContainerId = "phantom" })},
		{name: "events of an unknown type", event: edit(func(e *streamEvent) { e.ContainerEventType = 99 })},
		{name: "events that all say deleted", event: edit(func(e *streamEvent) {
			e.ContainerEventType = runtimeapi.ContainerEventType_CONTAINER_DELETED_EVENT
		})},
		{name: "events with empty payloads", event: edit(func(e *streamEvent) {
			e.PodSandboxStatus, e.ContainersStatuses = &sandboxStatus{}, []*containerStatus{nil, {}}
		})},
		{name: "events of the wrong pod", event: edit(func(e *streamEvent) {
			e.PodSandboxStatus = &sandboxStatus{Metadata: &runtimeapi.PodSandboxMetadata{Uid: "phantom"}}
		})},
	}
}
