package evidence

import (
	"os"
	"strconv"
	"strings"
	"syscall"
	"unsafe"

	"github.com/plegkit/plegkit/internal/procfs"
)

const (
	// These have one number on every architecture that Kubernetes runs on.
	pidfdOpen  = 434
	pidfdGetfd = 438

	// unreadBytes is half of gRPC's least window, and more than a few replies.
	unreadBytes = 32 << 10
)

// leavesRepliesUnread reports whether a stopped process has a connection to the runtime with
// much waiting in it. It asks a copy of each socket, which takes nothing from it.
func (h *Host) leavesRepliesUnread(table processTable, p *hostProcess) bool {
	if h.Proc != procfs.Default || len(table.runtimes) == 0 {
		return false
	}
	pidfd, _, errno := syscall.Syscall(pidfdOpen, uintptr(p.PID), 0, 0)
	if errno != 0 {
		return false
	}
	defer syscall.Close(int(pidfd))
	for _, descriptor := range procfs.FS(h.Proc.Path(p.PID, "fd")).PIDs() {
		// Closing the copy of a file could wait for its disk.
		if link, _ := os.Readlink(h.Proc.Path(p.PID, "fd/"+strconv.Itoa(descriptor))); !strings.HasPrefix(link, "socket:") {
			continue
		}
		peer, unread := askSocket(pidfd, descriptor)
		if runtime := table.byPID[peer]; runtime != nil && runtime.isRuntime && unread >= unreadBytes {
			return true
		}
	}
	return false
}

func askSocket(pidfd uintptr, descriptor int) (peerPID int, unread int32) {
	socket, _, errno := syscall.Syscall(pidfdGetfd, pidfd, uintptr(descriptor), 0)
	if errno != 0 {
		return 0, 0
	}
	defer syscall.Close(int(socket))
	peer, err := syscall.GetsockoptUcred(int(socket), syscall.SOL_SOCKET, syscall.SO_PEERCRED)
	if err != nil {
		return 0, 0
	}
	if _, _, errno := syscall.Syscall(syscall.SYS_IOCTL, socket, syscall.TIOCINQ, uintptr(unsafe.Pointer(&unread))); errno != 0 {
		return 0, 0
	}
	return int(peer.Pid), unread
}
