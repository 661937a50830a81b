package fakenode

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/evented"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/relist"
)

// Mode chooses a generator.
type Mode string

// The modes.
const (
	Relist  Mode = "relist"
	Evented Mode = "evented"
)

// EventedIf returns [Evented] if the condition holds, and otherwise [Relist].
func EventedIf(condition bool) Mode {
	if condition {
		return Evented
	}
	return Relist
}

// InBothModes runs a test once for each mode, in a bubble of its own.
func InBothModes(t *testing.T, test func(t *testing.T, mode Mode)) {
	t.Helper()
	for _, mode := range []Mode{Relist, Evented} {
		t.Run(string(mode), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, mode) })
		})
	}
}

// New calls the constructor of the mode's generator.
func (m Mode) New(runtime pleg.EventRuntime, options pleg.Options) (pleg.Generator, error) {
	if m == Evented {
		return evented.New(runtime, options)
	}
	return relist.New(runtime, options)
}

// Generator is [Mode.New] for arguments that must be valid.
func (m Mode) Generator(t *testing.T, runtime pleg.EventRuntime, options pleg.Options) pleg.Generator {
	t.Helper()
	generator, err := m.New(runtime, options)
	require.NoError(t, err)
	return generator
}
