package evidence_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/proctest"
)

const mounts = `20 1 8:1 / / rw - ext4 /dev/sda1 rw
21 20 8:16 / /var/lib/containerd rw - xfs /dev/sdb rw
22 20 0:51 / /data rw - nfs4 10.0.0.5:/export rw
23 20 0:52 / /backup rw - nfs4 10.0.0.6:/export rw
24 20 0:53 / /s3 rw - fuse.s3fs s3fs rw
25 20 0:54 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw
`

// onDescriptor is a thread in a system call on a file of that mount.
func onDescriptor(mountID string) map[string]string {
	return map[string]string{"mountinfo": mounts, "syscall": "74 0x7 0x0 0x0", "fdinfo/7": "pos:\t0\nmnt_id:\t" + mountID + "\n"}
}

// onPath is one in a call on a path, which is at address 16 in its memory.
func onPath(path string) map[string]string {
	return map[string]string{"mountinfo": mounts, "syscall": "258 0xffffffffffffff9c 0x10 0x0", "mem": strings.Repeat("x", 16) + path + "\x00" + secret}
}

func TestWhatIsStuck(t *testing.T) {
	kill := words("cmdline", "runc --root /run/containerd/runc/k8s.io kill "+containerID+" 9")
	add := words("environ", "CNI_COMMAND=ADD CNI_CONTAINERID="+unlistedID+" CNI_ARGS=K8S_POD_NAMESPACE=new;K8S_POD_NAME=web;TOKEN="+secret)
	shim := process{Name: "containerd-shim", Files: words("cmdline", "shim -id "+sandboxID)}
	stoppedShim := shim
	stoppedShim.State = 'T'
	for name, test := range map[string]struct {
		processes map[int]process
		want      string
	}{
		"nothing": {processes: map[int]process{9: shim, 10: {Cgroup: inContainer}}},

		"the runtime, on a file": {
			map[int]process{2: {Name: "containerd", State: 'D', Files: onDescriptor("21")}},
			"DiskStuck: containerd waits for /dev/sdb at /var/lib/containerd",
		},
		"the runtime, on a path": {
			map[int]process{2: {Name: "containerd", State: 'D', Files: onPath("/var/lib/containerd/x")}},
			"DiskStuck: containerd waits for /dev/sdb at /var/lib/containerd",
		},
		"the runtime, on a path that only begins alike": {
			map[int]process{2: {Name: "containerd", State: 'D', Files: onPath("/var/lib/containerd2")}},
			"DiskStuck: containerd waits for /dev/sda1 at /",
		},
		"the runtime, on a FUSE server": {
			map[int]process{2: {Name: "containerd", WaitsIn: "request_wait_answer", Files: onPath("/link/x")}},
			"DiskStuck: containerd waits for s3fs at /s3",
		},
		"the runtime, on a disk that cannot be told": {
			map[int]process{2: {Name: "containerd", State: 'D', WaitsIn: "jbd2_log_wait_commit"}},
			"DiskStuck: containerd (PID 2) waits in jbd2_log_wait_commit",
		},
		"the runtime, on no disk": {
			map[int]process{2: {Name: "containerd", State: 'D', WaitsIn: "cgroup_lock", Files: onDescriptor("25")}},
			"RuntimeStuck: containerd (PID 2) waits in cgroup_lock",
		},
		"a stopped runtime": {map[int]process{2: {Name: "crio", State: 'T'}}, "RuntimeStuck: crio (PID 2) is stopped"},
		"a nested node's runtime": {
			processes: map[int]process{10: {Name: "containerd", State: 'D', Files: map[string]string{"status": "NSpid:\t10\t1\n"}}},
		},
		"a runtime in a cgroup named podruntime": {
			map[int]process{2: {Name: "containerd", State: 'T', Cgroup: "/podruntime/runtime"}}, "RuntimeStuck: containerd (PID 2) is stopped",
		},
		"a node that is a container": {
			map[int]process{
				2:  {Name: "containerd", Cgroup: "/docker/" + unlistedID},
				10: {Name: "sh", Exiting: true, Cgroup: "/docker/" + unlistedID + inContainer},
			},
			"shop/db-0: ProcessStuck: sh (PID 10) cannot finish exiting",
		},
		"a workload that calls itself containerd": {processes: map[int]process{10: {Name: "containerd", State: 'T', Cgroup: inContainer}}},

		"an old kill":     {map[int]process{10: {Name: "runc", Age: old, Files: kill}}, "shop/db-0: HelperStuck: runc kill (PID 10) has run for 40s"},
		"a young kill":    {processes: map[int]process{10: {Name: "runc", Age: 5 * time.Second, Files: kill}}},
		"one at work":     {processes: map[int]process{10: {Name: "runc", Age: old, State: 'R', Files: kill}}},
		"a hook at work":  {processes: map[int]process{10: {Name: "runc", Age: old, Files: kill}, 11: {Name: "hook", Parent: 10, State: 'R'}}},
		"one that spins":  {map[int]process{10: {Name: "runc", Age: 2 * time.Minute, State: 'R', Files: kill}}, "shop/db-0: HelperStuck: runc kill (PID 10) has run for 2m0s"},
		"Docker's runc":   {processes: map[int]process{10: {Name: "runc", Age: old, Files: words("cmdline", "runc --root /run/docker/moby kill "+unlistedID)}}},
		"a stopped shim":  {map[int]process{9: stoppedShim}, "shop/db-0: ShimStuck: containerd-shim (PID 9) is stopped"},
		"a plugin in ADD": {map[int]process{10: {Name: "calico", Parent: 2, Age: old, Files: add}}, "new/web: HelperStuck: calico ADD (PID 10) has run for 40s"},
		"a slow plugin":   {processes: map[int]process{10: {Name: "calico", Parent: 2, Age: 15 * time.Second, Files: add}}},
		"crun, which calls itself 3": {
			map[int]process{9: shim, 10: {Name: "3", Parent: 9, Age: old, Files: words("cmdline", "/usr/bin/crun kill "+containerID)}},
			"shop/db-0: HelperStuck: crun kill (PID 10) has run for 40s",
		},
		"the creation of a container that is not listed": {
			map[int]process{
				10: {Name: "runc", Age: old, Files: words("cmdline", "runc --root /run/k8s.io create "+unlistedID)},
				11: {Name: "runc:[2:INIT]", Parent: 10, Cgroup: "/kubepods/poduid-1/" + unlistedID},
			},
			"shop/db-0: HelperStuck: runc create (PID 10) has run for 40s",
		},

		"a workload in D":           {processes: map[int]process{10: {State: 'D', Cgroup: inContainer}}},
		"a zombie":                  {processes: map[int]process{10: {State: 'Z', Exiting: true, Cgroup: inContainer}}},
		"one that frees its memory": {processes: map[int]process{10: {State: 'R', Exiting: true, Cgroup: inContainer}}},
		"a first process that waits to exit": {
			map[int]process{10: {Name: "sh", Exiting: true, Cgroup: inContainer}},
			"shop/db-0: ProcessStuck: sh (PID 10) cannot finish exiting",
		},
		"and one that is killed on a dead mount": {
			map[int]process{
				10: {Name: "sh", Exiting: true, Cgroup: inContainer},
				11: {Name: "cat", Parent: 10, State: 'D', Killed: true, WaitsIn: "rpc_wait_bit_killable", Cgroup: inContainer, Files: onDescriptor("23")},
			},
			"shop/db-0: ProcessStuck: cat waits for /backup (nfs4, 10.0.0.6:/export)",
		},
		"one that waits behind another's look-up": {
			map[int]process{10: {
				Name: "cat", State: 'D', Killed: true, WaitsIn: "d_alloc_parallel", Cgroup: inContainer,
				Files: map[string]string{"mountinfo": "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n24 20 0:53 / /s3 rw - fuse.s3fs s3fs rw\n"},
			}},
			"shop/db-0: ProcessStuck: cat waits for /s3 (fuse.s3fs, s3fs)",
		},
		"one of two mounts, and no telling which": {
			map[int]process{10: {Name: "cat", State: 'D', Killed: true, WaitsIn: "rpc_wait_bit_killable", Cgroup: inContainer, Files: onPath("/data/x")}},
			"shop/db-0: ProcessStuck: cat (PID 10) waits in rpc_wait_bit_killable",
		},
		"a Docker container that is killed": {processes: map[int]process{10: {State: 'D', Killed: true, Cgroup: "/docker/" + unlistedID}}},
	} {
		t.Run(name, func(t *testing.T) {
			onNode(t, func(t *testing.T, n node) {
				for pid, p := range test.processes {
					n.add(pid, p)
				}
				findings := n.examine()
				assert.Equal(t, test.want, strings.Join(faults(findings), "\n"))
				assert.Empty(t, findings.Unchecked)
			})
		})
	}
}

