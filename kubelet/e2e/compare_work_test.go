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
	"github.com/plegkit/plegkit/test/realnode"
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
	kubelets := s.get(s.t, "/metrics")
	containerds := s.getURL(s.t, "http://"+realnode.MetricsAddress+"/v1/metrics")
	count := func(name string, limit float64, page []byte, series string) {
		counters = append(counters, counter{scoreboard.Measure{Name: name, Limit: limit}, sum(s.t, page, series)})
	}
	count("status calls", noMore, containerds, `grpc_server_started_total\{grpc_method="(?:Container|PodSandbox)Status".*\}`)
	count("pod syncs", noMore, kubelets, `kubelet_pod_worker_duration_seconds_count\{.*\}`)
	count("list calls", 0, containerds, `grpc_server_started_total\{grpc_method="(?:List|Stream)(?:Containers|PodSandbox|PodSandboxes)".*\}`)
	count("API requests", 0, kubelets, `rest_client_requests_total\{.*\}`)
	return counters
}

// sum adds up the series of a metrics page that match a pattern.
func sum(t *testing.T, page []byte, series string) (total float64) {
	matches := regexp.MustCompile(`(?m)^`+series+` (\S+)$`).FindAllSubmatch(page, -1)
	require.NotEmpty(t, matches, "there is no %s", series)
	for _, match := range matches {
		total += number(t, string(match[1]))
	}
	return total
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
