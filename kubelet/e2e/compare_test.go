//go:build measure && linux

package e2e

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/plegkit/plegkit/kubelet/test/scoreboard"
	"github.com/plegkit/plegkit/test/realnode"
)

// docs/kubelet-benchmarks.md gives the method.

var (
	sidesFlag      = flag.String("sides", "stock,relist,evented", "the kubelets to compare, of stock, relist, evented and off; the first is the baseline")
	measuresFlag   = flag.String("measures", "pod,job,resize,full", "what to measure")
	rounds         = flag.Int("rounds", 5, "rounds of pod and job")
	fullRounds     = flag.Int("full-rounds", 3, "rounds of full")
	fullPods       = flag.Int("pods", 110, "pods on a full node")
	initContainers = flag.Int("init-containers", 0, "init containers in each pod of a full node")
	idleFor        = flag.Duration("idle", 20*time.Second, "how long to measure an idle full node; 0 leaves that out")
	resizeCap      = flag.Duration("resize-cap", time.Minute, "how long to wait during the held resize")
	budget         = flag.Duration("budget", 13*time.Minute, "begin no further round of full that would end later than this")
	outFile        = flag.String("out", "", "a file to write the tables to, besides stdout")
)

const (
	noWorse   = 1.05
	jobSooner = 1 / 1.5
	// idleAfter lets the statuses, events and rechecks of a burst end.
	idleAfter = 5 * time.Second
)

// comparison is the sides and their results. Work holds what explains a time, and
// has no targets.
type comparison struct {
	variants      []variant
	results, work *scoreboard.Board
}

// TestCompareKubelets prints how the kubelets compare. A missed target does not fail
// it. A container that starts twice, or a pod that never does, does.
func TestCompareKubelets(t *testing.T) {
	realnode.SkipUnlessOptedIn(t)
	sides, measures := strings.Split(*sidesFlag, ","), strings.Split(*measuresFlag, ",")
	require.Subset(t, []string{"stock", "relist", "evented", "off"}, sides, "-sides")
	require.Len(t, slices.Compact(slices.Sorted(slices.Values(sides))), len(sides), "-sides names one twice")
	require.Subset(t, []string{"pod", "job", "resize", "full"}, measures, "-measures")
	require.Positive(t, min(*rounds, *fullRounds, *fullPods), "-rounds, -full-rounds and -pods")
	require.Positive(t, *resizeCap, "-resize-cap")
	require.GreaterOrEqual(t, *initContainers, 0, "-init-containers")

	c := comparison{results: scoreboard.New(sides[0], sides[1:]...), work: scoreboard.New(sides[0], sides[1:]...)}
	for _, side := range sides {
		c.variants = append(c.variants, variant(side))
	}
	defer c.print(t)
	deadline := time.Now().Add(*budget)
	if slices.ContainsFunc(measures, func(name string) bool { return name != "full" }) {
		t.Run("single pods", func(t *testing.T) { c.singlePods(t, measures) })
	}
	if slices.Contains(measures, "full") {
		c.fullNodes(t, deadline)
	}
}

// inTurn has each round open with another side.
func inTurn[T any](sides []T, round int) []T {
	first := round % len(sides)
	return slices.Concat(sides[first:], sides[:first])
}

func (c comparison) print(t *testing.T) {
	tables := c.results.Markdown() + "\n" + c.work.Markdown()
	fmt.Print("\n", tables, "\n")
	if *outFile != "" {
		require.NoError(t, os.MkdirAll(filepath.Dir(*outFile), 0o755))
		require.NoError(t, os.WriteFile(*outFile, []byte(tables), 0o644))
	}
}

func (c comparison) record(s *side, name string, limit float64, took time.Duration) {
	s.measured("%s: %s: %v", s.variant, name, took.Round(time.Millisecond))
	c.results.Add(scoreboard.Measure{Name: name, Unit: "s", Decimals: 2, Limit: limit}, string(s.variant), scoreboard.Sample{Value: took.Seconds()})
}

// singlePods keeps a cluster up for each side, so that the sides can take turns at
// every step. Only one of them works at a time.
func (c comparison) singlePods(t *testing.T, measures []string) {
	var sides []*side
	for _, v := range c.variants {
		s := startSide(t, v)
		s.findRelists()
		sides = append(sides, s)
	}
	for round := range *rounds {
		// step has each side act at this round's point of its relist period.
		step := func(measure string, limit float64, pod string, until milestone, act func(s *side, pod string)) {
			pod = fmt.Sprint(pod, "-", round)
			for _, s := range inTurn(sides, round) {
				s.awaitPhase((float64(round) + 0.5) / float64(*rounds))
				began := time.Now()
				act(s, pod)
				c.record(s, measure, limit, s.await(until, pod).Sub(began))
			}
		}
		if slices.Contains(measures, "pod") {
			step("A pod's start", noWorse, "pod", running, func(s *side, pod string) { s.createExitable(pod, v1.RestartPolicyAlways) })
			step("Crash to restart", noWorse, "pod", restarted, (*side).crashItself)
			step("A pod's deletion", noWorse, "pod", gone, (*side).delete)
		}
		if slices.Contains(measures, "job") {
			step("A Job, from its creation", jobSooner, "brief-job", succeeded, func(s *side, pod string) {
				s.create(pod, v1.PodSpec{RestartPolicy: v1.RestartPolicyNever, Containers: []v1.Container{container("app", "true")}})
			})
			for _, s := range inTurn(sides, round) {
				pod := fmt.Sprint("job-", round)
				s.createExitable(pod, v1.RestartPolicyNever)
				s.await(running, pod)
			}
			step("A Job, from its process's exit", jobSooner, "job", succeeded, func(s *side, pod string) { s.exit(pod, 0) })
		}
	}
	for _, s := range sides {
		if slices.Contains(measures, "resize") {
			c.heldResize(s)
		}
		s.checkStarts()
	}
}