func TestWhatMovesIsNotStuck(t *testing.T) {
	for pid, p := range map[int]process{
		2:  {Name: "containerd", State: 'D', Files: onDescriptor("21")},
		10: {State: 'D', Killed: true, Cgroup: inContainer},
	} {
		onNode(t, func(t *testing.T, n node) {
			n.add(pid, p)
			require.NotEmpty(t, faults(n.examine()))
			p.Switches++
			n.midway(func() { n.add(pid, p) })
			assert.Empty(t, faults(n.examine()))
		})
	}
}

func TestAHelperThatEndsIsNotStuck(t *testing.T) {
	onNode(t, func(t *testing.T, n node) {
		n.add(10, process{Name: "runc", Age: old, Files: words("cmdline", "runc kill "+containerID)})
		n.midway(func() { proctest.Remove(t, n.Proc, 10) })
		assert.Empty(t, faults(n.examine()))
	})
}

func TestABusyHostsHelpersGetLonger(t *testing.T) {
	onNode(t, func(t *testing.T, n node) {
		helper := process{Name: "runc", Age: 15 * time.Second, Files: words("cmdline", "runc kill "+containerID)}
		n.add(10, helper)
		require.NotEmpty(t, faults(n.examine()))
		proctest.Write(t, filepath.Join(string(n.Proc), "pressure", "cpu"), "some avg10=95.10 total=1\n")
		assert.Empty(t, faults(n.examine()))
		helper.Age = old
		n.add(10, helper)
		assert.NotEmpty(t, faults(n.examine()))
	})
}

