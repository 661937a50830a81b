package e2e

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestModeOffKeepsTheKubeletsOwnPLEG(t *testing.T) {
	t.Parallel()
	k := startKubelet(t, off)
	k.add("pod", plainPod())
	k.awaitRunning("pod")
}

func TestAnUnknownModeStopsTheKubelet(t *testing.T) {
	t.Parallel()
	k := prepareKubelet(t, "fast")
	k.spawn()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	require.ErrorContains(t, k.process.Wait(ctx), `PLEGKIT_MODE is \"fast\"`)
}
