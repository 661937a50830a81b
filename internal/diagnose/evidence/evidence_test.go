package evidence_test

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/proctest"
)

func TestAPodsProcesses(t *testing.T) {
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
		"another pod's, in D":       {process: process{State: 'D', Cgroup: "/kubepods/poduid-12/" + unlistedID}},
		"a workload named runc":     {process: process{Name: "runc", Age: old, Cgroup: inContainer, Files: update}},
		"an old runc":               {process{Name: "runc", Age: old, Files: update}, "ociRuntime,update,,", "runc update (PID 10) has run for 40s. Do not kill it"},
		"a slow runc":               {process{Name: "runc", Age: 3 * time.Second, Files: update}, "ociRuntime,update,,", "Do not kill it"},
		"a young runc":              {process: process{Name: "runc", Age: time.Second, Files: update}},
		"a young runc, stopped":     {process{Name: "runc", State: 'T', Files: update}, "ociRuntime,update,stopped,", "kill -CONT 10"},
		"another container's runc":  {process: process{Name: "runc", Age: old, Files: words("cmdline", "runc update "+unlistedID)}},
		"a user's exec":             {process: process{Name: "crun", Age: old, Files: words("cmdline", "crun exec "+containerID+" mysql -d "+secret)}},
		"an exec that should detach": {
			process{Name: "runc", Age: old, Files: words("cmdline", "runc exec --detach "+containerID+" mysql "+secret)}, "ociRuntime,exec,,", "kill -KILL 10",
		},
		"an old runc init":     {process{Name: "runc:[2:INIT]", Age: old, Cgroup: inContainer}, "ociRuntime,init,,", "kill -KILL 10"},
		"a shim that serves":   {process: process{Name: "containerd-shim", Age: old, Files: shim}},
		"a stopped shim":       {process{Name: "containerd-shim", State: 'T', Age: old, Files: shim}, "shim,,stopped,", "kill -CONT 10"},
		"an old shim delete":   {process{Name: "containerd-shim", Parent: 2, Age: old, Files: words("cmdline", "shim -id "+sandboxID+" delete")}, "shim,delete,,", "kill -KILL 10"},
		"an old CNI plugin":    {process{Name: "calico", Parent: 2, Age: old, Files: cni}, "cni,DEL,,", "network plugin"},
		"another pod's plugin": {process: process{Name: "calico", Parent: 2, Age: old, Files: words("environ", "CNI_CONTAINERID="+unlistedID)}},
	} {
		t.Run(name, func(t *testing.T) {
			onNode(t, func(t *testing.T, n node) {
				n.add(10, test.process)

				found, advice := n.evidence()

				if test.want == "" {
					assert.Empty(t, found.Processes)
					return
				}
				require.Len(t, found.Processes, 1)
				p := found.Processes[0]
				assert.Equal(t, test.want, fmt.Sprintf("%s,%s,%s,%s", p.Role, p.Verb, p.State, p.WaitsIn))
				assert.Equal(t, test.process.Age, p.Age)
				assert.Contains(t, advice, test.advice)
			})
		})
	}
}

func TestASuspectedShimIsShownThoughItLooksWell(t *testing.T) {
	onNode(t, func(t *testing.T, n node) {
		n.add(10, process{Name: "containerd-shim", Files: words("cmdline", "shim -id "+sandboxID)})
		problem := pleg.Problem{Reason: pleg.ReasonShimStuck, Pod: database, Container: containers[0].Ref}
		problem.Evidence = n.examine(problem).Pods[sandboxID]
		assert.Contains(t, view.Advice([]pleg.Problem{problem})[0], "kill -KILL 10")
	})
}

func TestAThreadInDCounts(t *testing.T) {
	onNode(t, func(t *testing.T, n node) {
		n.add(10, process{Name: "java", Cgroup: inContainer})
		proctest.AddThread(t, n.Proc, 10, 11, process{State: 'D', WaitsIn: "rpc_wait_bit_killable"})
		found, _ := n.evidence()
		want := pleg.HostProcess{PID: 10, Name: "java", Role: pleg.RoleWorkload, State: pleg.ProcessDiskSleep, WaitsIn: "rpc_wait_bit_killable"}
		assert.Equal(t, []pleg.HostProcess{want}, found.Processes)
	})
}

