package containerd

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/cri"
	"github.com/plegkit/plegkit/test/realnode"
)

func TestPlegctlWatch(t *testing.T) {
	realnode.SkipUnlessOptedIn(t)
	t.Parallel()
	plegctl := buildPlegctl(t)
	t.Run("a line describes its container", plegctl.testContainerKeys)
	t.Run("containers that are removed at once keep their codes", plegctl.testRemovedAtOnce)
}

func (p builtPlegctl) testContainerKeys(t *testing.T) {
	node := realnode.ForTest(t, realnode.Options{})
	runContainer(t, node.Pods, runPod(t, node.Pods, "other"), "app")
	app := runExitable(t, node, runPod(t, node.Pods, "web"), "app")
	client, err := cri.Dial(node.Endpoint())
	require.NoError(t, err)
	defer client.Close()
	process, err := client.ContainerProcess(patient(t), app.ID)
	require.NoError(t, err)
	require.Positive(t, process.PID)

	lines := p.watch(t, node, "-o", "json", "--pod", "web")
	lines.Await(t, "ContainerStarted.*"+app.ID+`.*"initial":true`)
	require.NoError(t, app.Exit(patient(t), 7))

	var died map[string]any
	require.NoError(t, json.Unmarshal([]byte(lines.Await(t, ".*ContainerDied.*\n")), &died))
	assert.Subset(t, died, map[string]any{"containerID": app.ID, "exitCode": 7.0, "initial": false, "attempt": 0.0, "pid": float64(process.PID)})
	assert.Contains(t, died["image"], "busybox")
	assert.NotContains(t, lines.String(), `"other"`)
}

func (p builtPlegctl) testRemovedAtOnce(t *testing.T) {
	node := realnode.ForTest(t, realnode.Options{})
	pod := runPod(t, node.Pods, "jobs")
	var ids []string
	runJob := func() {
		job := runExitable(t, node, pod, fmt.Sprint("job-", len(ids)))
		ids = append(ids, job.ID)
		require.NoError(t, job.Exit(patient(t), len(ids)))
		require.Eventually(t, func() bool {
			return subject{Pods: node.Pods}.containerStatus(t, job.ID).GetFinishedAt() > 0
		}, patience, tick)
		require.NoError(t, node.RemoveContainer(patient(t), job.ID))
	}

	runJob() // containerd keeps this one's events for its first subscriber.
	table := p.watch(t, node)
	table.Await(t, `ContainerDied +default/jobs +job-0 .*exit 1 `)
	for range 20 {
		runJob()
	}
	for i := range ids {
		table.Await(t, fmt.Sprintf(`ContainerRemoved +default/jobs +job-%d `, i))
		table.Await(t, fmt.Sprintf(`job-%d .*exit %d `, i, i+1))
	}
	assert.Equal(t, len(ids), strings.Count(table.String(), "ContainerDied"), table.String())
}
