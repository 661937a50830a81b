//go:build measure && linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/kubelet/test/scoreboard"
)

const (
	// idleAfter lets the statuses, events and rechecks of a burst end.
	idleAfter   = 5 * time.Second
	idleWindows = 8

	busyPods = 20
	// busyLoops share the CPUs with the kubelet and containerd, as their equals.
	busyLoops = 4
	manyJobs  = 100
)

func podNames(count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprint("pod-", i))
	}
	return names
}

// bursts runs whole rounds only, so that every side has as many samples. Each needs a cluster of
// its own, and no other beside it: a kubelet goes on removing sandboxes long after their pods have gone.
func (c comparison) bursts(t *testing.T, measures []string, deadline time.Time) {
	loads := map[string]func(*side){"full": c.fullNode, "busy": c.busyNode, "jobs": c.manyJobs}
	measures = slices.DeleteFunc(slices.Clone(measures), func(name string) bool { return loads[name] == nil })
	for round := range *fullRounds {
		began := time.Now()
		for _, measure := range measures {
			for _, v := range inTurn(c.variants, round) {
				t.Run(fmt.Sprint(measure, " ", round+1, " ", v), func(t *testing.T) {
					s := startSide(t, v)
					loads[measure](s)
					assert.Equal(t, s.wantStarts, s.starts(t), "starts of each container")
				})
			}
		}
		if time.Since(began) > time.Until(deadline) {
			return
		}
	}
}

// burst acts on every pod, and times the last to reach the milestone.
func (c comparison) burst(s *side, name string, pods []string, until milestone, act func(pod string)) {
	before := s.work()
	began := time.Now()
	for _, pod := range pods {
		act(pod)
	}
	c.record(s, name, noWorse, s.await(until, pods...).Sub(began))
	// The calls that follow a burst are its cost too.
	time.Sleep(idleAfter)
	for i, after := range s.work() {
		after.Name = name + ": " + after.Name
		c.work.Add(after.Measure, string(s.variant), scoreboard.Sample{Value: after.total - before[i].total})
	}
}

func (c comparison) upAndDown(s *side, prefix string, count int) {
	pods := podNames(count)
	c.burst(s, fmt.Sprint(prefix, count, " pods up"), pods, running, func(pod string) { s.create(pod, lastingPod(*initContainers)) })
	c.burst(s, fmt.Sprint(prefix, count, " pods down"), pods, gone, s.delete)
}

func (c comparison) fullNode(s *side) { c.upAndDown(s, "", *fullPods) }

func (c comparison) busyNode(s *side) {
	for range busyLoops {
		_, err := s.node.Spawn("sh", "-c", "while :; do :; done")
		require.NoError(s.t, err)
	}
	c.upAndDown(s, "Short of CPU: ", busyPods)
}

func (c comparison) manyJobs(s *side) {
	c.burst(s, fmt.Sprint(manyJobs, " Jobs at once"), podNames(manyJobs), succeeded, func(pod string) { s.create(pod, briefJob()) })
}

// idleNodes measures every side's full node in the same windows of time, since they differ
// by less than the machine does from one minute to the next. It only reads /proc.
func (c comparison) idleNodes(t *testing.T) {
	var sides []*side
	for _, v := range c.variants {
		sides = append(sides, startSide(t, v))
	}
	pods := podNames(*fullPods)
	for _, pod := range pods {
		for _, s := range sides {
			s.create(pod, lastingPod(0))
		}
	}
	for _, s := range sides {
		s.await(running, pods...)
	}
	time.Sleep(idleAfter)
	for range idleWindows {
		c.idleWindow(t, sides, *idleFor/idleWindows)
	}
	if *profilesDir != "" {
		var profiling sync.WaitGroup
		for _, s := range sides {
			profiling.Go(s.profile)
		}
		profiling.Wait()
	}
}

func (s *side) profile() {
	request := s.Client.CoreV1().RESTClient().Get().AbsPath("/api/v1/nodes", nodeName, "proxy/debug/pprof/profile")
	profile, err := request.Param("seconds", "55").DoRaw(s.t.Context())
	if assert.NoError(s.t, err) {
		assert.NoError(s.t, os.WriteFile(filepath.Join(*profilesDir, string(s.variant)+".pprof"), profile, 0o644))
	}
}

// idleWindow takes memory as a mean, as it rises and falls with each garbage collection.
func (c comparison) idleWindow(t *testing.T, sides []*side, length time.Duration) {
	const readings = 10
	type usage struct{ kubeletCPU, containerdCPU, memory float64 }
	used := make([]usage, len(sides))
	began := time.Now()
	for i, s := range sides {
		used[i] = usage{kubeletCPU: -cpuSeconds(t, s.process.PID()), containerdCPU: -cpuSeconds(t, s.node.ContainerdPID())}
	}
	for range readings {
		time.Sleep(length / readings)
		for i, s := range sides {
			used[i].memory += residentMiB(t, s.process.PID()) / readings
		}
	}
	millicores := func(seconds float64) scoreboard.Sample {
		return scoreboard.Sample{Value: 1000 * seconds / time.Since(began).Seconds()}
	}
	prefix := fmt.Sprint("Idle at ", *fullPods, " pods: ")
	for i, s := range sides {
		name := string(s.variant)
		kubelet := millicores(used[i].kubeletCPU + cpuSeconds(t, s.process.PID()))
		containerd := millicores(used[i].containerdCPU + cpuSeconds(t, s.node.ContainerdPID()))
		c.results.Add(scoreboard.Measure{Name: prefix + "the kubelet's CPU", Unit: "millicores", Decimals: 1, Limit: noMore}, name, kubelet)
		c.results.Add(scoreboard.Measure{Name: prefix + "the kubelet's memory", Unit: "MiB", Limit: littleMore}, name, scoreboard.Sample{Value: used[i].memory})
		c.work.Add(scoreboard.Measure{Name: prefix + "containerd's CPU", Unit: "millicores", Decimals: 1}, name, containerd)
	}
}
