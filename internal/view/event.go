package view

import (
	"fmt"
	"strings"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/view/printable"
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

// ContainerRef returns the event's container, which is zero if it has none.
func (e Event) ContainerRef() pleg.ContainerRef {
	if e.Container == nil {
		return pleg.ContainerRef{}
	}
	return pleg.ContainerRef{ID: e.ContainerID, Name: e.ContainerName, Sandbox: e.Sandbox}
}

// EventDetails is [Event.Details] for a generator's event.
func EventDetails(event pleg.Event) string { return NewEvent(event).Details() }

// Details returns the printable remainder of an event: how a container ended, or
// the addresses that a pod has got.
func (e Event) Details() string {
	container := e.ContainerRef()
	switch {
	case e.Type == pleg.PodSync && container.ID == "", e.Type == pleg.ContainerStarted && container.Sandbox:
		return printable.Text(strings.Join(e.PodIPs, ", "))
	case e.Type == pleg.PodSync, e.Type == pleg.ContainerDied && !container.Sandbox:
		return e.exitDetails()
	default:
		return ""
	}
}

func (e Event) exitDetails() string {
	details := "exit unknown"
	if e.ExitCode != nil {
		details = fmt.Sprintf("exit %d", *e.ExitCode)
	}
	if e.Reason != "" {
		details += " (" + printable.Text(e.Reason) + ")"
	}
	return details
}
