package cputime

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Of returns the processor time of a process, which must be this one.
func Of(pid int) (time.Duration, error) {
	if pid != os.Getpid() {
		return 0, fmt.Errorf("read the CPU time of another process: %w", errors.ErrUnsupported)
	}
	var used unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &used); err != nil {
		return 0, fmt.Errorf("read the CPU clock: %w", err)
	}
	return time.Duration(used.Nano()), nil
}
