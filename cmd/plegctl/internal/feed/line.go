package feed

import (
	"cmp"
	"time"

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
}

// eventLine makes a line of the generator's event. The informer's view may be nil.
func eventLine(event pleg.Event, c *informer.Container) Line {
	line := Line{Event: view.NewEvent(event), Initial: event.Initial}
	if c != nil {
		line.describe(c)
	} else if status := event.Status; status != nil {
		image := cmp.Or(status.GetImage().GetUserSpecifiedImage(), status.GetImage().GetImage())
		line.describe(&informer.Container{Image: image, Attempt: status.GetMetadata().GetAttempt()})
	}
	return line
}

// informerLine makes a line of what only the informer knows.
func informerLine(eventType pleg.EventType, c *informer.Container) Line {
	line := Line{Event: view.NewEvent(pleg.Event{
		Type:      eventType,
		Time:      time.Now(),
		Pod:       &pleg.PodStatus{PodRef: c.Pod, IPs: c.IPs},
		Container: pleg.ContainerRef{ID: c.ID, Name: c.Name},
	})}
	line.describe(c)
	return line
}

func (l *Line) describe(c *informer.Container) {
	l.Image = c.Image
	l.Attempt = &c.Attempt
	l.PID = c.PID
}

// exit is how a line says that a container ended. A nil code is unknown.
type exit struct {
	code   *int32
	reason string
}

// completedBy adds the informer's view, and reports whether that says anything new.
func (e exit) completedBy(known informer.Exit) (completed exit, changed bool) {
	completed = e
	if known.Known && (e.code == nil || *e.code != known.Code) {
		completed.code = &known.Code
	}
	// The informer's call may be older than the event that had this reason.
	if e.reason != informer.ReasonOOMKilled {
		completed.reason = cmp.Or(known.Reason, e.reason)
	}
	return completed, completed != e
}
