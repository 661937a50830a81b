package adapter

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/updateguard"
)

const (
	modeEnv           = "PLEGKIT_MODE"
	sharedStreamEnv   = "PLEGKIT_ALLOW_SHARED_STREAM"
	processWatcherEnv = "PLEGKIT_PROCESS_WATCHER"
	guardEnv          = "PLEGKIT_UPDATE_GUARD"
	allowanceEnv      = "PLEGKIT_UPDATE_ALLOWANCE"
	maxAllowanceEnv   = "PLEGKIT_UPDATE_MAX_ALLOWANCE"
	budgetEnv         = "PLEGKIT_UPDATE_BUDGET"
)

func modeFromEnv() (Mode, error) {
	switch mode := Mode(os.Getenv(modeEnv)); mode {
	case "":
		return ModeRelist, nil
	case ModeRelist, ModeEvented, ModeOff:
		return mode, nil
	default:
		return "", fmt.Errorf("%s is %q: want %q, %q or %q", modeEnv, mode, ModeRelist, ModeEvented, ModeOff)
	}
}

// OptionsFromEnv reads PLEGKIT_MODE, three switches that are "on"
// or "off" (PLEGKIT_ALLOW_SHARED_STREAM, PLEGKIT_PROCESS_WATCHER and
// PLEGKIT_UPDATE_GUARD), and the update guard's PLEGKIT_UPDATE_ALLOWANCE,
// PLEGKIT_UPDATE_MAX_ALLOWANCE and PLEGKIT_UPDATE_BUDGET. It does not read the
// settings of what is switched off, so a bad one cannot bar the way back.
func OptionsFromEnv() (Options, error) {
	mode, err := modeFromEnv()
	if err != nil || mode == ModeOff {
		return Options{Mode: mode}, err
	}
	shared, sharedErr := readSwitch(sharedStreamEnv, false)
	watcher, watcherErr := readSwitch(processWatcherEnv, true)
	guard, guardErr := readSwitch(guardEnv, true)
	if err := errors.Join(sharedErr, watcherErr, guardErr); err != nil {
		return Options{}, err
	}

	opts := Options{Mode: mode, PLEG: pleg.Options{AllowSharedStream: shared}, DisableProcessWatcher: !watcher, DisableUpdateGuard: !guard}
	if guard {
		opts.UpdateGuard, err = guardOptionsFromEnv()
	}
	return opts, err
}

func readSwitch(name string, byDefault bool) (on bool, err error) {
	switch value := os.Getenv(name); value {
	case "":
		return byDefault, nil
	case "on", "off":
		return value == "on", nil
	default:
		return false, fmt.Errorf(`%s is %q: want "on" or "off"`, name, value)
	}
}

func guardOptionsFromEnv() (updateguard.Options, error) {
	var opts updateguard.Options
	parseShare := func(s string) (float64, error) { return strconv.ParseFloat(s, 64) }
	if err := errors.Join(
		readEnv(allowanceEnv, &opts.Allowance, time.ParseDuration, "a duration above zero, such as 10s"),
		readEnv(maxAllowanceEnv, &opts.MaxAllowance, time.ParseDuration, "a duration above zero, such as 1m"),
		readEnv(budgetEnv, &opts.Budget, parseShare, "a share above zero, such as 0.1"),
	); err != nil {
		return opts, err
	}
	_, err := updateguard.New(opts)
	var bad *pleg.OptionError
	if errors.As(err, &bad) {
		names := map[string]string{"Allowance": allowanceEnv, "MaxAllowance": maxAllowanceEnv, "Budget": budgetEnv}
		return opts, fmt.Errorf("%s: %w", names[bad.Option], err)
	}
	return opts, err
}

// readEnv refuses a zero, which looks like "off" and would mean the default.
func readEnv[T comparable](name string, into *T, parse func(string) (T, error), want string) error {
	text := os.Getenv(name)
	if text == "" {
		return nil
	}
	var zero T
	value, err := parse(text)
	if err != nil || value == zero {
		return fmt.Errorf("%s is %q: want %s", name, text, want)
	}
	*into = value
	return nil
}
