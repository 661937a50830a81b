package evidence

import (
	"fmt"
	"math"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/plegkit/plegkit/internal/procfs"
	"github.com/plegkit/plegkit/pleg"
)

const (
	// currentFolder is AT_FDCWD, as a system call's argument.
	currentFolder = -100
	// Any greater argument is taken for an address.
	greatestDescriptor = 1 << 20
	longestPath        = 4096
)

// mountWaitedOn returns the mount for which a blocked thread waits, or zero.
func (h *Host) mountWaitedOn(pid, threadID int, waitsIn string, role pleg.ProcessRole) pleg.Mount {
	tasks := h.Proc.Tasks(pid)
	mounts := parseMounts(tasks.Text(threadID, "mountinfo"))
	// A workload's memory is its own, so only the runtime's is read for a path.
	named, found := mountOfCall(tasks, threadID, mounts, role == pleg.RoleRuntime)
	family := familyOfWait(waitsIn)
	if found && named.canBlock() && strings.HasPrefix(named.Type, family) {
		return named.Mount
	}
	// A second look-up in a folder waits for the first, in the same place whatever the file system.
	behindAnother := waitsIn == "d_alloc_parallel" && role == pleg.RoleWorkload
	if family == "" && !behindAnother {
		return pleg.Mount{}
	}
	candidates := appendNewMounts(nil, slices.DeleteFunc(mounts, func(m mount) bool { return !isRemote(m.Type) || !strings.HasPrefix(m.Type, family) }))
	if len(candidates) != 1 {
		return pleg.Mount{}
	}
	return candidates[0].Mount
}

// familyOfWait returns how the type of a file system begins that has threads sleep there, or "".
func familyOfWait(waitsIn string) string {
	switch prefix, _, _ := strings.Cut(strings.TrimLeft(waitsIn, "_"), "_"); {
	case waitsIn == fuseWait || prefix == "fuse":
		return "fuse"
	case prefix == "rpc" || strings.HasPrefix(prefix, "nfs"):
		return "nfs"
	case prefix == "ceph" || prefix == "cifs":
		return prefix
	default:
		return ""
	}
}

// mountOfCall finds the file that a thread's system call names. Each call that takes one begins
// with a descriptor, a path, or a folder and a path, so the call's number does not matter.
func mountOfCall(tasks procfs.FS, threadID int, mounts []mount, readsPath bool) (mount, bool) {
	var number int
	var first, second uint64
	if _, err := fmt.Sscan(tasks.Text(threadID, "syscall"), &number, &first, &second); err != nil || number < 0 {
		return mount{}, false
	}
	switch {
	case first <= greatestDescriptor:
		id := procfs.Value(tasks.Text(threadID, "fdinfo/"+strconv.FormatUint(first, 10)), "mnt_id:")
		if i := slices.IndexFunc(mounts, func(m mount) bool { return m.id == id }); i >= 0 {
			return mounts[i], true
		}
		return mount{}, false
	case !readsPath:
		return mount{}, false
	case int32(first) == currentFolder:
		return mountOfPath(mounts, readPath(tasks, threadID, second))
	default:
		return mountOfPath(mounts, readPath(tasks, threadID, first))
	}
}

// readPath reads a string that the kernel has just read too, so its page is in memory.
func readPath(tasks procfs.FS, threadID int, address uint64) string {
	memory, err := os.Open(tasks.Path(threadID, "mem"))
	if err != nil {
		return ""
	}
	defer memory.Close()
	var text []byte
	// One byte at a time, as the next page may have to come from the very disk that hangs.
	next := make([]byte, 1)
	for address <= math.MaxInt64-longestPath && len(text) < longestPath {
		if _, err := memory.ReadAt(next, int64(address)+int64(len(text))); err != nil {
			break
		}
		if next[0] == 0 {
			return string(text)
		}
		text = append(text, next[0])
	}
	return ""
}

// mountOfPath goes by the path's text, as following a link would touch the disk.
func mountOfPath(mounts []mount, file string) (innermost mount, found bool) {
	if !path.IsAbs(file) {
		return innermost, false
	}
	for _, m := range mounts {
		holdsFile := strings.HasPrefix(path.Clean(file)+"/", strings.TrimSuffix(m.Path, "/")+"/")
		if holdsFile && len(m.Path) >= len(innermost.Path) {
			innermost = m
			found = true
		}
	}
	return innermost, found
}
