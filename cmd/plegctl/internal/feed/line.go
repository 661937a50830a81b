package feed

import (
	"github.com/plegkit/plegkit/informer"
	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/pleg"
)

// Line is one line of plegctl watch. Its JSON keys are public: add to them, but
// never rename or drop one.
type Line struct {
	view.Event
	Initial bool    `json:"initial"`
	Image   string  `json:"image,omitempty"`
	Attempt *uint32 `json:"attempt,omitempty"`
	PID     int     `json:"pid,omitempty"`

	// labels are its pod's, for the filter, and nil if unknown.
	labels map[string]string
}

func containerLine(eventType pleg.EventType, c *informer.Container, initial bool) Line {
	event := pleg.Event{
		Type:      eventType,
		Time:      c.SeenAt,
		Pod:       &pleg.PodStatus{PodRef: c.Pod, IPs: c.IPs},
		Container: pleg.ContainerRef{ID: c.ID, Name: c.Name},
	}
	line := Line{Event: view.NewEvent(event), Initial: initial, Image: c.Image, Attempt: &c.Attempt, PID: c.PID, labels: c.PodLabels}
	if eventType == pleg.ContainerDied || eventType == pleg.PodSync {
		line.Reason = c.Exit.Reason
		if c.Exit.Known {
			line.ExitCode = &c.Exit.Code
		}
	}
	return line
}
