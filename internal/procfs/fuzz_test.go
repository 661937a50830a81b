package procfs

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/test/cgrouptest"
)

// formatStat writes a stat file. Each field that is not read holds its own number.
func formatStat(s Stat) string {
	var fields []any
	for number := 5; number <= 51; number++ {
		switch number {
		case 9:
			fields = append(fields, 0x400100|bitIf(s.Exiting, 2))
		case 14:
			fields = append(fields, s.CPUTicks)
		case 15, 16, 17:
			fields = append(fields, 0)
		case 24:
			fields = append(fields, s.ResidentPages)
		case 31:
			fields = append(fields, 0x4001|bitIf(s.Killed, 8))
		case 20:
			fields = append(fields, s.Threads)
		case 22:
			fields = append(fields, s.StartTicks)
		default:
			fields = append(fields, number)
		}
	}
	head := fmt.Sprintf("%d (%s) %c %d ", s.PID, s.Name, s.State, s.ParentPID)
	return head + fmt.Sprintln(append(fields, s.waitStatus)...)
}

func bitIf(set bool, bit int) int {
	if set {
		return 1 << bit
	}
	return 0
}

func FuzzStatRoundTrip(f *testing.F) {
	const states = "RSDTtXZPI"
	f.Add(7, "sleep", uint8(1), 1, 1, uint64(4200), 0)
	f.Add(4194304, "a) Z 1 (b\n", uint8(0x33), 0, 12, uint64(1)<<40, 3<<8)
	f.Fuzz(func(t *testing.T, pid int, name string, state uint8, parent, threads int, start uint64, waitStatus int) {
		want := Stat{
			PID: pid, Name: name, State: State(states[int(state)%len(states)]), ParentPID: parent,
			Threads: threads, StartTicks: start, waitStatus: waitStatus,
			CPUTicks: start / 3, ResidentPages: start / 5, Exiting: state&0x10 != 0, Killed: state&0x20 != 0,
		}
		text := formatStat(want)
		got, err := ParseStat(text)
		require.NoError(t, err)
		require.Equal(t, want, got)

		got, err = ParseStat(strings.TrimSuffix(text, "\n") + " 53\n")
		require.NoError(t, err, "a later kernel may add a field")
		require.Equal(t, want, got)
	})
}

// Whatever a file holds, what is read from it must be what a kernel could have written.
func FuzzStatText(f *testing.F) {
	f.Add(statLine("sleep", 'S', 1, 0))
	f.Add(statLine("a) Z 1 (b", 'Z', 2, 9))
	f.Fuzz(func(t *testing.T, text string) {
		stat, err := ParseStat(text)
		if err != nil {
			require.Zero(t, stat)
			return
		}
		require.Contains(t, text, " ("+stat.Name+")")
		again, err := ParseStat(formatStat(stat))
		require.NoError(t, err)
		require.Equal(t, stat, again)
	})
}

func FuzzCgroups(f *testing.F) {
	const pid = 7
	proc := FS(f.TempDir())
	require.NoError(f, os.MkdirAll(proc.Path(pid, ""), 0o755))
	ids := []string{strings.Repeat("4f", 32), strings.Repeat("9a", 32)}
	for _, path := range cgrouptest.Paths(ids[0], ids[1]) {
		f.Add("cpu,cpuacct", path, false)
		f.Add("", path, true)
	}
	f.Fuzz(func(t *testing.T, controllers, path string, deleted bool) {
		if !cgrouptest.Possible(path) || strings.ContainsAny(controllers, ":\n") {
			t.Skip()
		}
		text := "9:pids:/\n" + cgrouptest.Line(controllers, path, deleted)
		require.NoError(t, os.WriteFile(proc.Path(pid, "cgroup"), []byte(text), 0o644))
		cgroups, err := proc.Cgroups(pid)
		require.NoError(t, err)
		require.Equal(t, Cgroups{{Controllers: "pids", Path: "/"}, {Controllers: controllers, Path: path}}, cgroups)

		named := cgrouptest.Named(path, ids)
		for _, id := range ids {
			require.Equal(t, slices.Contains(named, id), cgroups.InContainer(id), "%s in %q", id, path)
		}
	})
}