func TestALongSyncIsNoDiskThatHangs(t *testing.T) {
	onNode(t, func(t *testing.T, n node) {
		n.add(runtimePID, process{Name: "containerd", State: 'D', WaitsIn: "wb_wait_for_completion", Files: onDescriptor("21")})
		var writes int
		goOnWriting := func(device string) {
			n.midway(func() {
				writes += 1000
				counts := map[string]int{device: writes}
				stats := fmt.Sprintf("8 1 sda1 0 0 0 0 %d 0\n8 16 sdb 0 0 0 0 %d 0\n", counts["sda1"], counts["sdb"])
				proctest.Write(t, filepath.Join(string(n.Proc), "diskstats"), stats)
			})
		}
		goOnWriting("sdb")
		findings := n.examine()
		assert.Empty(t, faults(findings))
		assert.Regexp(t, "^a slow disk: ", findings.Unchecked[0])

		goOnWriting("sdb")
		assert.NotEmpty(t, faults(n.examine(stuckStatus)), "it holds up a call")
		goOnWriting("sda1")
		assert.NotEmpty(t, faults(n.examine()), "only another disk works")
	})
}

func TestACheckpointMayFreezeItsContainer(t *testing.T) {
	onNode(t, func(t *testing.T, n node) {
		n.add(10, process{Cgroup: inContainer})
		proctest.Write(t, filepath.Join(n.Cgroups, inContainer, "cgroup.events"), "frozen 1\n")
		require.NotEmpty(t, faults(n.examine()))
		n.add(11, process{Name: "runc", Age: old, Files: words("cmdline", "runc checkpoint "+containerID)})
		assert.Empty(t, faults(n.examine()))
	})
}

