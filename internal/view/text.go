package view

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/plegkit/plegkit/internal/view/printable"
	"github.com/plegkit/plegkit/pleg"
)

// Message returns the error's text as it is, and "" for nil.
func Message(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// Cause returns a printable error without the pod and the container, for rows
// that name them already.
func Cause(err error) string {
	// A wrapped InspectError names a blocked list's culprit, so keep the whole message.
	var inspectErr *pleg.InspectError
	if errors.As(err, &inspectErr) && inspectErr.Error() == err.Error() {
		err = inspectErr.Err
	}
	var gone *pleg.ProcessGoneError
	if errors.As(err, &gone) && gone.Error() == err.Error() {
		return goneCause(gone)
	}
	return printable.Text(Message(err))
}

func goneCause(gone *pleg.ProcessGoneError) string {
	cause := "its process exited"
	if !gone.ExitedAt.IsZero() {
		cause += " at " + gone.ExitedAt.UTC().Format(time.RFC3339)
	}
	if gone.Exit.CodeKnown {
		cause += fmt.Sprintf(" with code %d", gone.Exit.Code)
	}
	return cause + ", and the runtime says that it runs"
}

// HasSubject reports whether the problem names a pod or a container.
func HasSubject(problem pleg.Problem) bool {
	return problem.Pod != pleg.PodRef{} || problem.Container != pleg.ContainerRef{}
}

// Summary returns a printable reason, call and cause.
func Summary(problem pleg.Problem) string {
	cause := Cause(problem.Err)
	if !strings.Contains(cause, string(problem.Call)) {
		cause = string(problem.Call) + ": " + cause
	}
	return string(problem.Reason) + ": " + cause
}

// RuntimeName returns a printable name and version.
func RuntimeName(name, version string) string {
	return printable.Text(cmp.Or(strings.TrimSpace(name+" "+version), "unknown"))
}

// PodName returns a printable namespace/name, or the best there is instead.
func PodName(pod pleg.PodRef) string {
	switch {
	case pod.Name != "":
		return printable.Text(pod.Namespace + "/" + pod.Name)
	case pod.UID != "":
		return printable.Text(pod.UID)
	default:
		return "-"
	}
}

// ContainerName returns a printable name for a container or a sandbox.
func ContainerName(container pleg.ContainerRef) string {
	switch {
	case container.Sandbox:
		return "(sandbox)"
	case container.Name != "":
		return printable.Text(container.Name)
	default:
		return "-"
	}
}

// Duration rounds d to about three digits.
func Duration(d time.Duration) string {
	unit := time.Microsecond
	for d >= 1000*unit && unit < time.Second {
		unit *= 10
	}
	// "µ" is not ASCII.
	return strings.Replace(d.Round(unit).String(), "µ", "u", 1)
}

// VerdictBytes is how much of a plugin's output node-problem-detector keeps.
const VerdictBytes = 80

// LongestLag returns the lag of the subscriber that is furthest behind.
func LongestLag(events pleg.EventReport) (lag time.Duration) {
	for _, subscriber := range events.Subscribers {
		lag = max(lag, subscriber.Lag)
	}
	return lag
}

// Line is [Summary] followed by the pod, the container and its whole id, and by any cause.
func Line(problem pleg.Problem) string {
	line := Summary(problem)
	if HasSubject(problem) {
		line += " " + Subject(problem)
	}
	if problem.Cause != "" {
		line += ", because of " + string(problem.Cause)
	}
	return line
}

// Subject names the pod, the container and its whole id, in parentheses.
func Subject(problem pleg.Problem) string {
	return fmt.Sprintf("(pod %s, container %s, id %s)", PodName(problem.Pod), ContainerName(problem.Container), printable.Text(problem.Container.ID))
}
