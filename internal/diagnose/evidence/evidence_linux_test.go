package evidence_test

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/internal/diagnose/evidence"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/proctest"
)

// hang makes a file a FIFO, whose reading blocks in the kernel until the test ends.
// Fake time stands still during a system call, so these tests use real time.
func hang(t *testing.T, path string) {
	require.NoError(t, os.Remove(path))
	require.NoError(t, syscall.Mkfifo(path, 0o600))
	writer, err := os.OpenFile(path, os.O_RDWR, 0)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, writer.Close()) })
}

func TestADiskIsNamedThoughTheTableOfMountsHangs(t *testing.T) {
	n := newNode(t)
	n.add(runtimePID, process{Name: "containerd", State: 'D', Files: onPath("/var/lib/containerd/x")})
	hang(t, n.Proc.Path(runtimePID, "task/2/mountinfo"))
	assert.Equal(t, []string{"DiskStuck: containerd waits for the disk at /var/lib/containerd"}, faults(n.examine()))
}

func TestAnExaminationEndsThoughReadsHang(t *testing.T) {
	n := newNode(t)
	n.add(10, process{Name: "postgres", State: 'D', Cgroup: inContainer})
	hang(t, n.Proc.Path(10, "task/10/wchan"))
	hang(t, n.Proc.Path(2, "stat"))
	n.add(1, process{Files: map[string]string{"mountinfo": ""}})
	hang(t, n.Proc.Path(1, "mountinfo"))
	examine := func() *pleg.Evidence {
		known := evidence.Known{Containers: containers, Problems: []pleg.Problem{stuckStatus}}
		return n.Begin(t.Context(), 2*time.Second).Conclude(t.Context(), 2*time.Second, known).Pods[containerID]
	}

	found := examine()

	assert.True(t, found.Incomplete)
	assert.Equal(t, []pleg.HostProcess{{PID: 10, Name: "postgres", Role: pleg.RoleWorkload, State: pleg.ProcessDiskSleep}}, found.Processes)

	before := readsOut()
	examine()
	assert.LessOrEqual(t, readsOut(), before, "no read joins one that hangs")
}

// It is the race detector that judges what the late read shares with the examination.
func TestALookForSuspectsMayOutlastItsExamination(t *testing.T) {
	n := newNode(t)
	n.add(10, process{Files: map[string]string{"cgroup": "0::" + inContainer}})
	events := filepath.Join(n.Cgroups, inContainer, "cgroup.events")
	proctest.Write(t, events, "")
	hang(t, events)

	findings := n.Begin(t.Context(), time.Second).Conclude(t.Context(), time.Second, evidence.Known{Containers: containers})

	assert.Equal(t, []string{"some of the host's processes: not all of /proc could be read in time"}, findings.Unchecked)
}

func readsOut() int {
	stacks := make([]byte, 1<<20)
	return strings.Count(string(stacks[:runtime.Stack(stacks, true)]), "os.ReadFile(")
}
