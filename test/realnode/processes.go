package realnode

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/plegkit/plegkit/internal/procfs"
	"github.com/plegkit/plegkit/pleg"
)

// FromOutside lets a process watcher work from outside the node's PID namespace,
// where the tests run. It only renumbers the PID that containerd gives.
type FromOutside struct{ pleg.ProcessWatcher }

// Watch watches the process under the PID that it has here.
func (w FromOutside) Watch(ctx context.Context, id string, process pleg.Process, exited func(pleg.ProcessExit)) error {
	files, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, file := range files {
		// NSpid has a process's PID here, in the node and in its container.
		status, _ := os.ReadFile(file)
		_, rest, _ := strings.Cut(string(status), "NSpid:")
		line, _, _ := strings.Cut(rest, "\n")
		pids := strings.Fields(line)
		if len(pids) != 3 || pids[1] != strconv.Itoa(process.PID) {
			continue
		}
		// Other tests' nodes use the same numbers.
		pid, _ := strconv.Atoi(pids[0])
		if cgroups, _ := procfs.Default.Cgroups(pid); cgroups.InContainer(id) {
			process.PID = pid
			break
		}
	}
	return w.ProcessWatcher.Watch(ctx, id, process, exited)
}
