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

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/plegkit/plegkit/kubelet/test/scoreboard"
	"github.com/plegkit/plegkit/test/realnode"
)

// docs/kubelet-benchmarks.md gives the method.

var (
	sidesFlag      = flag.String("sides", "stock,relist,evented", "the kubelets to compare, of stock, relist, evented and off; the first is the baseline")
	measuresFlag   = flag.String("measures", strings.Join(allMeasures(), ","), "what to measure")
	containerdFlag = flag.String("containerd", "", "an older release of containerd to run, such as 1.7")
	rounds         = flag.Int("rounds", 7, "rounds of pod, job, init and floor")
	fullRounds     = flag.Int("full-rounds", 4, "rounds of full, busy and jobs")
	fullPods       = flag.Int("pods", 110, "pods on a full or an idle node")
	initContainers = flag.Int("init-containers", 0, "init containers in each pod of a full node")
	idleFor        = flag.Duration("idle", 4*time.Minute, "how long to measure the idle nodes; 0 leaves that out")
	resizeCap      = flag.Duration("resize-cap", time.Minute, "how long to wait during the held resize")
	budget         = flag.Duration("budget", 40*time.Minute, "begin no further round of full, busy or jobs that would end later than this")
	profilesDir    = flag.String("profiles", "", "a folder for a CPU profile of each idle kubelet")
	outFile        = flag.String("out", "", "a file to write the tables to, besides stdout")
)

// The targets, as ratios to the baseline.
const (
	noMore      = 1
	noWorse     = 1.05
	littleMore  = 1.02
	twiceAsSoon = 1 / 2.0
	muchSooner  = 1 / 2.5
)

const chainedInitContainers = 5

func singlePodMeasures() []string { return []string{"pod", "job", "init", "resize"} }

func allMeasures() []string {
	return append(singlePodMeasures(), "floor", "idle", "full", "busy", "jobs")
}

// comparison is the sides and their results. Work holds what explains a time.
type comparison struct {
	variants              []variant
	results, work, floors *scoreboard.Board
}

// TestCompareKubelets prints how the kubelets compare. A missed target does not fail
// it. A container that starts twice, or a pod that never does, does.
func TestCompareKubelets(t *testing.T) {
	realnode.SkipUnlessOptedIn(t)
	sides, measures := strings.Split(*sidesFlag, ","), strings.Split(*measuresFlag, ",")
	require.Subset(t, []string{"stock", "relist", "evented", "off"}, sides, "-sides")
	require.Len(t, slices.Compact(slices.Sorted(slices.Values(sides))), len(sides), "-sides names one twice")
	require.Subset(t, allMeasures(), measures, "-measures")
	require.Positive(t, min(*rounds, *fullRounds, *fullPods), "-rounds, -full-rounds and -pods")
	require.Positive(t, *resizeCap, "-resize-cap")
	require.GreaterOrEqual(t, *initContainers, 0, "-init-containers")

	c := comparison{results: scoreboard.New(sides[0], sides[1:]...), work: scoreboard.New(sides[0], sides[1:]...), floors: scoreboard.New(runtimeAlone)}
	for _, side := range sides {
		c.variants = append(c.variants, variant(side))
	}
	defer c.print(t)
	deadline := time.Now().Add(*budget)
	if slices.ContainsFunc(measures, func(name string) bool { return slices.Contains(singlePodMeasures(), name) }) {
		t.Run("single pods", func(t *testing.T) { c.singlePods(t, measures) })
	}
	if slices.Contains(measures, "floor") {
		t.Run("floor", c.runtimeFloors)
	}
	if slices.Contains(measures, "idle") && *idleFor > 0 {
		t.Run("idle", c.idleNodes)
	}
	c.bursts(t, measures, deadline)
}

// inTurn has each round open with another side.
func inTurn[T any](sides []T, round int) []T {
	first := round % len(sides)
	return slices.Concat(sides[first:], sides[:first])
}

func (c comparison) print(t *testing.T) {
	tables := c.results.Markdown() + "\n" + c.work.Markdown() + "\n" + c.floors.Markdown()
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
			step("Crash to restart", muchSooner, "pod", restarted, (*side).crashItself)
			step("A pod's deletion", twiceAsSoon, "pod", gone, (*side).delete)
		}
		if slices.Contains(measures, "job") {
			step("A Job, from its creation", twiceAsSoon, "brief-job", succeeded, func(s *side, pod string) { s.create(pod, briefJob()) })
			for _, s := range inTurn(sides, round) {
				pod := fmt.Sprint("job-", round)
				s.createExitable(pod, v1.RestartPolicyNever)
				s.await(running, pod)
			}
			step("A Job, from its process's exit", twiceAsSoon, "job", succeeded, func(s *side, pod string) { s.exit(pod, 0) })
		}
		if slices.Contains(measures, "init") {
			step("A pod with five init containers", muchSooner, "chain", running, func(s *side, pod string) {
				s.create(pod, lastingPod(chainedInitContainers))
			})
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
