//go:build measure && linux

package e2e

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/kubelet/test/scoreboard"
)

// counter is how much of one kind of work has been done so far.
type counter struct {
	scoreboard.Measure
	total float64
}

// work reads what a burst costs. Unlike times, counts depend little on what else
// the machine does.
func (s *side) work() []counter {
	counters := []counter{
		{scoreboard.Measure{Name: "the kubelet's CPU", Unit: "s", Decimals: 2}, cpuSeconds(s.t, s.process.PID())},
		{scoreboard.Measure{Name: "containerd's CPU", Unit: "s", Decimals: 2}, cpuSeconds(s.t, s.node.ContainerdPID())},
	}
	metrics := string(s.get(s.t, "/metrics"))
	for _, sum := range []struct{ name, series string }{
		{"relists of the node", `kubelet_pleg_relist_duration_seconds_count`},
		{"list calls", `kubelet_runtime_operations_total\{operation_type="list_(?:containers|podsandbox)"\}`},
		{"status calls", `kubelet_runtime_operations_total\{operation_type="(?:container|podsandbox)_status"\}`},
		{"pod syncs", `kubelet_pod_worker_duration_seconds_count\{.*\}`},
		{"API requests", `rest_client_requests_total\{.*\}`},
	} {
		matches := regexp.MustCompile(`(?m)^`+sum.series+` (\S+)$`).FindAllStringSubmatch(metrics, -1)
		require.NotEmpty(s.t, matches, "the kubelet has no %s", sum.series)
		c := counter{Measure: scoreboard.Measure{Name: sum.name}}
		for _, match := range matches {
			c.total += number(s.t, match[1])
		}
		counters = append(counters, c)
	}
	return counters
}

// cpuSeconds is a process's user and system time, without its children's.
func cpuSeconds(t *testing.T, pid int) float64 {
	const userTime, systemTime, ticksPerSecond = 14, 15, 100
	return (statField(t, pid, userTime) + statField(t, pid, systemTime)) / ticksPerSecond
}

func residentMiB(t *testing.T, pid int) float64 {
	const residentPages = 24
	return statField(t, pid, residentPages) * float64(os.Getpagesize()) / (1 << 20)
}

// statField counts as proc_pid_stat(5) does. The second field may hold spaces.
func statField(t *testing.T, pid, field int) float64 {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	require.NoError(t, err)
	_, fromThird, _ := strings.Cut(string(stat), ") ")
	return number(t, strings.Fields(fromThird)[field-3])
}

func number(t *testing.T, text string) float64 {
	value, err := strconv.ParseFloat(text, 64)
	require.NoError(t, err)
	return value
}
