// Package callerr makes the errors that the clients of packages cri and criservice have
// in common. Each matches a Go error, for errors.Is, and has a gRPC code, for status.Code.
package callerr

import (
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plegkit/plegkit/pleg"
)

type codedError struct {
	kind error
	code codes.Code
	text string
}

func (e *codedError) Error() string              { return e.text }
func (e *codedError) Unwrap() error              { return e.kind }
func (e *codedError) GRPCStatus() *status.Status { return status.New(e.code, e.text) }

func withDetail(kind error, code codes.Code, detail string) error {
	return &codedError{kind: kind, code: code, text: kind.Error() + ": " + detail}
}

// InvalidReply returns an error that matches [pleg.ErrInvalidReply].
func InvalidReply(detail string) error {
	return withDetail(pleg.ErrInvalidReply, codes.Internal, detail)
}

// UndecodableList is [InvalidReply] for a list that is not valid protobuf.
func UndecodableList(cause string) error {
	return InvalidReply("the list cannot be decoded: " + cause)
}

// TooLarge returns an error that matches [pleg.ErrTooLarge].
func TooLarge(problem, remedy string) error {
	return withDetail(pleg.ErrTooLarge, codes.ResourceExhausted, problem+"; "+remedy)
}

// OfContext gives the error of a context that has ended the code that gRPC would.
func OfContext(err error) error {
	return &codedError{kind: err, code: status.FromContextError(err).Code(), text: err.Error()}
}
