package main

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/clitest"
)

func TestDoctorOnAHealthyNode(t *testing.T) {
	node := fake.New(fake.Options{})
	node.AddPods(3, 2)
	address := clitest.Serve(t, node)

	s := plegctl(t, "doctor", "-r", address)
	assert.Equal(t, exitOK, s.code)
	assert.Regexp(t, `(?s)^OK: both lists and 9 status calls answered.*\n`+
		`.*Runtime: +\S*containerd\S* \S+\n.*Event stream: +not tried`+
		`.*ListPodSandbox +\S+ +3 +[\d.]+ KiB, 0.0% of 16 MiB.*ListContainers +\S+ +6 .*SLOWEST CALLS`, s.stdout.String())
	assert.Zero(t, node.Calls(pleg.CallGetContainerEvents).Total)

	assert.Regexp(t, "Event stream: +Connected", plegctl(t, "doctor", "--events", "-r", address).stdout.String())
}

func TestDoctorRepeatsUntilItCatchesAFault(t *testing.T) {
	node := fake.New(fake.Options{})
	app := node.AddPods(2, 1)[0].Container("app")
	address := clitest.Serve(t, node)
	ctx, interrupt := context.WithCancel(t.Context())
	repeat := func() <-chan *session {
		ended := make(chan *session)
		runs := node.Count(fake.Match{Calls: []pleg.Call{pleg.CallStatus}})
		go func() { ended <- new(session).run(ctx, "doctor", "-q", "--repeat", "1s", "-r", address) }()
		clitest.Eventually(t, func() bool { return runs().Total >= 2 })
		return ended
	}

	ended := repeat()
	lift := node.Inject(fake.Match{ID: app.ID()}, fake.Fault{Err: errors.New("broken")})
	s := <-ended
	assert.Equal(t, exitProblem, s.code)
	assert.Equal(t, "default/pod-1: StatusFailing: ContainerStatus of app fails\n", s.stdout.String())

	lift()
	ended = repeat()
	interrupt()
	s = <-ended
	assert.Equal(t, exitOK, s.code)
	assert.Regexp(t, "^OK", s.firstLine())
}

func TestDoctorsTimeCanBeSet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		assert.Equal(t, exitProblem, plegctl(t, "doctor", "--demo", "-t", "30s").code)
		assert.Equal(t, 30*time.Second, time.Since(start))
	})
	for _, flag := range []string{"--timeout=0", "--timeout=2h", "--timeout=3", "--repeat=1ms", "--repeat=-1s"} {
		s := plegctl(t, "doctor", "--demo", flag)
		name, _, _ := strings.Cut(flag, "=")
		assert.Equal(t, exitUsage, s.code, flag)
		assert.Contains(t, s.stderr.String(), name)
	}
}

func TestDoctorNamesTheHungContainerWithin4Seconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		s := plegctl(t, "doctor", "--demo", "--events")
		assert.Less(t, time.Since(start), 4*time.Second)
		assert.Equal(t, exitProblem, s.code)
		assert.Equal(t, "shop/db-0: StatusStuck: ContainerStatus of postgres hangs", s.firstLine())
		assert.Regexp(t, `(?s)id \w{64}.*ContainerStatus +(3s|2.99s) +shop/db-0 +postgres +\w{13} +no answer.*What to try next`, s.stdout.String())
		assert.Empty(t, s.stderr.String())

		report := decode(t, plegctl(t, "doctor", "--demo", "-o", "json").stdout.String())
		assert.Equal(t, s.firstLine(), report["verdict"])
		keys := func(object any) string { return strings.Join(slices.Sorted(maps.Keys(object.(map[string]any))), " ") }
		assert.Equal(t, "advice backlog durationSeconds endpoint evidence inspections lists ok problems runtimeName runtimeVersion shims stockRelistSeconds stream time unchecked verdict", keys(report))
		assert.Equal(t, "bytes call durationSeconds items limitBytes start", keys(report["lists"].([]any)[0]))
	})
}

func TestDoctorInterrupted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		assertOneLine(t, plegctlFor(t, time.Second, "doctor", "--demo"), exitProblem, "interrupted")
	})
}

