package e2e

import (
	"context"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/test/realnode"
)

func TestModeOffIsWhollyStock(t *testing.T) {
	t.Parallel()
	c := startCluster(t, off, setup{})
	c.run(resizablePod(), "pod")
	c.resize("pod", 50)
	c.eventually("the resize", c.resized("pod", 50))
	c.delete("pod")
	c.eventually("the pod to go", c.gone("pod"))
	c.checkStarts()

	code, metrics := c.fromKubelet("/metrics")
	assert.Equal(t, http.StatusOK, code)
	assert.NotRegexp(t, `(?m)^plegkit_`, metrics)
	code, _ = c.fromKubelet("/debug/pleg")
	assert.Equal(t, http.StatusNotFound, code)
}

func TestAnUnknownModeStopsTheKubelet(t *testing.T) {
	t.Parallel()
	k := prepareKubelet(t, "fast", realnode.Options{})
	k.spawn()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	require.ErrorContains(t, k.process.Wait(ctx), `PLEGKIT_MODE is \"fast\"`)
}
