package engine

import (
	"cmp"
	"fmt"
	"time"

	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/pleg"
)

const (
	defaultPeriod           = time.Second
	defaultMaxPeriod        = 10 * time.Second
	defaultInspectTimeout   = 2 * time.Second
	defaultCallTimeout      = 2 * time.Minute
	defaultHealthThreshold  = 3 * time.Minute
	defaultWindow           = 32
	defaultCallsPerWindow   = 16
	defaultSubscriberBuffer = 4096

	// These bounds keep sums and doublings of options from overflowing.
	longestDuration = 365 * 24 * time.Hour
	largestCount    = 1 << 24
	// A shorter period is a number without its unit, and would be a busy loop.
	shortestDuration = time.Millisecond
)

// Config is options that have been checked and have their defaults.
type Config struct {
	pleg.Options
	Evented bool
}

// NewConfig checks the options and fills in their defaults.
func NewConfig(options pleg.Options, evented bool) (Config, error) {
	if err := checkRanges(options); err != nil {
		return Config{}, err
	}
	o := options
	o.Period = cmp.Or(o.Period, defaultPeriod)
	o.InspectTimeout = cmp.Or(o.InspectTimeout, defaultInspectTimeout)
	o.CallTimeout = cmp.Or(o.CallTimeout, defaultCallTimeout)
	o.HealthThreshold = cmp.Or(o.HealthThreshold, defaultHealthThreshold)
	o.MaxPeriod = cmp.Or(o.MaxPeriod, max(o.Period, min(defaultMaxPeriod, o.HealthThreshold/3)))
	o.Window = cmp.Or(o.Window, defaultWindow)
	o.MaxCalls = cmp.Or(o.MaxCalls, defaultCallsPerWindow*o.Window)
	o.SubscriberBuffer = cmp.Or(o.SubscriberBuffer, defaultSubscriberBuffer)
	if o.Clock == nil {
		o.Clock = clock.RealClock{}
	}

	const unhealthyBetweenLists = "a sound node would turn unhealthy between lists"
	switch {
	case o.MaxPeriod < o.Period:
		return Config{}, invalid("MaxPeriod", "%v is shorter than Period (%v)", o.MaxPeriod, o.Period)
	case o.CallTimeout < o.InspectTimeout:
		return Config{}, invalid("CallTimeout", "%v is shorter than InspectTimeout (%v)", o.CallTimeout, o.InspectTimeout)
	case o.HealthThreshold <= o.Period:
		return Config{}, invalid("HealthThreshold", "%v is not longer than Period (%v): %s", o.HealthThreshold, o.Period, unhealthyBetweenLists)
	case evented && o.HealthThreshold <= o.MaxPeriod:
		return Config{}, invalid("HealthThreshold", "%v is not longer than MaxPeriod (%v): %s", o.HealthThreshold, o.MaxPeriod, unhealthyBetweenLists)
	case o.MaxCalls < o.Window:
		return Config{}, invalid("MaxCalls", "%d is less than Window (%d)", o.MaxCalls, o.Window)
	}
	return Config{Options: o, Evented: evented}, nil
}

func checkRanges(o pleg.Options) error {
	return cmp.Or(
		checkRange("Period", o.Period, shortestDuration, longestDuration),
		checkRange("MaxPeriod", o.MaxPeriod, shortestDuration, longestDuration),
		checkRange("InspectTimeout", o.InspectTimeout, shortestDuration, longestDuration),
		checkRange("CallTimeout", o.CallTimeout, shortestDuration, longestDuration),
		checkRange("HealthThreshold", o.HealthThreshold, shortestDuration, longestDuration),
		checkRange("Window", o.Window, 1, largestCount),
		checkRange("MaxCalls", o.MaxCalls, 1, largestCount),
		checkRange("SubscriberBuffer", o.SubscriberBuffer, 1, largestCount),
	)
}

func checkRange[T int | time.Duration](option string, value, least, most T) error {
	if value == 0 || least <= value && value <= most {
		return nil
	}
	return invalid(option, "%v is not between %v and %v (zero gives the default)", value, least, most)
}

func invalid(option, format string, args ...any) error {
	return &pleg.OptionError{Option: option, Problem: fmt.Sprintf(format, args...)}
}
