// Package validate checks what an embedder passes to a constructor.
package validate

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/plegkit/plegkit/pleg"
)

const (
	// These bounds keep sums and doublings of options from overflowing.
	longestDuration = 365 * 24 * time.Hour
	largestCount    = 1 << 24
	// A shorter duration is a number without its unit, and would be a busy loop.
	shortestDuration = time.Millisecond
)

// NilPointer reports whether an interface holds a nil pointer, and so is not nil itself.
func NilPointer(held any) bool {
	value := reflect.ValueOf(held)
	return value.Kind() == reflect.Pointer && value.IsNil()
}

// Runtime refuses nil, and the nil pointer that a failed constructor leaves.
func Runtime(runtime pleg.Runtime) error {
	if runtime == nil || NilPointer(runtime) {
		return errors.New("the runtime is nil: connect to one with cri.Dial")
	}
	return nil
}

// Duration checks the range of an option that is a duration.
func Duration(option string, value time.Duration) error {
	return checkRange(option, value, shortestDuration, longestDuration)
}

// Count checks the range of an option that is a count.
func Count(option string, value int) error {
	return checkRange(option, value, 1, largestCount)
}

func checkRange[T int | time.Duration](option string, value, least, most T) error {
	if value == 0 || least <= value && value <= most {
		return nil
	}
	problem := fmt.Sprintf("%v is not between %v and %v (zero gives the default)", value, least, most)
	return &pleg.OptionError{Option: option, Problem: problem}
}
