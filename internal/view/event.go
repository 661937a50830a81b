package view

import (
	"fmt"
	"strings"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/printable"
	"github.com/plegkit/plegkit/pleg"
)

// The keys in this file are public: add to them, but never rename or drop one.

// Event is a [pleg.Event].
type Event struct {
	Time time.Time      `json:"time"`
	Type pleg.EventType `json:"type"`
	Pod
	*Container
	ExitCode *int32   `json:"exitCode,omitempty"`
	Reason   string   `json:"reason,omitempty"`
	PodIPs   []string `json:"podIPs,omitempty"`
}

// NewEvent converts an event.
func NewEvent(event pleg.Event) Event {
	out := Event{
		Time:      event.Time.UTC(),
		Type:      event.Type,
		Pod:       Pod(event.Pod.PodRef),
		Container: newContainer(event.Container),
		PodIPs:    event.Pod.IPs,
	}
	if event.Type == pleg.ContainerDied && event.Status.GetState() == runtimeapi.ContainerState_CONTAINER_EXITED {
		exitCode := event.Status.GetExitCode()
		out.ExitCode = &exitCode
		out.Reason = event.Status.GetReason()
	}
	return out
}

// EventDetails returns the printable remainder of an event: how a container
// ended, or the addresses that a pod has got.
func EventDetails(event pleg.Event) string {
	if shown := NewEvent(event); shown.ExitCode != nil {
		details := fmt.Sprintf("exit %d", *shown.ExitCode)
		if shown.Reason != "" {
			details += " (" + printable.Text(shown.Reason) + ")"
		}
		return details
	}
	if event.Type == pleg.PodSync || event.Type == pleg.ContainerStarted && event.Container.Sandbox {
		return printable.Text(strings.Join(event.Pod.IPs, ", "))
	}
	return ""
}