func TestAFrozenCgroup(t *testing.T) {
	for _, test := range []struct{ cgroup, file, text, advice string }{
		{"0::" + inContainer, inContainer + "/cgroup.events", "populated 1\nfrozen 1\n", "is frozen.*write 0 to .*cgroup.freeze$"},
		{"7:freezer:" + inContainer, "freezer" + inContainer + "/freezer.state", "FROZEN\n", "is frozen.*write THAWED to .*freezer.state$"},
		{"7:freezer:" + inContainer, "freezer" + inContainer + "/freezer.state", "FREEZING\n", "freezing does not end.*write THAWED"},
	} {
		onNode(t, func(t *testing.T, n node) {
			n.add(10, process{State: 'D', WaitsIn: "hrtimer_nanosleep", Files: map[string]string{"cgroup": test.cgroup}})
			assert.Empty(t, faults(n.examine()))

			proctest.Write(t, filepath.Join(n.Cgroups, test.file), test.text)
			_, advice := n.evidence()
			assert.Regexp(t, test.advice, advice)
			assert.Regexp(t, `^\[shop/db-0: Frozen: `, fmt.Sprint(faults(n.examine())))

			n.midway(func() { proctest.Write(t, filepath.Join(n.Cgroups, test.file), "") })
			assert.Empty(t, faults(n.examine()), "runc freezes a container for a moment")
		})
	}
}

func TestMounts(t *testing.T) {
	onNode(t, func(t *testing.T, n node) {
		proctest.Write(t, n.Proc.Path(1, "mountinfo"), `20 1 8:1 / / rw - ext4 /dev/sda1 rw
21 20 0:51 / /var/lib/kubelet/pods/uid-1/volumes/my\040data rw shared:1 - nfs4 10.0.0.5:/export rw
22 20 0:52 / /var/lib/kubelet/pods/uid-2/volumes/data rw - nfs4 10.0.0.6:/export rw
`)
		n.add(10, process{Name: "postgres", State: 'D', Cgroup: inContainer, Files: map[string]string{
			"mountinfo": `30 1 0:51 / /data rw - nfs4 10.0.0.5:/export rw
31 1 0:53 / /dav rw - fuse.davfs https://me:` + secret + `@files.example/ rw,password=` + secret + `
32 1 0:54 / /sys/fs/fuse/connections rw - fusectl fusectl rw
short
`}})

		found, advice := n.evidence()

		assert.Equal(t, []pleg.Mount{
			{Type: "nfs4", Source: "10.0.0.5:/export", Path: "/var/lib/kubelet/pods/uid-1/volumes/my data"},
			{Type: "fuse.davfs", Source: "https://files.example/", Path: "/dav"},
		}, found.Mounts)
		assert.Contains(t, advice, "Bring back what serves 10.0.0.5:/export")
	})
}

func TestAPodsEvidenceHasNoOtherPodsMount(t *testing.T) {
	ofHost := map[string]string{"mountinfo": "22 20 0:52 / /var/lib/kubelet/pods/uid-2/volumes/data rw - nfs4 10.0.0.6:/other rw\n"}
	for _, name := range []string{"runc:[2:INIT]", "backup-agent"} {
		onNode(t, func(t *testing.T, n node) {
			n.add(10, process{Name: name, State: 'D', WaitsIn: "rpc_wait_bit_killable", Cgroup: inContainer, Files: ofHost})
			found, advice := n.evidence()
			require.Len(t, found.Processes, 1)
			assert.NotContains(t, fmt.Sprint(*found, advice), "10.0.0.6")
		})
	}
}

func TestASlowHelperGoesAheadOfOrdinaryIO(t *testing.T) {
	onNode(t, func(t *testing.T, n node) {
		n.add(10, process{Name: "postgres", State: 'D', Cgroup: inContainer, Files: onDescriptor("21")})
		_, advice := n.evidence()
		assert.Contains(t, advice, "may be ordinary I/O")
		n.add(11, process{Name: "runc", Age: 3 * time.Second, Files: words("cmdline", "runc update "+containerID)})
		_, advice = n.evidence()
		assert.Contains(t, advice, "runc update")
	})
}

func TestAPodIsNotVisibleWithoutTheHostsPIDs(t *testing.T) {
	onNode(t, func(t *testing.T, n node) {
		found, _ := n.evidence()
		assert.False(t, found.Visible)
		n.add(10, process{Cgroup: inContainer})
		found, _ = n.evidence()
		assert.True(t, found.Visible)
	})
}

func TestEvidenceIsBounded(t *testing.T) {
	onNode(t, func(t *testing.T, n node) {
		for pid := 10; pid < 50; pid++ {
			n.add(pid, process{State: 'D', Cgroup: inContainer})
		}
		found, _ := n.evidence()
		assert.Len(t, found.Processes, 16)
	})
}
