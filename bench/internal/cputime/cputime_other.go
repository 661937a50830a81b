//go:build !linux && !darwin

package cputime

import (
	"errors"
	"fmt"
	"time"
)

// Of fails: a clock that ticks every few milliseconds cannot time one relist.
func Of(int) (time.Duration, error) {
	return 0, fmt.Errorf("precise CPU time needs Linux or macOS: %w", errors.ErrUnsupported)
}
