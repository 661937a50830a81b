package evidence

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/test/proctest"
)

const (
	fuzzedPID = 10
	fuzzedID  = "c0ffee"
)

// escapeAsTheKernel writes each special byte as a backslash and three octal digits.
func escapeAsTheKernel(text, special string) string {
	var escaped strings.Builder
	for _, char := range []byte(text) {
		if strings.IndexByte(special, char) >= 0 {
			fmt.Fprintf(&escaped, `\%03o`, char)
		} else {
			escaped.WriteByte(char)
		}
	}
	return escaped.String()
}

// readMount writes a table with the mount between two local ones, and reads it back.
func readMount(t *testing.T, host Host, mount Mount, tags uint8) Mount {
	const inPaths, inNames = " \t\n\\", " \t\n\\#"
	const mostTags = 3
	line := fmt.Sprintf("21 20 %s / %s rw%s - %s %s rw\n",
		mount.device, escapeAsTheKernel(mount.Path, inPaths), strings.Repeat(" shared:1", int(tags%mostTags)),
		escapeAsTheKernel(mount.Type, inNames), escapeAsTheKernel(mount.Source, inNames))
	const local = "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
	proctest.Write(t, host.Proc.Path(fuzzedPID, "mountinfo"), local+line+local)
	mounts := host.mountsOf(fuzzedPID)
	require.Len(t, mounts, 1, "%q", line)
	return mounts[0]
}

func FuzzMountRoundTrip(f *testing.F) {
	host := Host{Proc: proctest.New(f), Cgroups: f.TempDir()}
	f.Add("sshfs", "10.0.0.5:/export", "var/lib/my data", uint8(1))
	f.Add("my fs", "s3fs#bucket", `a\040 - b`, uint8(2))
	f.Add("rclone", "10.0.0.5:/volume1/@docker", "data", uint8(0))
	f.Add("a b", "10.0.0.5@tcp:/scratch", "data", uint8(0))
	f.Fuzz(func(t *testing.T, subtype, source, path string, tags uint8) {
		types := []string{"nfs4", "lustre"}
		if !strings.Contains(source, "@") { // FuzzMountHidesTheUser has the others.
			types = append(types, "fuse."+subtype)
		}
		for _, fsType := range types {
			want := Mount{Type: fsType, Source: source, Path: "/" + path, device: "0:51"}
			require.Equal(t, want, readMount(t, host, want, tags))
		}
	})
}

func FuzzMountHidesTheUser(f *testing.F) {
	host := Host{Proc: proctest.New(f), Cgroups: f.TempDir()}
	f.Add("hunter2")
	f.Add("p@ss:/ #1")
	f.Add("hunter://2")
	f.Fuzz(func(t *testing.T, password string) {
		// Without a scheme, this could as well be a URL with the scheme "me".
		schemes := []string{"https://", "davfs#https://"}
		if !strings.HasPrefix(password, "//") {
			schemes = append(schemes, "")
		}
		for _, scheme := range schemes {
			mount := Mount{Type: "fuse", Source: scheme + "me:" + password + "@files.example/", Path: "/dav", device: "0:51"}
			require.Equal(t, scheme+"files.example/", readMount(t, host, mount, 0).Source)
		}
	})
}

// A workload chooses the arguments that follow the id, and they must change nothing.
func FuzzCommandLine(f *testing.F) {
	host := Host{Proc: proctest.New(f), Cgroups: f.TempDir()}
	commands := []struct {
		words string
		want  command
	}{
		{"runc --root /run/runc update --resources -", command{verb: "update"}},
		{"runc exec --detach", command{verb: "exec"}},
		{"crun exec", command{verb: "exec", lasts: true}},
		{"runc events", command{verb: "events", lasts: true}},
	}
	f.Add("mysql\x00-d\x00kill")
	f.Add("sh\x00-c\x00echo beef\n")
	f.Fuzz(func(t *testing.T, workload string) {
		for _, c := range commands {
			cmdline := strings.ReplaceAll(c.words+" "+fuzzedID+" ", " ", "\x00") + workload + "\x00"
			proctest.Write(t, host.Proc.Path(fuzzedPID, "cmdline"), cmdline)
			got, ours := host.commandOf(fuzzedPID, RoleOCIRuntime, []string{fuzzedID})
			require.True(t, ours)
			require.Equal(t, c.want, got)
		}
	})
}

func FuzzPluginEnvironment(f *testing.F) {
	host := Host{Proc: proctest.New(f), Cgroups: f.TempDir()}
	f.Add("TOKEN=a=b\x00CNI_COMMAND=DEL\x00CNI_CONTAINERID=" + fuzzedID)
	f.Add("CNI_CONTAINERID=beef\x00CNI_ARGS=CNI_CONTAINERID=" + fuzzedID + "\x00CNI_COMMAND=ADD")
	f.Fuzz(func(t *testing.T, variables string) {
		if strings.Count(variables, "CNI_COMMAND") > 1 || strings.Count("\x00"+variables, "\x00CNI_CONTAINERID") > 1 {
			t.Skip() // A runtime sets no variable twice.
		}
		environ := "PATH=/bin\x00" + variables + "\x00"
		proctest.Write(t, host.Proc.Path(fuzzedPID, "environ"), environ)
		has := func(variable string) bool { return strings.Contains(environ, "\x00"+variable+"\x00") }
		var want command
		verbs := []string{"ADD", "DEL", "CHECK"}
		if i := slices.IndexFunc(verbs, func(verb string) bool { return has("CNI_COMMAND=" + verb) }); i >= 0 {
			want.verb = verbs[i]
		}

		got, ours := host.cniCommandOf(fuzzedPID, RoleCNI, []string{fuzzedID})
		require.Equal(t, has("CNI_CONTAINERID="+fuzzedID), ours)
		require.Equal(t, want, got)
	})
}

// A process chooses its name, which must not change its row of the table.
func FuzzProcessTable(f *testing.F) {
	host := Host{Proc: proctest.New(f), Cgroups: f.TempDir()}
	f.Add("postgres", uint32(100_000), uint32(4200))
	f.Add("a) Z 1 (b\n", uint32(1<<31), uint32(0))
	f.Fuzz(func(t *testing.T, name string, uptimeTicks, idleTicks uint32) {
		const ticksPerSecond = 100
		seconds := func(ticks uint32) string { return fmt.Sprintf("%d.%02d", ticks/ticksPerSecond, ticks%ticksPerSecond) }
		proctest.Write(t, filepath.Join(string(host.Proc), "uptime"), seconds(uptimeTicks)+" "+seconds(idleTicks)+"\n")
		proctest.Add(t, host.Proc, fuzzedPID, proctest.Process{Name: name, State: 'D', WaitsIn: "io_schedule", Cgroup: "/pod1/" + fuzzedID})

		list, err := listProcesses(t.Context(), host.Proc)
		require.NoError(t, err)
		require.Equal(t, processList{pids: []int{1, fuzzedPID}, uptime: time.Duration(uptimeTicks) * time.Second / ticksPerSecond}, list)
		p, err := host.readProcess(t.Context(), fuzzedPID)
		require.NoError(t, err)
		require.True(t, p.cgroups.InContainer(fuzzedID))
		want := Process{PID: fuzzedPID, Name: name, Role: RoleWorkload, State: StateDiskSleep, WaitsIn: "io_schedule"}
		require.Equal(t, want, host.describe(p, RoleWorkload))
	})
}
