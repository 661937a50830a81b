package realnode

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

func checkHost() error {
	if os.Geteuid() != 0 {
		return errors.New("a real node needs root, to create namespaces and cgroups")
	}
	return nil
}

// ownSession keeps the terminal's signals from a child, so that Ctrl-C leaves
// the order of the shutdown to us.
func ownSession() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

func makeFIFO(path string) error { return unix.Mkfifo(path, 0o600) }

func stopProcess(p *os.Process) error { return p.Signal(unix.SIGSTOP) }

func resumeProcess(p *os.Process) error { return p.Signal(unix.SIGCONT) }

// inNamespace calls f on a thread that is in one namespace of another process.
func inNamespace(pid int, kind string, f func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		home, err := os.Open("/proc/thread-self/ns/" + kind)
		if err != nil {
			result <- err
			return
		}
		defer home.Close()
		target, err := os.Open(fmt.Sprintf("/proc/%d/ns/%s", pid, kind))
		if err != nil {
			result <- err
			return
		}
		defer target.Close()
		if err = unix.Setns(int(target.Fd()), 0); err == nil {
			err = f()
		}
		// A thread that cannot go home stays locked, and so ends with the goroutine.
		if unix.Setns(int(home.Fd()), 0) == nil {
			runtime.UnlockOSThread()
		}
		result <- err
	}()
	return <-result
}