func TestAPrivateCgroupNamespaceIsOwnedUpTo(t *testing.T) {
	onNode(t, func(t *testing.T, n node) {
		n.add(runtimePID, process{Name: "containerd", Cgroup: "/../../system.slice"})
		assert.Regexp(t, "^frozen containers", n.examine().Unchecked[0])
	})
}

func TestAHookIsNamed(t *testing.T) {
	onNode(t, func(t *testing.T, n node) {
		n.add(10, process{Name: "runc", Age: old, Files: words("cmdline", "runc create "+containerID)})
		n.add(11, process{Name: "gpu-hook", Parent: 10, Files: words("cmdline", "gpu-hook "+secret)})
		clues := view.Clues(n.examine().PodFaults[0].Evidence)
		assert.Equal(t, []string{"PID 10: runc create, 40s old, not blocked, waits for PID 11 gpu-hook"}, clues)
	})
}

func TestWithoutTheRuntimeInSightTheHostIsUnchecked(t *testing.T) {
	onNode(t, func(t *testing.T, n node) {
		proctest.Remove(t, n.Proc, runtimePID)
		assert.Regexp(t, "^the host: .*the host's PIDs", n.examine().Unchecked[0])
	})
}

func TestWhatIsShort(t *testing.T) {
	slow := pleg.Problem{Reason: pleg.ReasonBacklog}
	for file, want := range map[string]string{
		"cpu":    `short of CPU: .* 50% .*shop/db-0 uses 1.00 cores`,
		"io":     `short of I/O: .* 50% .*shop/db-0 uses 1.0 MiB of I/O a second`,
		"memory": `short of memory: .* 50% .*shop/db-0 uses \S+ MiB of memory`,
	} {
		onNode(t, func(t *testing.T, n node) {
			pressure := filepath.Join(string(n.Proc), "pressure", file)
			proctest.Write(t, pressure, "some avg10=0.00 total=1000000\nfull avg10=0.00 total=7\n")
			n.add(10, process{Cgroup: inContainer, Pages: 1024})
			assert.Nil(t, n.examine(slow).Node.Shortage)

			n.midway(func() {
				proctest.Write(t, pressure, "some avg10=0.00 total=1800000\nfull avg10=0.00 total=7\n")
				n.add(10, process{Cgroup: inContainer, Pages: 1024, CPU: 2 * time.Second, Files: map[string]string{"io": "write_bytes: 1700000\n"}})
			})
			findings := n.examine(slow)
			assert.Regexp(t, want, strings.Join(view.Clues(findings.Node), "; "))
			assert.Empty(t, faults(findings), "the runtime itself gets to run")
		})
	}
}

func TestARuntimeThatHardlyGetsToRun(t *testing.T) {
	onNode(t, func(t *testing.T, n node) {
		n.add(runtimePID, process{Name: "containerd", State: 'R', Cgroup: "/system.slice/containerd.service"})
		limit := filepath.Join(n.Cgroups, "system.slice")
		n.midway(func() { proctest.Write(t, filepath.Join(limit, "cpu.stat"), "nr_periods 20\nnr_throttled 19\n") })
		assert.Equal(t, []string{"Overloaded: containerd is short of CPU: throttled by the limit of " + limit}, faults(n.examine(stuckStatus)))
		assert.Empty(t, faults(n.examine()), "nothing is slow")

		n.midway(func() { n.add(runtimePID, process{Name: "containerd", State: 'R', CPU: time.Second}) })
		assert.Empty(t, faults(n.examine(stuckStatus)), "it is only busy")
	})
}
