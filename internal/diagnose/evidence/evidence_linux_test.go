package evidence_test

import (
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/internal/diagnose/evidence"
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

func TestGatherEndsThoughReadsHang(t *testing.T) {
	host := newHost(t)
	proctest.Add(t, host.Proc, 10, proctest.Process{Name: "postgres", State: 'D', Cgroup: inContainer})
	hang(t, host.Proc.Path(10, "task/10/wchan"))
	hang(t, host.Proc.Path(2, "stat"))

	found := host.Gather(t.Context(), 2*time.Second, []evidence.Culprit{culprit})[0]

	assert.True(t, found.Incomplete)
	assert.Equal(t, []evidence.Process{{PID: 10, Name: "postgres", Role: evidence.RoleWorkload, State: evidence.StateDiskSleep}}, found.Processes)
}
