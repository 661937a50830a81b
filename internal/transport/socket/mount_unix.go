//go:build unix

package socket

import (
	"os"
	"syscall"
)

// isStaleMount reports whether path still shows a file that has been deleted,
// which only a mount of that one file can do.
func isStaleMount(path string) bool {
	info, err := os.Stat(path)
	if err != nil {
		return false
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && stat.Nlink == 0
}
