package evidence_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/internal/diagnose/evidence"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/proctest"
)

const (
	sandboxID   = "5a4db0"
	containerID = "c0ffee"
	inContainer = "/kubepods/poduid-1/" + containerID
	secret      = "hunter2"
)

var culprit = evidence.Culprit{Pod: pleg.PodRef{UID: "uid-1", Namespace: "shop", Name: "db-0"}, IDs: []string{sandboxID, containerID}}

func newHost(t *testing.T) evidence.Host {
	host := evidence.Host{Proc: proctest.New(t), Cgroups: t.TempDir(), Clock: clock.RealClock{}}
	proctest.Add(t, host.Proc, 2, proctest.Process{Name: "containerd", Age: 10 * time.Minute})
	return host
}

func gather(t *testing.T, host evidence.Host, culprit evidence.Culprit) evidence.Findings {
	found := host.Gather(t.Context(), time.Minute, []evidence.Culprit{culprit})[0]
	assert.False(t, found.Incomplete)
	assert.NotContains(t, fmt.Sprint(found, found.Advice()), secret)
	return found
}

func words(file, text string) map[string]string {
	return map[string]string{file: strings.ReplaceAll(text, " ", "\x00") + "\x00"}
}

func TestProcesses(t *testing.T) {
	const old = 40 * time.Second
	type process = proctest.Process
	update := words("cmdline", "runc --root /run/runc update --resources - "+containerID)
	shim := words("cmdline", "containerd-shim-runc-v2 -namespace k8s.io -id "+sandboxID+" -address /run/c.sock")
	cni := words("environ", "TOKEN="+secret+" CNI_COMMAND=DEL CNI_CONTAINERID="+sandboxID)
	for name, test := range map[string]struct {
		process process
		// want is the role, verb, state and wait, and empty if the process is no evidence.
		want, advice string
	}{
		"a workload that runs": {process: process{Name: "postgres", Age: old, Cgroup: inContainer}},
		"a workload in D": {
			process{Name: "postgres", State: 'D', WaitsIn: "io_schedule", Cgroup: inContainer, Files: words("cmdline", "postgres "+secret)},
			"workload,,D,io_schedule", "Check the disks",
		},
		"a stopped workload":        {process{State: 'T', Cgroup: inContainer}, "workload,,stopped,", "kill -CONT 10"},
		"a traced workload":         {process{State: 't', Cgroup: inContainer}, "workload,,traced,", "debugger"},
		"frozen under cgroup v1":    {process{State: 'D', WaitsIn: "__refrigerator", Cgroup: inContainer}, "workload,,frozen,", "thaw"},
		"a container not yet known": {process{State: 'D', Cgroup: "/kubepods.slice/kubepods-poduid_1.slice/cri-containerd-ab.scope"}, "workload,,D,", "kernel"},
		"another pod's, in D":       {process: process{State: 'D', Cgroup: "/kubepods/poduid-12/beef"}},
		"a workload named runc":     {process: process{Name: "runc", Age: old, Cgroup: inContainer, Files: update}},
		"an old runc":               {process{Name: "runc", Age: old, Files: update}, "ociRuntime,update,,", "runc update (PID 10) has run for 40s"},
		"a young runc":              {process: process{Name: "runc", Age: time.Second, Files: update}},
		"a young runc, stopped":     {process{Name: "runc", State: 'T', Files: update}, "ociRuntime,update,stopped,", "kill -CONT 10"},
		"another container's runc":  {process: process{Name: "runc", Age: old, Files: words("cmdline", "runc update beef")}},
		"a user's exec":             {process: process{Name: "crun", Age: old, Files: words("cmdline", "crun exec "+containerID+" mysql -d "+secret)}},
		"an exec that should detach": {
			process{Name: "runc", Age: old, Files: words("cmdline", "runc exec --detach "+containerID+" mysql "+secret)}, "ociRuntime,exec,,", "kill 10",
		},
		"an old runc init":     {process{Name: "runc:[2:INIT]", Age: old, Cgroup: inContainer}, "ociRuntime,init,,", "kill 10"},
		"a shim that serves":   {process: process{Name: "containerd-shim", Age: old, Files: shim}},
		"a stopped shim":       {process{Name: "containerd-shim", State: 'T', Age: old, Files: shim}, "shim,,stopped,", "kill -CONT 10"},
		"an old shim delete":   {process{Name: "containerd-shim", Parent: 2, Age: old, Files: words("cmdline", "shim -id "+sandboxID+" delete")}, "shim,delete,,", "kill 10"},
		"an old CNI plugin":    {process{Name: "calico", Parent: 2, Age: old, Files: cni}, "cni,DEL,,", "network plugin"},
		"another pod's plugin": {process: process{Name: "calico", Parent: 2, Age: old, Files: words("environ", "CNI_CONTAINERID=beef")}},
	} {
		t.Run(name, func(t *testing.T) {
			host := newHost(t)
			proctest.Add(t, host.Proc, 10, test.process)

			found := gather(t, host, culprit)

			if test.want == "" {
				assert.Empty(t, found.Processes)
				return
			}
			require.Len(t, found.Processes, 1)
			p := found.Processes[0]
			assert.Equal(t, test.want, fmt.Sprintf("%s,%s,%s,%s", p.Role, p.Verb, p.State, p.WaitsIn))
			assert.Equal(t, test.process.Age, p.Age)
			assert.Contains(t, found.Advice()[0], test.advice)
		})
	}
}

