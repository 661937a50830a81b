// Package times has the few things about time that the standard library lacks.
package times

import (
	"context"
	"time"

	"k8s.io/utils/clock"
)

// Later returns the later of two times.
func Later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// Earlier returns the earlier of two times, of which a zero one does not count.
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Sleep reports whether the time passed before ctx ended.
func Sleep(ctx context.Context, clock clock.Clock, d time.Duration) bool {
	// Timers that are due at once crash the race detector in a synctest bubble (golang/go#78156).
	if d <= 0 {
		return ctx.Err() == nil
	}
	timer := clock.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C():
		return true
	case <-ctx.Done():
		return false
	}
}
