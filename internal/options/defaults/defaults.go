// Package defaults holds the values that the zero fields of pleg.Options stand
// for. Each is documented at the field of the same name.
package defaults

import "time"

// The defaults that depend on no other option.
const (
	Period           = time.Second
	InspectTimeout   = 2 * time.Second
	CallTimeout      = 2 * time.Minute
	HealthThreshold  = 3 * time.Minute
	Window           = 32
	SubscriberBuffer = 4096
)

// MaxPeriod stays within a third of the health threshold, so that one late list
// does not make the node unhealthy.
func MaxPeriod(period, healthThreshold time.Duration) time.Duration {
	return max(period, min(10*time.Second, healthThreshold/3))
}

// MaxCalls is more than can be stuck at once with the default timeouts, which is a window for
// each InspectTimeout in a CallTimeout. So only calls that ignore their cancellation reach it.
func MaxCalls(window int) int { return 64 * window }
