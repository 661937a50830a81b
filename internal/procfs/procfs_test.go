package procfs

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// mountWith returns a mount in which process 7 has these files.
func mountWith(t *testing.T, files map[string]string) FS {
	proc := FS(t.TempDir())
	require.NoError(t, os.MkdirAll(proc.Path(7, "ns"), 0o755))
	for name, text := range files {
		require.NoError(t, os.WriteFile(proc.Path(7, name), []byte(text), 0o644))
	}
	return proc
}

func statLine(name string, state State, threads, waitStatus int) string {
	return fmt.Sprintf("7 (%s) %c 3 %s%d 0 4200 %s%d\n",
		name, state, strings.Repeat("0 ", 15), threads, strings.Repeat("0 ", 29), waitStatus)
}

func TestANameCannotForgeTheFieldsOfAStat(t *testing.T) {
	for _, name := range []string{"sleep", "", "a) Z 1 (b", "two\nlines", "))"} {
		stat, err := mountWith(t, map[string]string{"stat": statLine(name, 'S', 2, 0)}).Stat(7)
		require.NoError(t, err)
		assert.Equal(t, Stat{PID: 7, Name: name, State: 'S', ParentPID: 3, Threads: 2, StartTicks: 4200}, stat)
	}
}

func TestAMalformedFileIsAnErrorThatNamesIt(t *testing.T) {
	for _, text := range []string{"", "7 (a", ") (", "7 (a) S 1", "x" + statLine("a", 'S', 1, 0)} {
		_, err := mountWith(t, map[string]string{"stat": text}).Stat(7)
		assert.ErrorContains(t, err, filepath.Join("7", "stat"), "%q", text)
		assert.False(t, IsGone(err))
	}
	_, err := mountWith(t, map[string]string{"cgroup": "0:/\n"}).Cgroups(7)
	assert.ErrorContains(t, err, filepath.Join("7", "cgroup"))
}

func TestAMissingProcessIsGone(t *testing.T) {
	_, err := mountWith(t, nil).Stat(8)
	assert.True(t, IsGone(err))
}

func TestExitCode(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("making a symbolic link needs a privilege")
	}
	for name, tc := range map[string]struct {
		stat     string
		mayTrace bool
		code     int32
		known    bool
	}{
		"a failure":                   {stat: statLine("a", 'Z', 1, 3<<8), code: 3, known: true},
		"a kill":                      {stat: statLine("a", 'Z', 1, 9), code: 137, known: true},
		"a core dump":                 {stat: statLine("a", 'Z', 1, 0x80|11), code: 139, known: true},
		"a success":                   {stat: statLine("a", 'Z', 1, 0), mayTrace: true, known: true},
		"a 0 that hides the code":     {stat: statLine("a", 'Z', 1, 0)},
		"a stop, which shows SIGSTOP": {stat: statLine("a", 'T', 1, 19), mayTrace: true},
		"only the first thread":       {stat: statLine("a", 'Z', 2, 0), mayTrace: true},
	} {
		t.Run(name, func(t *testing.T) {
			proc := mountWith(t, map[string]string{"stat": tc.stat})
			if tc.mayTrace {
				require.NoError(t, os.Symlink("pid:[1]", proc.Path(7, "ns/pid")))
			}
			stat, err := proc.Stat(7)
			require.NoError(t, err)
			code, known := proc.ExitCode(stat)
			assert.Equal(t, tc.known, known)
			assert.Equal(t, tc.code, code)
		})
	}
}

func TestInContainer(t *testing.T) {
	const id = "4f1c9a"
	for text, want := range map[string]bool{
		"0::/kubepods/pod1/4f1c9a":                             true,
		"0::/kubepods/pod1/4f1c9a (deleted)":                   true,
		"0::/../../pod1/4f1c9a":                                true,
		"0::/kubepods/pod1/crio-4f1c9a":                        true,
		"0::/kubepods.slice/cri-containerd-4f1c9a.scope":       true,
		"0::/kubepods.slice/crio-4f1c9a.scope/container":       true,
		"0::/system.slice/pod1.slice:cri-containerd:4f1c9a":    true,
		"5:pids:/\n4:cpu,cpuacct:/kubepods/pod1/4f1c9a\n0::/":  true,
		"0::/kubepods.slice/crio-conmon-4f1c9a.scope":          false,
		"0::/kubepods/pod1/4f1c9a00":                           false,
		"0::/kubepods/pod1/004f1c9a":                           false,
		"1:name=4f1c9a:/":                                      false,
		"0::/":                                                 false,
		"3:cpuset:/\n0::/kubepods/pod1/some-other-container-1": false,
	} {
		cgroups, err := mountWith(t, map[string]string{"cgroup": text + "\n"}).Cgroups(7)
		require.NoError(t, err)
		assert.Equal(t, want, cgroups.InContainer(id), text)
		assert.False(t, cgroups.InContainer(""), text)
	}
}

func TestAZombieIsFoundByItsCpusetUnderCgroupV1(t *testing.T) {
	proc := mountWith(t, map[string]string{"cgroup": "4:memory:/\n3:cpuset:/\n", "cpuset": "/kubepods/pod1/4f1c9a\n"})
	cgroups, err := proc.Cgroups(7)
	require.NoError(t, err)
	assert.Equal(t, Cgroups{{"memory", "/"}, {"cpuset", "/kubepods/pod1/4f1c9a"}}, cgroups)
}
