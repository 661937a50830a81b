package engine

import (
	"cmp"
	"fmt"

	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/internal/options/defaults"
	"github.com/plegkit/plegkit/internal/options/validate"
	"github.com/plegkit/plegkit/pleg"
)

// Config is options that have been checked and have their defaults.
type Config struct {
	pleg.Options
	Evented bool
}

// NewConfig checks the options and fills in their defaults.
func NewConfig(o pleg.Options, evented bool) (Config, error) {
	if err := cmp.Or(
		validate.Duration("Period", o.Period),
		validate.Duration("MaxPeriod", o.MaxPeriod),
		validate.Duration("InspectTimeout", o.InspectTimeout),
		validate.Duration("CallTimeout", o.CallTimeout),
		validate.Duration("HealthThreshold", o.HealthThreshold),
		validate.Count("Window", o.Window),
		validate.Count("MaxCalls", o.MaxCalls),
		validate.Count("SubscriberBuffer", o.SubscriberBuffer),
	); err != nil {
		return Config{}, err
	}
	if o.Client != nil && validate.NilPointer(o.Client) {
		return Config{}, invalid("Client", "it is a nil %T", o.Client)
	}
	o.Period = cmp.Or(o.Period, defaults.Period)
	o.InspectTimeout = cmp.Or(o.InspectTimeout, defaults.InspectTimeout)
	o.CallTimeout = cmp.Or(o.CallTimeout, defaults.CallTimeout)
	o.HealthThreshold = cmp.Or(o.HealthThreshold, defaults.HealthThreshold)
	o.MaxPeriod = cmp.Or(o.MaxPeriod, defaults.MaxPeriod(o.Period, o.HealthThreshold))
	o.Window = cmp.Or(o.Window, defaults.Window)
	o.MaxCalls = cmp.Or(o.MaxCalls, defaults.MaxCalls(o.Window))
	o.SubscriberBuffer = cmp.Or(o.SubscriberBuffer, defaults.SubscriberBuffer)
	if o.Clock == nil {
		o.Clock = clock.RealClock{}
	}

	const unhealthyBetweenLists = "a healthy node would turn unhealthy between lists"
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

func invalid(option, format string, args ...any) error {
	return &pleg.OptionError{Option: option, Problem: fmt.Sprintf(format, args...)}
}
