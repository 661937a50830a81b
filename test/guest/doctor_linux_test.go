package guest

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

func TestDoctorNamesEachCulpritAndNoBystander(t *testing.T) {
	n := startNode(t)
	n.runApp("bystander")
	_, culprit := n.runApp("culprit")
	n.awaitVerdict(0, `^OK`)

	t.Log("a frozen container")
	freezer := n.cgroupOf(culprit) + "/cgroup.freeze"
	require.NoError(t, os.WriteFile(freezer, []byte("1"), 0))
	assert.Contains(t, n.awaitVerdict(1, `default/culprit: Frozen`), freezer)
	require.NoError(t, os.WriteFile(freezer, []byte("0"), 0))
	n.awaitVerdict(0, `^OK`)

	t.Log("a resize that hangs")
	n.write("hold/"+culprit, "")
	resized := make(chan error)
	go func() {
		request := &runtimeapi.UpdateContainerResourcesRequest{ContainerId: culprit, Linux: &runtimeapi.LinuxContainerResources{CpuShares: 512}}
		_, err := n.Runtime.UpdateContainerResources(t.Context(), request)
		resized <- err
	}()
	assert.Contains(t, n.awaitVerdict(1, `default/culprit: ListBlocked`), "runc update")
	require.NoError(t, os.Remove(n.path("hold/"+culprit)))
	require.NoError(t, <-resized)

	t.Log("a death behind a stopped shim")
	resume := n.dieBehindShim(culprit)
	n.awaitVerdict(1, `default/culprit: (ProcessGone|ShimStuck)`)
	resume()
	n.awaitVerdict(0, `^OK`)
}

// awaitVerdict runs doctor until it exits with the code and its report matches.
func (n *node) awaitVerdict(code int, pattern string) (report string) {
	n.t.Helper()
	n.eventually("doctor's verdict", func(c *assert.CollectT) {
		doctor := exec.CommandContext(n.t.Context(), "plegctl", "doctor", "--runtime-endpoint", n.endpoint, "--timeout", "20s")
		output, _ := doctor.CombinedOutput() // The exit code tells.
		report = string(output)
		assert.NotRegexp(n.t, `^\S*bystander`, report)
		assert.Equal(c, code, doctor.ProcessState.ExitCode(), report)
		assert.Regexp(c, pattern, report)
	})
	return report
}