// heldResize times three other pods from the moment that a resize holds its
// container's lock.
func (c comparison) heldResize(s *side) {
	s.create("culprit", resizablePod())
	s.createExitable("bystander", v1.RestartPolicyAlways)
	s.createExitable("leaver", v1.RestartPolicyAlways)
	s.await(running, "culprit", "bystander", "leaver")
	s.awaitPhase(0.5)
	wedge := s.wedge("culprit")
	s.resize("culprit", 50)
	require.NoError(s.t, wedge.Reached(s.t.Context()))

	began := time.Now()
	s.createExitable("new", v1.RestartPolicyAlways)
	s.crashItself("bystander")
	s.delete("leaver")
	waits := []struct {
		measure, pod string
		until        milestone
	}{
		{"Held resize: another pod's start", "new", running},
		{"Held resize: crash to restart", "bystander", restarted},
		{"Held resize: a deletion", "leaver", gone},
	}
	for _, w := range waits {
		sample := scoreboard.Sample{Value: resizeCap.Seconds(), MoreThan: true}
		if at, ok := s.seenBy(began.Add(*resizeCap), w.until, w.pod); ok {
			sample = scoreboard.Sample{Value: at.Sub(began).Seconds()}
		}
		c.results.Add(scoreboard.Measure{Name: w.measure, Unit: "s", Decimals: 1, Limit: noWorse}, string(s.variant), sample)
	}
	require.NoError(s.t, wedge.Release())
	for _, w := range waits {
		s.await(w.until, w.pod)
	}
}

// fullNodes runs whole rounds only, so that every side has as many samples.
func (c comparison) fullNodes(t *testing.T, deadline time.Time) {
	for round := range *fullRounds {
		began := time.Now()
		for _, v := range inTurn(c.variants, round) {
			t.Run(fmt.Sprint("full node ", round+1, " ", v), func(t *testing.T) { c.fullNode(startSide(t, v)) })
		}
		if time.Since(began) > time.Until(deadline) {
			return
		}
	}
}

// fullNode needs a cluster of its own, and no other beside it: a kubelet goes on
// removing sandboxes long after their pods have gone.
func (c comparison) fullNode(s *side) {
	spec := v1.PodSpec{Containers: []v1.Container{stoppable("sleep 100000")}}
	for i := range *initContainers {
		spec.InitContainers = append(spec.InitContainers, container(fmt.Sprint("init-", i), "true"))
	}
	var pods []string
	for i := range *fullPods {
		pods = append(pods, fmt.Sprint("pod-", i))
	}
	burst := func(name string, until milestone, act func(pod string)) {
		before, began := s.work(), time.Now()
		for _, pod := range pods {
			act(pod)
		}
		c.record(s, name, noWorse, s.await(until, pods...).Sub(began))
		for i, after := range s.work() {
			after.Name = name + ": " + after.Name
			c.work.Add(after.Measure, string(s.variant), scoreboard.Sample{Value: after.total - before[i].total})
		}
	}
	burst(fmt.Sprint(len(pods), " pods up"), running, func(pod string) { s.create(pod, spec) })
	time.Sleep(idleAfter)
	if *idleFor > 0 {
		c.idle(s, fmt.Sprint("Idle at ", len(pods), " pods: "))
	}
	burst(fmt.Sprint(len(pods), " pods down"), gone, s.delete)
	assert.Equal(s.t, s.wantStarts, s.starts(s.t), "starts of each container")
}

// idle reads /proc, which costs the kubelet nothing. Memory is a mean, as it rises
// and falls with each garbage collection.
func (c comparison) idle(s *side, prefix string) {
	const readings = 40
	kubelet, containerd := s.process.PID(), s.node.ContainerdPID()
	began, kubeletBefore, containerdBefore := time.Now(), cpuSeconds(s.t, kubelet), cpuSeconds(s.t, containerd)
	var memory float64
	for range readings {
		time.Sleep(*idleFor / readings)
		memory += residentMiB(s.t, kubelet) / readings
	}
	millicores := func(pid int, before float64) scoreboard.Sample {
		return scoreboard.Sample{Value: 1000 * (cpuSeconds(s.t, pid) - before) / time.Since(began).Seconds()}
	}
	name := string(s.variant)
	c.results.Add(scoreboard.Measure{Name: prefix + "the kubelet's CPU", Unit: "millicores", Decimals: 1, Limit: noWorse}, name, millicores(kubelet, kubeletBefore))
	c.results.Add(scoreboard.Measure{Name: prefix + "the kubelet's memory", Unit: "MiB", Limit: noWorse}, name, scoreboard.Sample{Value: memory})
	c.work.Add(scoreboard.Measure{Name: prefix + "containerd's CPU", Unit: "millicores", Decimals: 1}, name, millicores(containerd, containerdBefore))
}
