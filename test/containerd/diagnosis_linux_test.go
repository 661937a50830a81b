package containerd

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/test/realnode"
)

// Each of these makes a real fault, reads doctor's first line, does what doctor advises, and
// sees the node recover.
func TestDoctorNamesTheCauseAndItsAdviceWorks(t *testing.T) {
	realnode.SkipUnlessOptedIn(t)
	t.Parallel()
	plegctl := string(buildPlegctl(t))
	for name, test := range map[string]func(*testing.T, doctorOnNode){
		"runc kill hangs":                  hungKill,
		"a dead FUSE mount":                deadMount,
		"a CNI plugin hangs":               hungPlugin,
		"the disk hangs":                   hungDisk,
		"a frozen container":               frozenContainer,
		"a child that nobody reaps":        unreapedChild,
		"an exit that containerd has lost": lostExit,
		"containerd is throttled":          throttledContainerd,
		"containerd is stopped":            stoppedContainerd,
		"a stopped subscriber":             stoppedSubscriber,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := doctorOnNode{realnode.ForTest(t, realnode.Options{OwnDisk: name == "the disk hangs"}), plegctl}
			runContainer(t, d.Pods, runPod(t, d.Pods, "bystander"), "app")
			test(t, d)
			d.awaitVerdict(t, "OK: .* nothing on the host is stuck")
		})
	}
}

// awaitVerdict returns all that doctor prints once its first line matches. It must never blame the bystander.
func (d doctorOnNode) awaitVerdict(t *testing.T, pattern string) string {
	t.Helper()
	ctx := patient(t)
	for {
		output, code := d.shell(t, `exec "$@"`, d.command()...)
		verdict, _, _ := strings.Cut(output, "\n")
		assert.NotContains(t, verdict, "bystander", output)
		if regexp.MustCompile("^" + pattern).MatchString(verdict) {
			t.Log(output)
			assert.Equal(t, strings.HasPrefix(verdict, "OK"), code == 0)
			return output
		}
		select {
		case <-ctx.Done():
			require.FailNow(t, "doctor does not say "+pattern, output)
		case <-time.After(time.Second):
		}
	}
}

// followAdvice runs the command at the end of doctor's advice.
func (d doctorOnNode) followAdvice(t *testing.T, output string) {
	t.Helper()
	_, advice, _ := strings.Cut(output, "What to try next:")
	script := regexp.MustCompile(`kill -[A-Z1]+ \d+`).FindString(advice)
	if write := regexp.MustCompile(`write (\w+) to (\S+)`).FindStringSubmatch(advice); write != nil {
		script = fmt.Sprintf("echo %s >%s", write[1], write[2])
	}
	require.NotEmpty(t, script, output)
	_, code := d.shell(t, script)
	require.Zero(t, code)
}

// mayHang makes a call that may hang, and returns a function that waits for its end.
func mayHang(t *testing.T, call func(context.Context) error) (wait func() error) {
	ended := make(chan error, 1)
	go func() { ended <- call(t.Context()) }()
	return func() error {
		select {
		case err := <-ended:
			return err
		case <-patient(t).Done():
			require.FailNow(t, "the call still hangs")
			return nil
		}
	}
}

func (d doctorOnNode) startPod(t *testing.T, name string) (wait func() error) {
	return mayHang(t, func(ctx context.Context) error {
		_, err := d.RunPod(ctx, realnode.PodSpec{Name: name})
		return err
	})
}

func (d doctorOnNode) pidOf(t *testing.T, id string) string {
	reply, err := d.Runtime.ContainerStatus(patient(t), &runtimeapi.ContainerStatusRequest{ContainerId: id, Verbose: true})
	require.NoError(t, err)
	var info struct{ PID int }
	require.NoError(t, json.Unmarshal([]byte(reply.GetInfo()["info"]), &info))
	return fmt.Sprint(info.PID)
}

// startAgent runs a generator with a process watcher in the node, and returns a function that
// waits until its report matches.
func (d doctorOnNode) startAgent(t *testing.T) (await func(pattern string) string) {
	const address = "127.0.0.1:9464"
	agent, err := d.Spawn(d.plegctl, "watch", "-r", d.Endpoint(), "--listen", address)
	require.NoError(t, err)
	t.Cleanup(agent.Kill)
	client := http.Client{Transport: &http.Transport{DialContext: d.DialContext, DisableKeepAlives: true}}
	await = func(pattern string) (report string) {
		t.Helper()
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address+"/debug/pleg", nil)
			require.NoError(c, err)
			response, err := client.Do(request)
			require.NoError(c, err)
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			require.NoError(c, err)
			report, _, _ = strings.Cut(strings.Join(strings.Fields(string(body)), " "), `"runtimeName"`)
			assert.Regexp(c, pattern, report)
		}, patience, 10*tick)
		return report
	}
	await(`"state": "Healthy"`)
	return await
}

