package reply

import (
	"strings"

	"github.com/plegkit/plegkit/internal/view/printable"
)

// errorBytes is the most of an error's text that goes into logs, pages and reports.
const errorBytes = 1 << 10

// Shorten cuts the text of a long error. [errors.Is] and gRPC's status.Code see through it.
func Shorten(err error) error {
	if err == nil {
		return nil
	}
	text := err.Error()
	if len(text) <= errorBytes {
		return err
	}
	return &shortenedError{text: strings.Clone(printable.Truncate(text, errorBytes)), whole: err}
}

type shortenedError struct {
	text  string
	whole error
}

func (e *shortenedError) Error() string { return e.text }

func (e *shortenedError) Unwrap() error { return e.whole }
