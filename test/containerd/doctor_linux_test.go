package containerd

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/test/realnode"
)

func TestDoctor(t *testing.T) {
	realnode.SkipUnlessOptedIn(t)
	t.Parallel()
	plegctl := string(buildPlegctl(t))
	for name, test := range map[string]func(*testing.T, doctorOnNode){
		"a dead container behind a stopped shim": doctorNamesADeadContainer,
		"ordinary exits":                         doctorIgnoresOrdinaryExits,
		"a held update":                          doctorShowsAHeldUpdate,
		"a frozen container":                     doctorShowsAFrozenContainer,
		"a CPU limit of 10m":                     starvedDoctorBlamesNobody,
	} {
		t.Run(name, func(t *testing.T) { test(t, doctorOnNode{realnode.ForTest(t, realnode.Options{}), plegctl}) })
	}
	t.Run("a held update on 1.7", func(t *testing.T) {
		doctorShowsAHeldUpdate(t, doctorOnNode{realnode.ForTest(t, realnode.Options{Release: realnode.Containerd17}), plegctl})
	})
}

// doctorOnNode runs doctor in the node's namespaces, as on a host.
type doctorOnNode struct {
	*realnode.Node
	plegctl string
}

// shell runs a script in the node, and returns its stdout and exit code.
func (d doctorOnNode) shell(t *testing.T, script string, args ...string) (stdout string, code int) {
	t.Helper()
	stdout, code, err := d.Output(patient(t), script, args...)
	require.NoError(t, err)
	return stdout, code
}

func (d doctorOnNode) command(flags ...string) []string {
	return append([]string{d.plegctl, "doctor", "-r", d.Endpoint()}, flags...)
}

func (d doctorOnNode) text(t *testing.T, wantCode int) string {
	t.Helper()
	output, code := d.shell(t, `exec "$@"`, d.command()...)
	t.Log(output)
	assert.Equal(t, wantCode, code)
	return output
}

// problemsIn sums up each problem of doctor's JSON.
func problemsIn(t *testing.T, output string) (problems []string) {
	t.Helper()
	var report struct {
		Problems []struct {
			Reason, Pod, Container string
			ExitCode               *int
		}
	}
	require.NoError(t, json.Unmarshal([]byte(output), &report), output)
	for _, p := range report.Problems {
		line := strings.TrimSpace(p.Reason + " " + p.Pod + " " + p.Container)
		if p.ExitCode != nil {
			line += fmt.Sprint(" ", *p.ExitCode)
		}
		problems = append(problems, line)
	}
	return problems
}

func (d doctorOnNode) problems(t *testing.T) []string {
	t.Helper()
	output, _ := d.shell(t, `exec "$@"`, d.command("-o", "json")...)
	return problemsIn(t, output)
}

func (d doctorOnNode) awaitExit(t *testing.T, id string) {
	require.Eventually(t, func() bool {
		reply, _ := d.Runtime.ContainerStatus(t.Context(), &runtimeapi.ContainerStatusRequest{ContainerId: id})
		return reply.GetStatus().GetState() == runtimeapi.ContainerState_CONTAINER_EXITED
	}, patience, tick)
}

func doctorNamesADeadContainer(t *testing.T, d doctorOnNode) {
	pod := runPod(t, d.Pods, "stuck")
	dead := runExitable(t, d.Node, pod, "app")
	runContainer(t, d.Pods, runPod(t, d.Pods, "bystander"), "app")
	runPod(t, d.Pods, "empty")
	assert.Regexp(t, `Shims: +2 asked\nProcesses: +2 checked\n`, d.text(t, 0))

	resume, err := d.StopShim(patient(t), pod)
	require.NoError(t, err)
	require.NoError(t, dead.Exit(patient(t), 42))

	output := d.text(t, 1)
	assert.Regexp(t, `^default/stuck: ProcessGone: app exited 42,`, output)
	assert.Regexp(t, `(?s)PID \d+: containerd-shim, \S+ old, stopped.*kill -CONT \d+`, output)
	assert.Equal(t, []string{"ProcessGone stuck app 42", "ShimStuck stuck"}, d.problems(t))

	// Out here the runtime's PIDs mean other processes, or none.
	command := d.command("-o", "json")
	outside, _ := exec.CommandContext(patient(t), command[0], command[1:]...).Output()
	assert.Equal(t, []string{"ShimStuck stuck"}, problemsIn(t, string(outside)))

	require.NoError(t, resume())
	d.awaitExit(t, dead.ID)
	d.text(t, 0)
}

