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

// file is what a thread's system call names, as far as that can be told.
type file struct {
	path string
	// mountID is known for a descriptor.
	mountID string
}

// mountWaitedOn returns the mount for which a blocked thread waits, or zero.
func (h *Host) mountWaitedOn(pid, threadID int, waitsIn string, role pleg.ProcessRole) pleg.Mount {
	tasks := h.Proc.Tasks(pid)
	mounts := parseMounts(tasks.Text(threadID, "mountinfo"))
	// A workload's memory is its own, so only the runtime's is read for a path.
	named, found := fileOfCall(tasks, threadID, role == pleg.RoleRuntime).mountAmong(mounts)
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

// fileOfCall needs no table of system calls. Each that takes a file begins with a descriptor,
// a path, or a folder and a path.
func fileOfCall(tasks procfs.FS, threadID int, readsMemory bool) file {
	var number int
	var first, second uint64
	if _, err := fmt.Sscan(tasks.Text(threadID, "syscall"), &number, &first, &second); err != nil || number < 0 {
		return file{}
	}
	switch {
	case first <= greatestDescriptor:
		descriptor := strconv.FormatUint(first, 10)
		link, _ := os.Readlink(tasks.Path(threadID, "fd/"+descriptor)) // It fails if that was no descriptor.
		return file{path: link, mountID: procfs.Value(tasks.Text(threadID, "fdinfo/"+descriptor), "mnt_id:")}
	case !readsMemory:
		return file{}
	case int32(first) == currentFolder:
		return file{path: readPath(tasks, threadID, second)}
	default:
		return file{path: readPath(tasks, threadID, first)}
	}
}

func (f file) mountAmong(mounts []mount) (mount, bool) {
	if f.mountID == "" {
		return mountOfPath(mounts, f.path)
	}
	if i := slices.IndexFunc(mounts, func(m mount) bool { return m.id == f.mountID }); i >= 0 {
		return mounts[i], true
	}
	return mount{}, false
}

// folderOnDisk stands in for the mount, while the table of mounts cannot be read.
func (f file) folderOnDisk() pleg.Mount {
	inMemory := func(folder string) bool { return strings.HasPrefix(f.path, folder) }
	if !path.IsAbs(f.path) || slices.ContainsFunc([]string{"/proc/", "/sys/", "/dev/", "/run/", "/var/run/"}, inMemory) {
		return pleg.Mount{}
	}
	return pleg.Mount{Path: path.Dir(f.path)}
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
