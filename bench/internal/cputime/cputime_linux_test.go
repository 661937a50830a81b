package cputime

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSelfAgreesWithGetrusage(t *testing.T) {
	before, err := Self()
	require.NoError(t, err)
	var usage syscall.Rusage
	require.NoError(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	after, err := Self()
	require.NoError(t, err)

	const rounding = 2 * time.Microsecond
	used := time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	assert.LessOrEqual(t, before, used+rounding)
	assert.LessOrEqual(t, used, after)
}

func TestAMissingProcessIsAnError(t *testing.T) {
	const beyondPIDMax = 1 << 23
	_, err := Of(beyondPIDMax)
	assert.ErrorContains(t, err, "process 8388608")
}
