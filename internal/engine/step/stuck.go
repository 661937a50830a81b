package step

import (
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plegkit/plegkit/pleg"
)

// StuckError is the cause of a call that has not answered.
type StuckError struct {
	CancelledAfter time.Duration
}

func (e *StuckError) Error() string {
	if e.CancelledAfter == 0 {
		return pleg.ErrStuck.Error()
	}
	return fmt.Sprintf("%v; cancelled after %v", pleg.ErrStuck, e.CancelledAfter)
}

func (e *StuckError) Unwrap() error { return pleg.ErrStuck }

// GRPCStatus gives it the code of any other timeout.
func (e *StuckError) GRPCStatus() *status.Status {
	return status.New(codes.DeadlineExceeded, e.Error())
}
