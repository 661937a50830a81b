package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/plegkit/plegkit/test/realnode"
)

// In some releases the gate starts a second PLEG, and has its health checked.
func TestTheEventedPLEGGateChangesNothing(t *testing.T) {
	t.Parallel()
	c := startCluster(t, relist, setup{config: "featureGates: {EventedPLEG: true}\n"})
	c.run(plainPod(), "pod")
	c.crash("pod")
	c.eventually("the restart", c.restarted("pod"))
	c.checkStarts()

	code, metrics := c.fromKubelet("/metrics")
	assert.Equal(t, http.StatusOK, code)
	assert.Regexp(t, `(?m)^kubelet_evented_pleg_connection_success_count 0$`, metrics)
	assert.NoError(t, c.Ready(t.Context()))
}

func TestTheEventedModeNamesTheRuntimeAndWatchesProcesses(t *testing.T) {
	t.Parallel()
	c := startCluster(t, evented, setup{})
	c.run(plainPod(), "pod")
	c.eventually("the report", c.serves("/debug/pleg", `"runtimeName": ?"containerd"`, `"runtimeVersion": ?"v?2\.`, `"watched": ?1\b`))
}

func TestTheEventedModePollsOnContainerd17(t *testing.T) {
	t.Parallel()
	c := startCluster(t, evented, setup{node: realnode.Options{Release: realnode.Containerd17}})
	c.run(plainPod(), "pod")
	c.crash("pod")
	c.eventually("the restart", c.restarted("pod"))
	c.eventually("the report", c.serves("/debug/pleg", `"runtimeVersion": ?"v?1\.7\.`, "event stream is shared"))
	c.eventually("no stream", c.serves("/metrics", `(?m)^kubelet_evented_pleg_connection_success_count 0$`))
	c.checkStarts()
}
