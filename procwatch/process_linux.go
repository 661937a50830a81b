package procwatch

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/plegkit/plegkit/internal/procfs"
	"github.com/plegkit/plegkit/pleg"
)

const proc = procfs.Default

// process is a container's first process, held by a pidfd. Unlike a PID, that
// never comes to mean another process.
type process struct {
	pidfd      int
	pid        int
	startTicks uint64
}

// openProcess opens a PID and then proves that it is the container's. In the
// other order, the PID could be reused after the proof.
func openProcess(containerID string, pid int) (*process, error) {
	if pid <= 0 || pid > math.MaxInt32 {
		return nil, unwatched(pleg.UnwatchedNoPID, "the runtime gives %d as the PID", pid)
	}
	pidfd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return nil, failed(fmt.Sprintf("open PID %d", pid), err)
	}
	p := &process{pidfd: pidfd, pid: pid}
	if err = checkHeadroom(pidfd); err == nil {
		err = p.identify(containerID)
	}
	if err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

// checkHeadroom keeps the upper half of the descriptors for the program. The
// kernel gives out the lowest free number, so all below a new one are in use.
func checkHeadroom(fd int) error {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return failed("read the limit on open files", err)
	}
	if uint64(fd) >= limit.Cur/2 {
		return unwatched(pleg.UnwatchedNoDescriptors, "half of the limit of %d open files is in use", limit.Cur)
	}
	return nil
}

func (p *process) identify(containerID string) error {
	stat, statErr := proc.FirstProcess(containerID, p.pid)
	// Asked last, this shows that those reads were of the process behind the pidfd.
	shownAs, err := proc.PIDOf(p.pidfd)
	switch {
	case err != nil:
		return failed("find a pidfd in /proc", err)
	case shownAs < 0:
		return unwatched(pleg.UnwatchedNotVisible, "PID %d has just exited: %w", p.pid, unix.ESRCH)
	case shownAs != p.pid:
		return unwatched(pleg.UnwatchedNotVisible, "/proc is that of another PID namespace")
	case errors.Is(statErr, fs.ErrNotExist):
		return unwatched(pleg.UnwatchedDenied, "/proc hides PID %d from this user: %w", p.pid, statErr)
	case statErr != nil:
		return failed("identify a process", statErr)
	}
	p.startTicks = stat.StartTicks
	return nil
}

// waitsToExit reports an exit that the pidfd does not, as the process has yet to become a zombie.
func (p *process) waitsToExit() bool {
	stat, err := proc.Stat(p.pid)
	return err == nil && stat.StartTicks == p.startTicks && proc.WaitsToExit(stat)
}

// exit returns what the kernel tells of a process that has exited. /proc knows
// the code until the process is reaped, and the pidfd may from then on.
func (p *process) exit() pleg.ProcessExit {
	if code, known := p.zombieCode(); known {
		return pleg.ProcessExit{Code: code, CodeKnown: true}
	}
	code, known := p.reapedCode()
	return pleg.ProcessExit{Code: code, CodeKnown: known}
}

func (p *process) zombieCode() (code int32, known bool) {
	stat, err := proc.Stat(p.pid)
	if err != nil || stat.StartTicks != p.startTicks {
		return 0, false
	}
	code, known = proc.ExitCode(stat)
	if shownAs, err := proc.PIDOf(p.pidfd); err != nil || shownAs != p.pid {
		return 0, false
	}
	return code, known
}

// PIDFD_GET_INFO and PIDFD_INFO_EXIT, of Linux 6.15.
const (
	pidfdGetInfo  = 0xc040ff0b
	pidfdInfoExit = 1 << 3
)

// pidfdInfo is the kernel's struct pidfd_info, in its first version.
type pidfdInfo struct {
	mask       uint64
	_          [52]byte
	waitStatus int32
}

func (p *process) reapedCode() (code int32, known bool) {
	info := pidfdInfo{mask: pidfdInfoExit}
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(p.pidfd), pidfdGetInfo, uintptr(unsafe.Pointer(&info)))
	if errno != 0 || info.mask&pidfdInfoExit == 0 {
		return 0, false
	}
	return procfs.CodeOfWaitStatus(int(info.waitStatus)), true
}

func (p *process) close() {
	_ = unix.Close(p.pidfd)
}

// failed gives a system call's error its reason.
func failed(action string, err error) error {
	reason := pleg.UnwatchedNotVisible
	switch {
	case errors.Is(err, fs.ErrPermission):
		reason = pleg.UnwatchedDenied
	case errors.Is(err, unix.ENOSYS), errors.Is(err, unix.ENODEV):
		reason = pleg.UnwatchedUnsupported
	case errors.Is(err, unix.EMFILE), errors.Is(err, unix.ENFILE), errors.Is(err, unix.ENOMEM), errors.Is(err, unix.ENOSPC):
		reason = pleg.UnwatchedNoDescriptors
	}
	return unwatched(reason, "%s: %w", action, err)
}