func TestDoctorKeepsNamesText(t *testing.T) {
	node := fake.New(fake.Options{})
	pod := node.AddPod(fake.PodSpec{Name: hostileName, Containers: []fake.ContainerSpec{{Name: hostileName}}})
	node.Inject(fake.Match{ID: pod.Container(hostileName).ID()}, fake.Fault{Err: errors.New(hostileName)})
	address := clitest.Serve(t, node)

	table := plegctl(t, "doctor", "-r", address)
	assert.True(t, strings.HasPrefix(table.firstLine(), "default/"+hostileShown+": StatusFailing"), table.firstLine())
	assert.Regexp(t, `^[ -~\n]*$`, table.stdout.String()+plegctl(t, "doctor", "-o", "json", "-r", address).stdout.String())
}

// In fake time, because moving this much could pass the deadline on a loaded machine.
func TestDoctorOnAListNearAndPastTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := fake.New(fake.Options{})
		grow := func(mebibytes int) string {
			node.AddPod(fake.PodSpec{Unlabelled: true, Annotations: map[string]string{"big": strings.Repeat("x", mebibytes<<20)}})
			found, err := (&doctorCommand{target: &target{}}).diagnose(t.Context(), node, "fake", false)
			require.NoError(t, err)
			return findingsText(found)
		}
		assert.Regexp(t, `(?s)^OK.*13.0 MiB, 81.3% of 16 MiB.*near the limit`, grow(13))
		assert.Regexp(t, `(?s)^ListTooLarge: ListPodSandbox.*17.0 MiB, 106.3% of 16 MiB.*Remove exited`, grow(4))
	})
}

func TestNodeProblemDetectorConfig(t *testing.T) {
	content, err := os.ReadFile("../../deploy/node-problem-detector.json")
	require.NoError(t, err)
	var config struct {
		Conditions []struct{ Type string }
		Rules      []struct {
			Condition, Timeout, Path string
			Args                     []string
		}
	}
	require.NoError(t, json.Unmarshal(content, &config))
	rule := config.Rules[0]
	assert.Equal(t, config.Conditions[0].Type, rule.Condition)
	timeout, err := time.ParseDuration(rule.Timeout)
	require.NoError(t, err)

	// node-problem-detector does not start if a rule's program is missing, so a shell stands before plegctl.
	shell := rule.Args[:2]
	args := rule.Args[3:]
	if runtime.GOOS != "windows" {
		through := func(program string) (string, int) {
			cmd := exec.CommandContext(t.Context(), rule.Path, slices.Concat(shell, []string{program}, args)...)
			output, _ := cmd.Output()
			return string(output), cmd.ProcessState.ExitCode()
		}
		output, code := through(filepath.Join(t.TempDir(), "plegctl"))
		assert.Regexp(t, "^Unknown: .* is not installed\n$", output)
		assert.Equal(t, exitUsage, code)
		output, _ = through("/bin/echo")
		assert.Equal(t, strings.Join(args, " ")+"\n", output)
	}

	unmounted := plegctl(t, slices.Concat(args, []string{"-r", filepath.Join(t.TempDir(), "runtime.sock")})...)
	assert.NotContains(t, []int{exitOK, exitProblem}, unmounted.code, "any other code means Unknown")

	synctest.Test(t, func(t *testing.T) {
		s := plegctlFor(t, timeout, append(args, "--demo")...)
		assert.Equal(t, exitProblem, s.code)
		assert.Regexp(t, "^shop/db-0.{1,71}\n$", s.stdout.String())
	})
}

func TestDoctorLeavesASharedStreamClosedAndSaysWhy(t *testing.T) {
	node := fake.New(fake.Options{Profile: fake.Containerd17})
	address := clitest.Serve(t, node)

	s := plegctl(t, "doctor", "--events", "-r", address)
	assert.Equal(t, exitOK, s.code)
	assert.Regexp(t, "Event stream: +not opened: containerd .*is shared.*--allow-shared-stream", s.stdout.String())
	assert.Contains(t, decode(t, plegctl(t, "doctor", "--events", "-o", "json", "-r", address).stdout.String())["streamError"], "is shared")
	assert.Zero(t, node.Calls(pleg.CallGetContainerEvents).Total)

	assert.Regexp(t, "Event stream: +Connected", plegctl(t, "doctor", "--events", "--allow-shared-stream", "-r", address).stdout.String())
}

func TestDoctorSaysOKOfCRIDockerdsLeftovers(t *testing.T) {
	node := fake.New(fake.Options{Profile: fake.CRIDockerd})
	node.AddPods(2, 1)[0].Sandbox().RemoveLeavingCheckpoint()

	s := plegctl(t, "doctor", "-r", clitest.Serve(t, node))

	assert.Regexp(t, "^OK: both lists and 2 status calls answered", s.firstLine())
	assert.Zero(t, node.Calls(pleg.CallListContainerStats).Total)
}
