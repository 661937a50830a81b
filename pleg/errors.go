package pleg

import (
	"errors"
	"fmt"
	"time"
)

var (
	// ErrAlreadyStarted is returned by a second call of [Generator.Run].
	ErrAlreadyStarted = errors.New("pleg has already been started")
	// ErrStopped says that [Generator.Run] has returned.
	ErrStopped = errors.New("pleg has stopped")
	// ErrStuck is the cause of a call that has not answered in time.
	ErrStuck = errors.New("no answer from the runtime")
	// ErrTooLarge is the cause of a reply that is past a limit on its size.
	ErrTooLarge = errors.New("reply is too large")
	// ErrInvalidReply is the cause of a reply that cannot be used, such as a
	// missing status or the status of another container.
	ErrInvalidReply = errors.New("invalid reply from the runtime")
	// ErrStreamShared is why the event stream is left closed on a runtime that
	// gives each event to one subscriber. The cause for any other stream that only
	// [Options.AllowSharedStream] opens has its own text, and matches this too.
	ErrStreamShared = errors.New("its event stream is shared, so a subscriber would take events from the kubelet")
)

// InspectError says that the status of a container or sandbox cannot be read.
// Its cause is reachable with [errors.Is], [errors.As] and gRPC's status.Code.
type InspectError struct {
	Pod       PodRef
	Container ContainerRef
	Call      Call
	// Age is how long the status had been unreadable when the error was returned.
	Age time.Duration
	// Err matches [ErrStuck] for a call that hangs, and is otherwise the last
	// error of the runtime or the status hook.
	Err error
}

func (e *InspectError) Error() string {
	subject := fmt.Sprintf("container %q (%q)", e.Container.Name, e.Container.ID)
	if e.Container.Sandbox {
		subject = fmt.Sprintf("sandbox %q", e.Container.ID)
	}
	return fmt.Sprintf("pod %q (%q): %s of %s has not succeeded for %v: %v",
		e.Pod.Namespace+"/"+e.Pod.Name, e.Pod.UID, e.Call, subject, e.Age.Round(time.Millisecond), e.Err)
}

// Unwrap returns the cause.
func (e *InspectError) Unwrap() error { return e.Err }

// OptionError says that an option makes no sense.
type OptionError struct {
	// Option is the name of the field, such as "InspectTimeout".
	Option string
	// Problem says what is wrong with its value.
	Problem string
}

func (e *OptionError) Error() string {
	return fmt.Sprintf("invalid option %s: %s", e.Option, e.Problem)
}
