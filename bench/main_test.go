package bench_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/bench"
	"github.com/plegkit/plegkit/bench/internal/result"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/relist"
)

// commandVariable turns the test binary into the command with that set of sides.
const commandVariable = "PLEGBENCH_TEST_SIDES"

func TestMain(m *testing.M) {
	if pods, isNode := os.LookupEnv(nodeVariable); isNode {
		if err := serveNode(pods); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	if set, isCommand := os.LookupEnv(commandVariable); isCommand {
		bench.Main(sideSets()[set]...)
	}
	os.Exit(m.Run())
}

func sideSets() map[string][]bench.Side {
	return map[string][]bench.Side{
		"working": {{Name: "mine", Baseline: true, Run: pollLists}, bench.Evented()},
		"roles":   slices.Concat([]bench.Side{bench.Relist()}, bench.EventedVariants(), bench.Floors()),
		"flawed": {
			bench.Relist(),
			bench.ForGenerator("wasteful", newWasteful),
			bench.ForGenerator("serial", func(runtime pleg.EventRuntime, options pleg.Options) (pleg.Generator, error) {
				options.Window, options.MaxCalls, options.InspectTimeout = 1, 1, 1<<36
				return relist.New(runtime, options)
			}),
			{Name: "sick", Run: func(ctx context.Context, host *bench.Host) error {
				host.SetHealthCheck(func() (bool, error) { return false, errors.New("unwell") })
				fmt.Println("stdout is not the suite's pipe")
				return reportOnlyLists(ctx, host)
			}},
			{Name: "failing", Run: func(context.Context, *bench.Host) error { return errors.New("out of luck") }},
			{Name: "panicking", Run: func(context.Context, *bench.Host) error { panic("out of bounds") }},
		},
		"twins":    {bench.Relist(), bench.Relist()},
		"misnamed": {{Name: "a/b", Run: pollLists}},
		"no run":   {{Name: "lazy"}},
	}
}

type outcome struct {
	code           int
	stdout, stderr string
	dir            string
}

func runCommand(t *testing.T, set string, args ...string) outcome {
	t.Helper()
	if runtime.GOOS != "linux" && runtime.GOOS != "darwin" {
		t.Skip("the suite needs the CPU clock of Linux or macOS")
	}
	executable, err := os.Executable()
	require.NoError(t, err)
	var stdout, stderr bytes.Buffer
	scratch, err := os.MkdirTemp("", "bench") //nolint:usetesting // t.TempDir is too long for a socket.
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), executable, args...)
	cmd.Env = append(os.Environ(), commandVariable+"="+set, "TMPDIR="+scratch, "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	cmd.Dir, cmd.Stdout, cmd.Stderr = t.TempDir(), &stdout, &stderr
	if err := cmd.Run(); err != nil {
		require.ErrorAs(t, err, new(*exec.ExitError))
	}
	assert.NoError(t, os.Remove(scratch), "the command left files behind")
	return outcome{code: cmd.ProcessState.ExitCode(), stdout: stdout.String(), stderr: stderr.String(), dir: cmd.Dir}
}

func runBriefly(t *testing.T, set string, args ...string) (outcome, *result.Run) {
	t.Helper()
	out := runCommand(t, set, append(args, "--brief", "--out", ".")...)
	encoded, err := os.ReadFile(filepath.Join(out.dir, "results.json"))
	require.NoError(t, err, out.stderr)
	run := new(result.Run)
	require.NoError(t, json.Unmarshal(encoded, run))
	return out, run
}

func TestEveryScenarioRunsAndEveryTargetIsMeasured(t *testing.T) {
	t.Parallel()
	out, run := runBriefly(t, "working")
	require.Zero(t, out.code, out.stderr)

	assert.Len(t, run.Targets, 20)
	for _, target := range run.Targets {
		require.Contains(t, target.Sides, "plegkit-evented", target.Title)
		assert.Empty(t, target.Sides["plegkit-evented"].Verdict, "a brief run judges nothing")
		assert.Contains(t, out.stdout, target.Title)
	}
	for _, measure := range run.Measures {
		if measure.Scenario == "in-process" {
			assert.NotContains(t, measure.Sides, "mine", "it can only dial a socket")
		} else {
			assert.Len(t, measure.Sides, 2, measure.Key)
		}
	}
	summary, _, _ := strings.Cut(out.stdout, "\n\n")
	assert.Len(t, strings.Split(summary, "\n"), 20, "the heading and each target with a goal, on a screen of 24 lines")
	for _, file := range []string{"results.md", "summary.svg", "faults.svg", "scale.svg"} {
		assert.FileExists(t, filepath.Join(out.dir, file))
	}
}

