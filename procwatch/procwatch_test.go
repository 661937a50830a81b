package procwatch

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/pleg"
)

func newWatcher(t *testing.T, opts Options) pleg.ProcessWatcher {
	w, err := New(opts)
	require.NoError(t, err)
	return w
}

func requireUnwatched(t *testing.T, reason pleg.UnwatchedReason, err error) {
	t.Helper()
	var unwatched *pleg.UnwatchedError
	require.ErrorAs(t, err, &unwatched)
	require.Equal(t, reason, unwatched.Reason, "%v", err)
}

func TestBadArgumentsAreNamed(t *testing.T) {
	_, err := New(Options{MaxProcesses: -1})
	assert.ErrorContains(t, err, "MaxProcesses is -1")
	assert.ErrorContains(t, newWatcher(t, Options{}).Watch(t.Context(), "id", pleg.Process{PID: 1}, nil), "is nil")
}

func TestAContainerWithNoPIDIsUnwatched(t *testing.T) {
	want := pleg.UnwatchedUnsupported
	if runtime.GOOS == "linux" {
		want = pleg.UnwatchedNoPID
	}
	for _, pid := range []int{0, -1} {
		requireUnwatched(t, want, newWatcher(t, Options{}).Watch(t.Context(), "id", pleg.Process{PID: pid}, func(pleg.ProcessExit) {}))
	}
}