func hungKill(t *testing.T, d doctorOnNode) {
	id := runContainer(t, d.Pods, runPod(t, d.Pods, "culprit"), "app")
	mend, err := d.HangRunc("kill", "culprit")
	require.NoError(t, err)
	killed := mayHang(t, func(ctx context.Context) error { return d.KillContainer(ctx, id) })

	d.followAdvice(t, d.awaitVerdict(t, `default/culprit: HelperStuck: runc kill \(PID \d+\) has run for`))
	require.Error(t, killed())
	require.NoError(t, mend())
	require.NoError(t, d.KillContainer(patient(t), id))
}

func deadMount(t *testing.T, d doctorOnNode) {
	mount, err := d.MountDeadFUSE(patient(t))
	require.NoError(t, err)
	defer mount.Close()
	id, err := d.RunContainer(patient(t), runPod(t, d.Pods, "culprit"), realnode.ContainerSpec{
		Name:    "app",
		Command: []string{"sh", "-c", "cat /data/secret-name & sleep 1000"},
		Mounts:  []*runtimeapi.Mount{{HostPath: mount.Path, ContainerPath: "/data"}},
	})
	require.NoError(t, err)
	agent := d.startAgent(t)
	d.awaitVerdict(t, "OK")
	killed := mayHang(t, func(ctx context.Context) error { return d.KillContainer(ctx, id) })

	output := d.awaitVerdict(t, `default/culprit: ProcessStuck: cat waits for /data \(fuse, dead\)`)
	assert.Contains(t, output, "or end that server")
	report := agent(`"problems": .*"ProcessGone".*"name": "cat".*"waitsOn": { "type": "fuse", "source": "dead", "path": "/data" }`)
	assert.NotContains(t, output+report, "secret-name")

	require.NoError(t, mount.Close())
	require.NoError(t, killed())
	agent(`"problems": \[\], "incidents": .*"ProcessGone".*"pod": "culprit".*"path": "/data"`)
}

func hungPlugin(t *testing.T, d doctorOnNode) {
	leaving := runPod(t, d.Pods, "culprit-old")
	mend, err := d.HangCNI(patient(t), "culprit")
	require.NoError(t, err)
	started := d.startPod(t, "culprit-new")
	stopped := mayHang(t, func(ctx context.Context) error { return d.StopPod(ctx, leaving) })

	output := d.awaitVerdict(t, `default/culprit-\w+: HelperStuck: ptp (ADD|DEL) .*\(\+1 more\)`)
	assert.Regexp(t, `HelperStuck: ptp ADD .*pod default/culprit-new`, output)
	assert.Regexp(t, `HelperStuck: ptp DEL .*pod default/culprit-old`, output)

	// containerd#4666: the reload waits for the plugins, and Status for the reload.
	require.NoError(t, os.WriteFile(filepath.Join(d.Dir(), "cni", "note"), []byte("a change"), 0o600))
	assert.Contains(t, d.text(t, 1), "RuntimeStuck: Status: no answer")

	// The plugin's agent is back, but the plugins that wait do not notice.
	require.NoError(t, os.Remove(filepath.Join(d.Dir(), "hold", "pods.cni")))
	d.followAdvice(t, output)
	d.followAdvice(t, d.awaitVerdict(t, `default/culprit-\w+: HelperStuck`))
	require.Error(t, started())
	require.Error(t, stopped())
	require.NoError(t, d.RemovePod(patient(t), leaving))
	require.NoError(t, d.startPod(t, "culprit-new")())
	require.NoError(t, mend())
}

func hungDisk(t *testing.T, d doctorOnNode) {
	tenant := runExitable(t, d.Node, runPod(t, d.Pods, "bystander-2"), "app")
	agent := d.startAgent(t)
	thaw, err := d.FreezeDisk()
	require.NoError(t, err)
	defer func() { assert.NoError(t, thaw()) }()
	started := d.startPod(t, "new")
	verdict := `DiskStuck: containerd waits for /dev/loop\d+ at /`
	assert.Contains(t, d.awaitVerdict(t, verdict), "Do not restart the runtime")

	require.NoError(t, tenant.Exit(patient(t), 1))
	report := agent(`"problems": \[ { "reason": "DiskStuck".*"source": "/dev/loop\d+".*"reason": "ListBlocked".*"cause": "DiskStuck".*"incidents"`)
	assert.NotContains(t, report, "likely held by")
	output := d.awaitVerdict(t, verdict)
	assert.Regexp(t, `ListBlocked: ListContainers: no answer from the runtime, because of DiskStuck`, output)
	_, advice, _ := strings.Cut(output, "What to try next:")
	assert.NotContains(t, advice, "bystander")

	require.NoError(t, thaw())
	require.NoError(t, started())
	report = agent(`"problems": \[\], "incidents": .*"reason": "DiskStuck".*"source": "/dev/loop\d+"`)
	assert.NotContains(t, report, "bystander")
}