func TestASuspectedShimIsShownThoughItLooksWell(t *testing.T) {
	host, suspected := newHost(t), culprit
	suspected.ShimSuspected = true
	proctest.Add(t, host.Proc, 10, proctest.Process{Name: "containerd-shim", Files: words("cmdline", "shim -id "+sandboxID)})
	assert.Contains(t, gather(t, host, suspected).Advice()[0], "kill -KILL 10")
}

func TestAThreadInDCounts(t *testing.T) {
	host := newHost(t)
	proctest.Add(t, host.Proc, 10, proctest.Process{Name: "java", Cgroup: inContainer})
	proctest.AddThread(t, host.Proc, 10, 11, proctest.Process{State: 'D', WaitsIn: "rpc_wait_bit_killable"})
	want := evidence.Process{PID: 10, Name: "java", Role: evidence.RoleWorkload, State: evidence.StateDiskSleep, WaitsIn: "rpc_wait_bit_killable"}
	assert.Equal(t, []evidence.Process{want}, gather(t, host, culprit).Processes)
}

func TestAFrozenCgroup(t *testing.T) {
	for _, test := range []struct{ cgroup, file, text, advice string }{
		{"0::" + inContainer, inContainer + "/cgroup.events", "populated 1\nfrozen 1\n", "is frozen.*write 0 to .*cgroup.freeze$"},
		{"7:freezer:" + inContainer, "freezer" + inContainer + "/freezer.state", "FROZEN\n", "is frozen.*write THAWED to .*freezer.state$"},
		{"7:freezer:" + inContainer, "freezer" + inContainer + "/freezer.state", "FREEZING\n", "freezing does not end.*write THAWED"},
	} {
		host := newHost(t)
		proctest.Add(t, host.Proc, 10, proctest.Process{State: 'D', WaitsIn: "hrtimer_nanosleep", Files: map[string]string{"cgroup": test.cgroup}})
		assert.Equal(t, evidence.StateDiskSleep, gather(t, host, culprit).Processes[0].State)
		proctest.Write(t, filepath.Join(host.Cgroups, test.file), test.text)
		assert.Regexp(t, test.advice, gather(t, host, culprit).Advice()[0])
	}
}

func TestMounts(t *testing.T) {
	host := newHost(t)
	proctest.Write(t, host.Proc.Path(1, "mountinfo"), `20 1 8:1 / / rw - ext4 /dev/sda1 rw
21 20 0:51 / /var/lib/kubelet/pods/uid-1/volumes/my\040data rw shared:1 - nfs4 10.0.0.5:/export rw
22 20 0:52 / /var/lib/kubelet/pods/uid-2/volumes/data rw - nfs4 10.0.0.6:/export rw
`)
	proctest.Add(t, host.Proc, 10, proctest.Process{Name: "postgres", State: 'D', Cgroup: inContainer, Files: map[string]string{
		"mountinfo": `30 1 0:51 / /data rw - nfs4 10.0.0.5:/export rw
31 1 0:53 / /dav rw - fuse.davfs https://me:` + secret + `@files.example/ rw,password=` + secret + `
32 1 0:54 / /sys/fs/fuse/connections rw - fusectl fusectl rw
short
`}})

	found := gather(t, host, culprit)

	var mounts []string
	for _, m := range found.Mounts {
		mounts = append(mounts, m.Type+" "+m.Source+" "+m.Path)
	}
	assert.Equal(t, []string{"nfs4 10.0.0.5:/export /var/lib/kubelet/pods/uid-1/volumes/my data", "fuse.davfs https://files.example/ /dav"}, mounts)
	assert.Contains(t, found.Advice()[0], "Bring back what serves 10.0.0.5:/export")
}

func TestAPodIsNotVisibleWithoutTheHostsPIDs(t *testing.T) {
	host := newHost(t)
	assert.False(t, gather(t, host, culprit).Visible)
	proctest.Add(t, host.Proc, 10, proctest.Process{Cgroup: inContainer})
	assert.True(t, gather(t, host, culprit).Visible)
}
