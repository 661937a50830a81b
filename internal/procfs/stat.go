package procfs

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"unicode/utf8"
)

// State is a process's state, by the letter that ps shows.
type State byte

// The states that matter to a stuck container.
const (
	StateRunning   State = 'R'
	StateDiskSleep State = 'D'
	StateStopped   State = 'T'
	StateTraced    State = 't'
	StateZombie    State = 'Z'
)

// Stat is a part of /proc/PID/stat.
type Stat struct {
	PID int
	// Name is the process's own choice, and may hold any byte.
	Name string
	// State is that of the first thread.
	State State
	// ParentPID is zero if the parent is outside the mount's PID namespace.
	ParentPID int
	Threads   int
	// StartTicks is the time from boot to the start, in hundredths of a second.
	// It tells a process from a later one with the same PID.
	StartTicks uint64
	// CPUTicks is the CPU time that it and its reaped children have used, in the same unit.
	CPUTicks      uint64
	ResidentPages uint64
	// Exiting is set from the moment that the thread begins to exit.
	Exiting bool
	// Killed is set while a SIGKILL waits for the thread.
	Killed bool

	waitStatus int
}

// Exited reports whether the process has ended and waits to be reaped. A
// zombie with more threads has lost only its first one, and still runs.
func (s Stat) Exited() bool { return s.State == StateZombie && s.Threads <= 1 }

// Stat reads a process's stat file.
func (p FS) Stat(pid int) (Stat, error) {
	path := p.Path(pid, "stat")
	data, err := os.ReadFile(path)
	if err != nil {
		return Stat{}, err
	}
	stat, err := ParseStat(string(data))
	if err != nil {
		return Stat{}, fmt.Errorf("parse %s: %w", path, err)
	}
	return stat, nil
}

// The fields of a stat file, numbered as in proc_pid_stat(5).
const (
	fieldState     = 3
	fieldParent    = 4
	fieldFlags     = 9
	fieldFirstTime = 14
	fieldLastTime  = 17
	fieldThreads   = 20
	fieldStartTime = 22
	fieldResident  = 24
	fieldPending   = 31
	fieldExitCode  = 52
)

const (
	// flagExiting is the kernel's PF_EXITING.
	flagExiting = 0x4
	pendingKill = 1 << (9 - 1)
)

// ParseStat parses the stat file of a process or of a thread.
func ParseStat(text string) (Stat, error) {
	// The name may hold spaces and parentheses, but no later field does.
	nameStart := strings.Index(text, " (")
	nameEnd := strings.LastIndex(text, ")")
	if nameStart < 0 || nameEnd < nameStart {
		return Stat{}, errors.New("no name in parentheses")
	}
	fields := strings.Fields(text[nameEnd+1:])
	if count := len(fields) + fieldState - 1; count < fieldExitCode {
		return Stat{}, fmt.Errorf("%d fields, want at least %d", count, fieldExitCode)
	}
	field := func(number int) string { return fields[number-fieldState] }
	state := field(fieldState)
	if len(state) != 1 || state[0] >= utf8.RuneSelf {
		return Stat{}, fmt.Errorf("the state %q is not one ASCII character", state)
	}

	stat := Stat{Name: text[nameStart+2 : nameEnd], State: State(state[0])}
	var errs [5]error
	stat.PID, errs[0] = strconv.Atoi(text[:nameStart])
	stat.ParentPID, errs[1] = strconv.Atoi(field(fieldParent))
	stat.Threads, errs[2] = strconv.Atoi(field(fieldThreads))
	stat.StartTicks, errs[3] = strconv.ParseUint(field(fieldStartTime), 10, 64)
	stat.waitStatus, errs[4] = strconv.Atoi(field(fieldExitCode))
	if err := errors.Join(errs[:]...); err != nil {
		return Stat{}, err
	}
	// Nothing is judged by the absence of these, so one that makes no sense counts as zero.
	count := func(number int) uint64 {
		value, _ := strconv.ParseUint(field(number), 10, 64)
		return value
	}
	for number := fieldFirstTime; number <= fieldLastTime; number++ {
		stat.CPUTicks += count(number)
	}
	stat.ResidentPages = count(fieldResident)
	stat.Exiting = count(fieldFlags)&flagExiting != 0
	stat.Killed = count(fieldPending)&pendingKill != 0
	return stat, nil
}

// ExitCode returns the code of a process that has [Stat.Exited], if the kernel
// tells this user.
func (p FS) ExitCode(stat Stat) (code int32, known bool) {
	if !stat.Exited() {
		return 0, false
	}
	if stat.waitStatus == 0 {
		// A reader who may not trace the process is shown 0 whatever the code. This
		// link is behind the same check, but fails instead.
		if _, err := os.Readlink(p.Path(stat.PID, "ns/pid")); err != nil {
			return 0, false
		}
	}
	return CodeOfWaitStatus(stat.waitStatus), true
}

// CodeOfWaitStatus turns a status of wait(2) into CRI's exit code, which is
// 128 plus the signal for a process that was killed.
func CodeOfWaitStatus(status int) int32 {
	if signal := status & 0x7f; signal != 0 {
		return int32(128 + signal)
	}
	return int32(status >> 8 & 0xff)
}
