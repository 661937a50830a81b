package callerr

import (
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plegkit/plegkit/internal/view/printable"
)

// Message is what an oversized message held, which decides the remedy.
type Message int

// The kinds of message.
const (
	SingleReply Message = iota
	UnaryList
	ListBatch
	// ServiceList is a list from somebody else's client, which may not be able to stream.
	ServiceList
	StatsList
)

// RemoveDead is the usual remedy for a list that is too large.
const RemoveDead = "remove exited containers and stopped sandboxes"

func (m Message) describe() (subject, remedy string) {
	switch m {
	case UnaryList:
		return "the list", "upgrade to a runtime that streams lists, " + RemoveDead
	case ListBatch:
		return "one batch of the streamed list", RemoveDead + ", shrink their labels and annotations"
	case ServiceList:
		return "the list", "upgrade to a runtime and a service that stream lists, " + RemoveDead
	case StatsList:
		return "the list", RemoveDead
	default:
		return "the message", "shrink the pod's labels and annotations"
	}
}

// Limit words one side's limit on the size of a message.
type Limit struct {
	// Owner says whose it is, as in "the runtime's".
	Owner string
	// Setting says what to raise.
	Setting string
}

// ExplainSize makes gRPC's errors for an oversized message match pleg.ErrTooLarge, and
// returns any other as it is. Only the text tells them from a runtime that is short of
// something else, and whether the runtime's limit or the receiver's was passed.
func ExplainSize(err error, message Message, receiver Limit) error {
	if status.Code(err) != codes.ResourceExhausted {
		return err
	}
	text := status.Convert(err).Message()
	before, sizes, found := strings.Cut(text, "larger than max")
	if !found {
		return err
	}
	passed := receiver
	if strings.Contains(before, "send") {
		passed = Limit{Owner: "the runtime's", Setting: "its limit (max_send_message_size in containerd, grpc_max_send_msg_size in CRI-O)"}
	}
	subject, remedy := message.describe()
	problem := fmt.Sprintf("%s is past %s limit (%s)", subject, passed.Owner, text)
	var size, limit int64
	if _, err := fmt.Sscanf(sizes, " (%d vs. %d)", &size, &limit); err == nil {
		problem = fmt.Sprintf("%s has %s, and %s limit is %s", subject, printable.ExactSize(size), passed.Owner, printable.ExactSize(limit))
	}
	return TooLarge(problem, remedy+", or raise "+passed.Setting)
}
