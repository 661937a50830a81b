package adapter_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/kubelet/adapter"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/updateguard"
)

// optionsFrom sets only the given NAME=value pairs, each after PLEGKIT_.
func optionsFrom(t *testing.T, pairs string) (adapter.Options, error) {
	for _, pair := range strings.Fields("MODE= ALLOW_SHARED_STREAM= PROCESS_WATCHER= UPDATE_GUARD= UPDATE_ALLOWANCE= UPDATE_MAX_ALLOWANCE= UPDATE_BUDGET= " + pairs) {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv("PLEGKIT_"+name, value)
	}
	return adapter.OptionsFromEnv()
}

func TestOptionsFromEnv(t *testing.T) {
	for pairs, want := range map[string]adapter.Options{
		"":                                    {Mode: adapter.ModeRelist},
		"MODE=off UPDATE_GUARD=bad":           {Mode: adapter.ModeOff},
		"UPDATE_GUARD=off UPDATE_BUDGET=junk": {Mode: adapter.ModeRelist, DisableUpdateGuard: true},
		"PROCESS_WATCHER=off":                 {Mode: adapter.ModeRelist, DisableProcessWatcher: true},
		"MODE=evented ALLOW_SHARED_STREAM=on": {Mode: adapter.ModeEvented, PLEG: pleg.Options{AllowSharedStream: true}},
		"MODE=evented UPDATE_GUARD=on UPDATE_ALLOWANCE=5s UPDATE_MAX_ALLOWANCE=1m UPDATE_BUDGET=0.5": {
			Mode:        adapter.ModeEvented,
			UpdateGuard: updateguard.Options{Allowance: 5 * time.Second, MaxAllowance: time.Minute, Budget: 0.5},
		},
	} {
		got, err := optionsFrom(t, pairs)
		require.NoError(t, err, pairs)
		assert.Equal(t, want, got, pairs)
	}
}

func TestABadVariableIsNamed(t *testing.T) {
	for pairs, want := range map[string]string{
		"MODE=fast":               `PLEGKIT_MODE is "fast"`,
		"UPDATE_GUARD=false":      `PLEGKIT_UPDATE_GUARD is "false": want "on" or "off"`,
		"ALLOW_SHARED_STREAM=1":   `PLEGKIT_ALLOW_SHARED_STREAM is "1": want "on" or "off"`,
		"PROCESS_WATCHER=no":      `PLEGKIT_PROCESS_WATCHER is "no": want "on" or "off"`,
		"UPDATE_ALLOWANCE=3":      `PLEGKIT_UPDATE_ALLOWANCE is "3": want a duration`,
		"UPDATE_ALLOWANCE=0":      `PLEGKIT_UPDATE_ALLOWANCE is "0": want a duration above zero`,
		"UPDATE_ALLOWANCE=-1s":    "PLEGKIT_UPDATE_ALLOWANCE: invalid option Allowance: -1s is not between",
		"UPDATE_MAX_ALLOWANCE=2h": "PLEGKIT_UPDATE_MAX_ALLOWANCE: invalid option MaxAllowance: 2h0m0s is not between 10s",
		"UPDATE_BUDGET=10%":       `PLEGKIT_UPDATE_BUDGET is "10%": want a share`,
		"UPDATE_BUDGET=NaN":       "PLEGKIT_UPDATE_BUDGET: invalid option Budget",
	} {
		_, err := optionsFrom(t, pairs)
		assert.ErrorContains(t, err, want)
	}
}