func TestTheFloorsRunOnlyOnTheIdleNode(t *testing.T) {
	t.Parallel()
	out, run := runBriefly(t, "roles", "--scenarios", "idle,burst")
	require.Zero(t, out.code, out.stderr)

	sidesOf := func(key string) []string { return slices.Sorted(maps.Keys(run.Measure(key).Sides)) }
	assert.Equal(t, []string{"floor-lists", "floor-no-client", "plegkit-relist"}, sidesOf(result.IdleCPU))
	assert.Equal(t, []string{"floor-lists", "plegkit-relist"}, sidesOf(result.RelistCPU))
	assert.Equal(t, []string{"plegkit-relist"}, sidesOf(result.BurstTime))
}

func TestAllocationsAndHeapAreEachSidesOwn(t *testing.T) {
	t.Parallel()
	out, run := runBriefly(t, "flawed", "--sides", "plegkit-relist,wasteful", "--scenarios", "scale")
	require.Zero(t, out.code, out.stderr)

	excess := func(key string) float64 {
		sides := run.Measure(key).Sides
		return sides["wasteful"].Median.Number - sides["plegkit-relist"].Median.Number
	}
	assert.InEpsilon(t, wastedAllocations, excess(result.ScaleAllocations+result.X1), 0.1)
	assert.InEpsilon(t, wastedHeap, excess(result.ScaleHeap+result.X1), 0.1)
}

func TestAnEventThatNeverComesIsABound(t *testing.T) {
	t.Parallel()
	out, run := runBriefly(t, "flawed", "--sides", "serial", "--scenarios", "hung")
	require.Zero(t, out.code, out.stderr)

	assert.False(t, run.Measure(result.HungNone).Sides["serial"].Median.MoreThan)
	assert.True(t, run.Measure(result.HungMany).Sides["serial"].Median.MoreThan)
	assert.Contains(t, out.stdout, "more than 500 ms")
}

func TestChurnCountsMissingEventsAndFailedHealthChecks(t *testing.T) {
	t.Parallel()
	out, run := runBriefly(t, "flawed", "--sides", "sick", "--scenarios", "jobs")
	require.Zero(t, out.code, out.stderr)

	const pods, eventTypes, periods = 20, 3, 66
	assert.EqualValues(t, pods*statusesPerPod*eventTypes, run.Measure("jobs.missing-events").Sides["sick"].Median.Number)
	assert.EqualValues(t, periods, run.Measure("jobs.unhealthy").Sides["sick"].Median.Number)
}

func TestABrokenSideFailsTheRunButNotTheOthers(t *testing.T) {
	t.Parallel()
	out, run := runBriefly(t, "flawed", "--sides", "failing,panicking,plegkit-relist", "--scenarios", "burst", "--profile", "profiles")

	assert.Equal(t, 1, out.code)
	assert.Len(t, run.Failures, 2)
	assert.Regexp(t, "burst, round 1, failing: .*out of luck", out.stderr)
	assert.Regexp(t, "burst, round 1, panicking: .*out of bounds", out.stderr)
	assert.Contains(t, run.Measure(result.BurstTime).Sides, "plegkit-relist")
	assert.FileExists(t, filepath.Join(out.dir, "profiles", "burst-0-plegkit-relist.cpu.pprof"))
	assert.FileExists(t, filepath.Join(out.dir, "profiles", "burst-0-plegkit-relist.heap.pprof"))
}

func TestWrongUsageNamesItsCause(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		set  string
		args []string
		want string
	}{
		{"working", []string{"--scenarios", "idel"}, `"idel" is not one of idle, scale`},
		{"working", []string{"--runtime", "containerd", "--scenarios", "jobs"}, `"jobs" is not one of idle, latency`},
		{"working", []string{"--runtime", "docker"}, "must be fake or containerd"},
		{"working", []string{"--sides", "yours"}, `"yours" is not one of mine, plegkit-evented`},
		{"working", []string{"--rounds", "0"}, "must be at least 1"},
		{"working", []string{"--fast"}, "unknown flag: --fast"},
		{"working", []string{"idle"}, `unexpected argument "idle"`},
		{"roles", []string{"--sides", "plegkit-watcher"}, "none of the chosen scenarios runs plegkit-watcher"},
		{"twins", nil, `two sides are named "plegkit-relist"`},
		{"misnamed", nil, `the side name "a/b"`},
		{"no run", nil, `"lazy" has no Run`},
		{"none", nil, "no side was given"},
	} {
		out := runCommand(t, test.set, test.args...)
		assert.Equal(t, 2, out.code, test.want)
		assert.Contains(t, out.stderr, test.want)
		assert.Empty(t, out.stdout)
	}
}