func doctorIgnoresOrdinaryExits(t *testing.T, d doctorOnNode) {
	pod := runPod(t, d.Pods, "jobs")
	var jobs []*realnode.Exitable
	for i := range 10 {
		jobs = append(jobs, runExitable(t, d.Node, pod, fmt.Sprint("job-", i)))
	}
	for _, job := range jobs {
		require.NoError(t, job.Exit(patient(t), 1))
		assert.Empty(t, d.problems(t))
	}
}

func doctorShowsAHeldUpdate(t *testing.T, d doctorOnNode) {
	culprit := runContainer(t, d.Pods, runPod(t, d.Pods, "culprit"), "held")
	other := runPod(t, d.Pods, "other")
	runContainer(t, d.Pods, other, "app")
	runContainer(t, d.Pods, runPod(t, d.Pods, "bystander"), "app")
	runPod(t, d.Pods, "empty")
	release, err := d.HoldUpdate(patient(t), culprit)
	require.NoError(t, err)

	output := d.text(t, 1)
	assert.Regexp(t, `^default/culprit: ListBlocked`, output)
	assert.Regexp(t, `(?s)On the host, for default/culprit:\n  PID \d+: runc update, \S+ old.*runc update \(PID \d+\) has run for`, output)
	assert.NotContains(t, output, "ShimStuck")

	resume, err := d.StopShim(patient(t), other)
	require.NoError(t, err)
	assert.Equal(t, []string{"ListBlocked culprit held", "StatusStuck culprit held", "ShimStuck other"}, d.problems(t))
	assert.Regexp(t, `(?s)runc update.*for default/other:\n  PID \d+: containerd-shim, \S+ old, stopped`, d.text(t, 1))

	require.NoError(t, errors.Join(resume(), release()))
	d.text(t, 0)
}

func doctorShowsAFrozenContainer(t *testing.T, d doctorOnNode) {
	id := runContainer(t, d.Pods, runPod(t, d.Pods, "frozen"), "app")
	freeze := func(v1, v2 string) {
		_, code := d.shell(t, `cd /sys/fs/cgroup
			if [ -d freezer ]; then echo "$2" >"freezer/pods/$1/freezer.state"; else echo "$3" >"pods/$1/cgroup.freeze"; fi`, id, v1, v2)
		require.Zero(t, code)
	}
	release, err := d.HoldUpdate(patient(t), id)
	require.NoError(t, err)
	freeze("FROZEN", "1")
	// Under cgroup v1 a frozen process cannot be killed, and would outlive the node.
	defer func() {
		freeze("THAWED", "0")
		assert.NoError(t, release())
	}()

	assert.Regexp(t, `(?s)PID \d+: \w+, \S+ old, frozen.*thaw its cgroup: write \w+ to /sys/fs/cgroup/`, d.text(t, 1))
}

// limitCPU gives the command 1 ms in every 100, as Kubernetes does for a limit of 10m.
const limitCPU = `cd /sys/fs/cgroup
if [ -e cgroup.controllers ]; then
	echo +cpu >cgroup.subtree_control
	mkdir -p limited && cd limited && echo 1000 100000 >cpu.max
else
	cd "$(dirname "$(ls -d */cpu.cfs_quota_us | head -1)")"
	mkdir -p limited && cd limited && echo 100000 >cpu.cfs_period_us && echo 1000 >cpu.cfs_quota_us
fi
echo 0 >cgroup.procs
exec "$@"`

func starvedDoctorBlamesNobody(t *testing.T, d doctorOnNode) {
	// Containers that are only created cost doctor as much as running ones, and the test far less.
	for i := range 5 {
		pod := runPod(t, d.Pods, fmt.Sprint("pod-", i))
		runContainer(t, d.Pods, pod, "app")
		for j := range 42 {
			createContainer(t, d.Pods, pod, fmt.Sprint("created-", j))
		}
	}
	d.text(t, 0)

	for range 4 {
		output, code := d.shell(t, limitCPU, d.command("--quiet", "--exit-unknown")...)
		t.Log(output)
		// A fast machine may get through in time.
		assert.Regexp(t, `^(2 Unknown: the check had no CPU|0 OK)`, fmt.Sprint(code, " ", output))
	}
}
