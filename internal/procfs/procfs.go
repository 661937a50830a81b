// Package procfs reads what Linux's /proc says of a process. It only reads. A
// read can block on a lock in the kernel, and a PID can be reused between two
// reads: callers guard against both.
package procfs

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strconv"
	"syscall"
)

// FS is the folder at which a proc file system is mounted.
type FS string

// Default is the usual mount.
const Default FS = "/proc"

// Path returns the path of one of a process's files.
func (p FS) Path(pid int, name string) string {
	return filepath.Join(string(p), strconv.Itoa(pid), name)
}

// IsGone reports whether a read failed because there is no such process. A
// mount with hidepid says the same of other users' processes.
func IsGone(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH)
}
