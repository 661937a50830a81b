package containerd

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/test/realnode"
)

func TestPlegctl(t *testing.T) {
	realnode.SkipUnlessOptedIn(t)
	t.Parallel()
	plegctl := filepath.Join(t.TempDir(), "plegctl")
	output, err := exec.CommandContext(t.Context(), "go", "build", "-o", plegctl, "../../cmd/plegctl").CombinedOutput()
	require.NoError(t, err, "%s", output)

	t.Run("watch", func(t *testing.T) { watchReportsAroundAHeldStatus(t, plegctl) })
	t.Run("doctor", func(t *testing.T) { doctorNamesTheCulprit(t, plegctl) })
	t.Run("a shared stream is left alone", func(t *testing.T) { sharedStreamIsLeftAlone(t, plegctl) })
	t.Run("a shared stream is opened on request", func(t *testing.T) { sharedStreamIsOpenedOnRequest(t, plegctl) })
}

// eventLine is a line of "plegctl watch -o json".
type eventLine struct {
	Type        string   `json:"type"`
	Pod         string   `json:"pod"`
	ContainerID string   `json:"containerID"`
	Container   string   `json:"container"`
	ExitCode    int      `json:"exitCode"`
	PodIPs      []string `json:"podIPs"`
}

// readUntil returns the first line that holds all the words. Its reader ends
// with the command's context, so it cannot wait for ever.
func readUntil(t *testing.T, lines *bufio.Scanner, words ...string) string {
	t.Helper()
	for lines.Scan() {
		line := lines.Text()
		t.Log(line)
		if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(line, word) }) {
			return line
		}
	}
	require.FailNow(t, "the output has ended", "no line had %q", words)
	return ""
}

func watchReportsAroundAHeldStatus(t *testing.T, plegctl string) {
	node := realnode.ForTest(t, realnode.Options{})
	proxy := node.ProxyForTest(t)
	stuck := runContainer(t, node.Pods, runPod(t, node.Pods, "stuck"), "held")
	otherPod := runPod(t, node.Pods, "other")
	other := runExitable(t, node, otherPod, "app")
	release := proxy.HoldStatus(stuck)

	cmd := exec.CommandContext(patient(t), plegctl, "watch", "--mode", "relist", "-o", "json", "-r", proxy.Endpoint())
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	stderr, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	events, logs := bufio.NewScanner(stdout), bufio.NewScanner(stderr)

	readUntil(t, events, "ContainerStarted", other.ID)
	readUntil(t, logs, "StatusStuck", stuck)
	readUntil(t, events, "ContainerStarted", stuck)
	require.NoError(t, other.Exit(patient(t), 7))
	var event eventLine
	require.NoError(t, json.Unmarshal([]byte(readUntil(t, events, "ContainerDied")), &event))
	ip := subject{Pods: node.Pods}.sandboxStatus(t, otherPod.SandboxID).GetNetwork().GetIp()
	assert.Equal(t, eventLine{Type: "ContainerDied", Pod: "other", ContainerID: other.ID, Container: "app", ExitCode: 7, PodIPs: []string{ip}}, event)
	assert.Equal(t, 1, proxy.Waiting())

	release()
	readUntil(t, logs, "PLEG problem ended", "StatusStuck")

	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	_, err = io.Copy(t.Output(), io.MultiReader(stdout, stderr))
	require.NoError(t, err)
	assert.NoError(t, cmd.Wait(), "Ctrl-C is a clean end")
}

func doctorNamesTheCulprit(t *testing.T, plegctl string) {
	node := realnode.ForTest(t, realnode.Options{})
	proxy := node.ProxyForTest(t)
	stuck := runContainer(t, node.Pods, runPod(t, node.Pods, "culprit"), "held")
	runContainer(t, node.Pods, runPod(t, node.Pods, "bystander"), "app")
	doctor := func(endpoint string, wantCode int) (verdict, details string) {
		t.Helper()
		cmd := exec.CommandContext(patient(t), plegctl, "doctor", "-r", endpoint)
		cmd.Stderr = t.Output()
		output, err := cmd.Output()
		t.Logf("%s", output)
		assert.Equal(t, wantCode, cmd.ProcessState.ExitCode(), "%v", err)
		verdict, details, _ = strings.Cut(string(output), "\n")
		assert.LessOrEqual(t, len(verdict), 80)
		return verdict, details
	}

	_, details := doctor(node.Endpoint(), 0)
	assert.Regexp(t, `containerd.*2\.4\.2`, details)

	release := proxy.HoldStatus(stuck)
	verdict, _ := doctor(proxy.Endpoint(), 1)
	assert.Contains(t, verdict, "default/culprit")
	release()

	releaseUpdate, err := node.HoldUpdate(patient(t), stuck)
	require.NoError(t, err)
	verdict, details = doctor(node.Endpoint(), 1)
	assert.Contains(t, verdict, "default/culprit")
	assert.Contains(t, verdict+details, "ListBlocked")
	require.NoError(t, releaseUpdate())
	doctor(node.Endpoint(), 0)

	node.KillContainerd()
	doctor(node.Endpoint(), 1)
}
