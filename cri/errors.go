package cri

import (
	"errors"
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plegkit/plegkit/internal/transport/wire"
	"github.com/plegkit/plegkit/internal/view/printable"
	"github.com/plegkit/plegkit/pleg"
)

// replyError is one of package pleg's errors with a gRPC code.
type replyError struct {
	kind   error
	code   codes.Code
	detail string
}

func (e *replyError) Error() string              { return e.kind.Error() + ": " + e.detail }
func (e *replyError) Unwrap() error              { return e.kind }
func (e *replyError) GRPCStatus() *status.Status { return status.New(e.code, e.Error()) }

func invalidReply(detail string) error {
	return &replyError{kind: pleg.ErrInvalidReply, code: codes.Internal, detail: detail}
}

func tooLarge(problem, remedy string) error {
	return &replyError{kind: pleg.ErrTooLarge, code: codes.ResourceExhausted, detail: problem + "; " + remedy}
}

// messageKind is what an oversized message held, which decides the remedy.
type messageKind int

const (
	singleReply messageKind = iota
	unaryList
	listBatch
	statsList
)

const removeDead = "remove exited containers and stopped sandboxes"

func (k messageKind) describe() (subject, remedy string) {
	switch k {
	case unaryList:
		return "the list", "upgrade to a runtime that streams lists, " + removeDead
	case listBatch:
		return "one batch of the streamed list", removeDead + ", shrink their labels and annotations"
	case statsList:
		return "the list", removeDead
	default:
		return "the message", "shrink the pod's labels and annotations"
	}
}

// explainSize makes gRPC's errors for an oversized message match
// pleg.ErrTooLarge, and returns any other as it is. Only the text tells them
// from a runtime that is short of something else.
func explainSize(err error, kind messageKind) error {
	if status.Code(err) != codes.ResourceExhausted {
		return err
	}
	text := status.Convert(err).Message()
	before, sizes, found := strings.Cut(text, "larger than max")
	if !found {
		return err
	}
	subject, remedy := kind.describe()
	owner, setting := "this client's", "cri.Options.MaxReplyBytes"
	if strings.Contains(before, "send") {
		owner, setting = "the runtime's", "its limit (max_send_message_size in containerd, grpc_max_send_msg_size in CRI-O)"
	}
	problem := fmt.Sprintf("%s is past %s limit (%s)", subject, owner, text)
	var size, limit int64
	if _, err := fmt.Sscanf(sizes, " (%d vs. %d)", &size, &limit); err == nil {
		problem = fmt.Sprintf("%s has %s, and %s limit is %s", subject, printable.ExactSize(size), owner, printable.ExactSize(limit))
	}
	return tooLarge(problem, remedy+", or raise "+setting)
}

// explainList returns the error of a list call. If the codec failed, callErr
// holds only the text of codecErr.
func explainList(callErr, codecErr error, kind messageKind) error {
	var limit *wire.LimitError
	switch {
	case errors.As(errors.Join(codecErr, callErr), &limit):
		return explainLimit(limit)
	case codecErr != nil:
		return invalidReply("the list cannot be decoded: " + codecErr.Error())
	default:
		return explainSize(callErr, kind)
	}
}

func explainLimit(limit *wire.LimitError) error {
	switch limit.Unit {
	case wire.UnitItems:
		return tooLarge(limit.Error(), removeDead+", or raise cri.Options.MaxListItems")
	case wire.UnitBytes:
		problem := fmt.Sprintf("the list reached %s, and the limit is %s", printable.ExactSize(limit.Reached), printable.ExactSize(limit.Limit))
		return tooLarge(problem, removeDead+", or raise cri.Options.MaxListBytes")
	default:
		return tooLarge(limit.Error(), "CRI allows none, so restart or upgrade the runtime")
	}
}
