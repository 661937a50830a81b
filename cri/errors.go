package cri

import (
	"errors"
	"fmt"

	"github.com/plegkit/plegkit/internal/transport/callerr"
	"github.com/plegkit/plegkit/internal/transport/wire"
	"github.com/plegkit/plegkit/internal/view/printable"
)

const singleReply = callerr.SingleReply

func invalidReply(detail string) error { return callerr.InvalidReply(detail) }

func explainSize(err error, kind callerr.Message) error {
	return callerr.ExplainSize(err, kind, callerr.Limit{Owner: "this client's", Setting: "cri.Options.MaxReplyBytes"})
}

// explainList returns the error of a list call. If the codec failed, callErr
// holds only the text of codecErr.
func explainList(callErr, codecErr error, kind callerr.Message) error {
	var limit *wire.LimitError
	switch {
	case errors.As(errors.Join(codecErr, callErr), &limit):
		return explainLimit(limit)
	case codecErr != nil:
		return callerr.UndecodableList(codecErr.Error())
	default:
		return explainSize(callErr, kind)
	}
}

func explainLimit(limit *wire.LimitError) error {
	switch limit.Unit {
	case wire.UnitItems:
		return callerr.TooLarge(limit.Error(), callerr.RemoveDead+", or raise cri.Options.MaxListItems")
	case wire.UnitBytes:
		problem := fmt.Sprintf("the list reached %s, and the limit is %s", printable.ExactSize(limit.Reached), printable.ExactSize(limit.Limit))
		return callerr.TooLarge(problem, callerr.RemoveDead+", or raise cri.Options.MaxListBytes")
	default:
		return callerr.TooLarge(limit.Error(), "CRI allows none, so restart or upgrade the runtime")
	}
}
