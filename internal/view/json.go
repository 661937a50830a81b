// Package view is how events, problems and timings are shown: their JSON keys
// and their wording. The debug page and plegctl share it, so that they agree.
package view

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/plegkit/plegkit/internal/view/printable"
	"github.com/plegkit/plegkit/pleg"
)

// The keys in this file are public: add to them, but never rename or drop one.

// Pod holds the keys that name a pod.
type Pod struct {
	UID       string `json:"podUID"`
	Namespace string `json:"namespace"`
	Name      string `json:"pod"`
}

// Container holds the keys that name a container or a sandbox.
type Container struct {
	ContainerID   string `json:"containerID"`
	ContainerName string `json:"container"`
	Sandbox       bool   `json:"sandbox"`
}

func newContainer(ref pleg.ContainerRef) *Container {
	if ref == (pleg.ContainerRef{}) {
		return nil
	}
	return &Container{ContainerID: ref.ID, ContainerName: ref.Name, Sandbox: ref.Sandbox}
}

// Problem is a [pleg.Problem].
type Problem struct {
	Reason     pleg.Reason `json:"reason"`
	Since      time.Time   `json:"since"`
	AgeSeconds float64     `json:"ageSeconds"`
	*Pod
	*Container
	Call  pleg.Call `json:"call,omitempty"`
	Error string    `json:"error"`
	// ExitCode is that of a process that has gone, where the kernel tells.
	ExitCode *int32      `json:"exitCode,omitempty"`
	Cause    pleg.Reason `json:"cause,omitempty"`
	Evidence *Evidence   `json:"evidence,omitempty"`
}

// Incident is a [pleg.Incident]. Its ageSeconds is that at its end.
type Incident struct {
	Problem
	Ended           time.Time `json:"ended"`
	DurationSeconds float64   `json:"durationSeconds"`
}

// NewIncident converts an incident.
func NewIncident(incident pleg.Incident) Incident {
	ended := incident.Since.Add(incident.Duration)
	return Incident{Problem: NewProblems([]pleg.Problem{incident.Problem}, ended)[0], Ended: ended.UTC(), DurationSeconds: incident.Duration.Seconds()}
}

// NewProblems converts problems as they stand at now.
func NewProblems(problems []pleg.Problem, now time.Time) []Problem {
	return Map(problems, func(problem pleg.Problem) Problem {
		out := Problem{
			Reason:     problem.Reason,
			Since:      problem.Since.UTC(),
			AgeSeconds: now.Sub(problem.Since).Seconds(),
			Container:  newContainer(problem.Container),
			Call:       problem.Call,
			Error:      Message(problem.Err),
			Cause:      problem.Cause,
			Evidence:   NewEvidence(problem.Evidence),
		}
		var gone *pleg.ProcessGoneError
		if errors.As(problem.Err, &gone) && gone.Exit.CodeKnown {
			code := gone.Exit.Code
			out.ExitCode = &code
		}
		if HasSubject(problem) {
			pod := Pod(problem.Pod)
			out.Pod = &pod
		}
		return out
	})
}

// Timing holds the keys that time a call.
type Timing struct {
	Start           time.Time `json:"start"`
	DurationSeconds float64   `json:"durationSeconds"`
	Error           string    `json:"error,omitempty"`
}

// NewTiming converts the outcome of a call.
func NewTiming(start time.Time, duration time.Duration, err error) Timing {
	return Timing{Start: start.UTC(), DurationSeconds: duration.Seconds(), Error: Message(err)}
}

// Inspection is a [pleg.InspectTiming].
type Inspection struct {
	Pod
	*Container
	Call pleg.Call `json:"call"`
	Timing
}

// NewInspection converts a status call.
func NewInspection(call pleg.InspectTiming) Inspection {
	return Inspection{
		Pod:       Pod(call.Pod),
		Container: newContainer(call.Container),
		Call:      call.Call,
		Timing:    NewTiming(call.Start, call.Duration, call.Err),
	}
}

// Map converts each item. Its result is never nil, so JSON has [] and not null.
func Map[In, Out any](items []In, convert func(In) Out) []Out {
	out := make([]Out, len(items))
	for i, item := range items {
		out[i] = convert(item)
	}
	return out
}

// WriteJSONLine writes value as one line, in one write.
func WriteJSONLine(w io.Writer, value any) error {
	encoded, err := json.Marshal(value)
	return writeEncoded(w, encoded, err)
}

// WriteJSON writes value indented, in one write.
func WriteJSON(w io.Writer, value any) error {
	encoded, err := json.MarshalIndent(value, "", "  ")
	return writeEncoded(w, encoded, err)
}

func writeEncoded(w io.Writer, encoded []byte, err error) error {
	if err != nil {
		return fmt.Errorf("encode JSON: %w", err)
	}
	_, err = w.Write(append(printable.JSON(encoded), '\n'))
	return err
}
