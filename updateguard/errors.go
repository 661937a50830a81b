package updateguard

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// ErrCut matches the error of an update that was cut and had not completed by its
// caller's deadline, or when its container was to be stopped. It has the gRPC code
// Aborted.
var ErrCut = errors.New("the update blocked the runtime's container lists")

// cutError does not wrap the context's error, which a kubelet would take for its
// own doing and not report. Nor does it hold a time: a kubelet copies it to the API
// server whenever it changes.
type cutError struct{ containerID string }

func (e cutError) Error() string {
	return fmt.Sprintf("an update of container %q blocked every container list and has not completed", e.containerID)
}

func (e cutError) Unwrap() error { return ErrCut }

func (e cutError) GRPCStatus() *status.Status { return status.New(codes.Aborted, e.Error()) }

// contextError is the error of a call whose context ended while it was held. It has the
// gRPC code that the runtime's client would have given.
type contextError struct{ error }

func (e contextError) Unwrap() error { return e.error }

func (e contextError) GRPCStatus() *status.Status { return status.FromContextError(e.error) }

// isUnanswered reports whether a call failed for want of an answer from the shim or
// the runtime, and not because it was refused.
func isUnanswered(err error) bool {
	code := status.Code(err)
	return code == codes.DeadlineExceeded || code == codes.Unavailable || errors.Is(err, context.DeadlineExceeded)
}
