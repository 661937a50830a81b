package updateguard

import (
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// ErrCut matches the error of an update that was cut, and of one that was not
// sent because an earlier one was cut. Both have the gRPC code Aborted.
var ErrCut = errors.New("the update blocked the runtime's container lists")

// cutError does not wrap the context's error, which a kubelet would take for its
// own doing and not report. Nor does it count down to the retry: a kubelet copies
// it to the API server each time it changes.
type cutError struct {
	containerID string
	blocked     time.Duration
	// failure is the message of an update that failed by itself.
	failure string
	notSent bool
}

func (e cutError) Error() string {
	ending := "was cancelled"
	if e.failure != "" {
		ending = "failed: " + e.failure
	}
	message := fmt.Sprintf("an update of container %q blocked every container list for %v and %s",
		e.containerID, e.blocked.Round(100*time.Millisecond), ending)
	if e.notSent {
		return "not sent until a pause is over, because " + message
	}
	return message
}

func (e cutError) Unwrap() error { return ErrCut }

func (e cutError) GRPCStatus() *status.Status { return status.New(codes.Aborted, e.Error()) }
