package procfs

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// PIDOf returns the PID under which this mount shows the process behind one of
// the caller's pidfds. It is 0 for a process outside the mount's PID namespace
// and, since Linux 5.5, -1 for one that has been reaped.
func (p FS) PIDOf(pidfd int) (int, error) {
	path := filepath.Join(string(p), "self", "fdinfo", strconv.Itoa(pidfd))
	data, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(data)) {
		if value, found := strings.CutPrefix(line, "Pid:"); found {
			pid, err := strconv.Atoi(strings.TrimSpace(value))
			if err != nil {
				return 0, fmt.Errorf("parse %s: %w", path, err)
			}
			return pid, nil
		}
	}
	return 0, fmt.Errorf("parse %s: no PID", path)
}