func frozenContainer(t *testing.T, d doctorOnNode) {
	id := runContainer(t, d.Pods, runPod(t, d.Pods, "culprit"), "app")
	// Beside cgroup v1, the container is given a cgroup of the second version too.
	const freezeV2 = `cd /sys/fs/cgroup; if [ -d unified ]; then cd unified; fi
		mkdir -p "pods/$1"; echo "$2" >"pods/$1/cgroup.procs"; echo 1 >"pods/$1/cgroup.freeze"`
	_, code := d.shell(t, freezeV2, id, d.pidOf(t, id))
	require.Zero(t, code)

	d.followAdvice(t, d.awaitVerdict(t, `default/culprit: Frozen: \w+ \(PID \d+\) is frozen`))
}

// moby#34488.
func unreapedChild(t *testing.T, d doctorOnNode) {
	app := runExitable(t, d.Node, runPod(t, d.Pods, "culprit"), "app")
	agent := d.startAgent(t)
	// The parent stays outside the container, and never waits for its child.
	const enter = `exec nsenter --no-fork --target "$0" --pid sh -c 'sleep 1000 & exec sleep 1000'`
	parent, err := d.Spawn("sh", "-c", enter, d.pidOf(t, app.ID))
	require.NoError(t, err)
	t.Cleanup(parent.Kill)
	require.Eventually(t, func() bool {
		name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", parent.PID()))
		return string(name) == "sleep\n"
	}, patience, tick)
	require.NoError(t, app.Exit(patient(t), 0))

	output := d.awaitVerdict(t, `default/culprit: ProcessStuck: sh \(PID \d+\) cannot finish exiting`)
	agent(`"problems": .*"ProcessGone".*"pod": "culprit".*"waitsIn": "(zap_pid_ns_processes|do_wait|kernel_wait4)".*"incidents"`)
	d.followAdvice(t, output)
	d.awaitExit(t, app.ID)
}

// The shim reaps the process, and then waits for runc. That leaves what containerd#12678 does.
func lostExit(t *testing.T, d doctorOnNode) {
	pod := runPod(t, d.Pods, "culprit")
	app := runExitable(t, d.Node, pod, "app")
	mend, err := d.HangRunc("delete", "culprit")
	require.NoError(t, err)
	require.NoError(t, app.Exit(patient(t), 1))
	d.awaitVerdict(t, `default/culprit: HelperStuck: runc delete`)

	// This one starts after the process has been reaped.
	d.startAgent(t)(`"problems": .*"ProcessGone".*"pod": "culprit".*"incidents"`)
	require.NoError(t, mend())
	d.awaitExit(t, app.ID)

	// The runbook's last resort for a shim.
	running := runContainer(t, d.Pods, pod, "second")
	shim, err := d.ShimPID(pod)
	require.NoError(t, err)
	process, err := os.FindProcess(shim)
	require.NoError(t, err)
	require.NoError(t, process.Kill())
	d.awaitExit(t, running)
}

func throttledContainerd(t *testing.T, d doctorOnNode) {
	for i := range 5 {
		runContainer(t, d.Pods, runPod(t, d.Pods, fmt.Sprint("bystander-", i)), "app")
	}
	raiseLimit, err := d.StarveContainerd()
	require.NoError(t, err)
	defer func() { assert.NoError(t, raiseLimit()) }()
	started := d.startPod(t, "new")

	output := d.awaitVerdict(t, "Overloaded: containerd is short of CPU: throttled")
	assert.Regexp(t, `Raise or remove the CPU limit of /sys/fs/cgroup/\S*starved`, output)
	require.NoError(t, raiseLimit())
	require.NoError(t, started())
}

func stoppedContainerd(t *testing.T, d doctorOnNode) {
	_, code := d.shell(t, `for comm in /proc/[0-9]*/comm; do
		if [ "$(cat "$comm")" = containerd ]; then pid=${comm%/comm}; kill -STOP "${pid#/proc/}"; fi
	done`)
	require.Zero(t, code)
	output := d.awaitVerdict(t, `RuntimeStuck: containerd \(PID \d+\) is stopped`)
	d.followAdvice(t, output)

	// The runbook's last resort: a dump and a restart, which the containers outlive.
	d.followAdvice(t, strings.ReplaceAll(output, "-CONT", "-USR1"))
	require.Eventually(t, func() bool {
		log, _ := os.ReadFile(filepath.Join(d.LogDir(), "containerd.log"))
		return strings.Contains(string(log), "goroutine stack dump written to")
	}, patience, tick)
	d.KillContainerd()
	require.NoError(t, d.StartContainerd(patient(t)))
	assert.Regexp(t, `Processes: +1 checked`, d.awaitVerdict(t, "OK"))
}

func stoppedSubscriber(t *testing.T, d doctorOnNode) {
	mend, err := d.StopSubscriber(patient(t), runPod(t, d.Pods, "flood").SandboxID)
	require.NoError(t, err)
	defer func() { assert.NoError(t, mend()) }()
	started := d.startPod(t, "new")

	d.followAdvice(t, d.awaitVerdict(t, `ClientStopped: subscriber \(PID \d+\) is stopped`))
	require.NoError(t, started())
}
