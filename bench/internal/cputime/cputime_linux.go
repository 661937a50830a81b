package cputime

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// Of returns the processor time of a process, to the nanosecond.
func Of(pid int) (time.Duration, error) {
	// The id that clock_getcpuclockid(3) gives: the inverted pid, then the kind of clock.
	const schedulerClock = 2
	var used unix.Timespec
	if err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &used); err != nil {
		return 0, fmt.Errorf("read the CPU clock of process %d: %w", pid, err)
	}
	return time.Duration(used.Nano()), nil
}
