package evidence

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/proctest"
)

const (
	fuzzedPID = 10
	fuzzedID  = "c0ffee0000000000000000000000000000000000000000000000000000000001"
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

// readMount puts the mount in a table between two local ones, and reads it back.
func readMount(t *testing.T, written pleg.Mount, tags uint8) pleg.Mount {
	const inPaths, inNames = " \t\n\\", " \t\n\\#"
	const mostTags = 3
	line := fmt.Sprintf("21 20 0:51 / %s rw%s - %s %s rw\n",
		escapeAsTheKernel(written.Path, inPaths), strings.Repeat(" shared:1", int(tags%mostTags)),
		escapeAsTheKernel(written.Type, inNames), escapeAsTheKernel(written.Source, inNames))
	const local = "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
	mounts := parseMounts(local + line + local)
	require.Len(t, mounts, 3, "%q", line)
	return mounts[1].Mount
}

func FuzzMount(f *testing.F) {
	f.Add("sshfs", "10.0.0.5:/export", "var/lib/my data", "hunter2", uint8(1))
	f.Add("my fs", "s3fs#bucket", `a\040 - b`, "p@ss:/ #1", uint8(2))
	f.Add("rclone", "10.0.0.5:/volume1/@docker", "data", "hunter://2", uint8(0))
	f.Add("a b", "10.0.0.5@tcp:/scratch", "data", "", uint8(0))
	f.Fuzz(func(t *testing.T, subtype, source, path, password string, tags uint8) {
		types := []string{"nfs4", "lustre"}
		if !strings.Contains(source, "@") {
			types = append(types, "fuse."+subtype)
		}
		for _, fsType := range types {
			want := pleg.Mount{Type: fsType, Source: source, Path: "/" + path}
			require.Equal(t, want, readMount(t, want, tags))
		}

		// Without a scheme, this could as well be a URL with the scheme "me".
		schemes := []string{"https://", "davfs#https://"}
		if !strings.HasPrefix(password, "//") {
			schemes = append(schemes, "")
		}
		for _, scheme := range schemes {
			withUser := pleg.Mount{Type: "fuse", Source: scheme + "me:" + password + "@files.example/", Path: "/dav"}
			require.Equal(t, scheme+"files.example/", readMount(t, withUser, 0).Source)
		}
	})
}

// A workload chooses the arguments that follow the id, and a plugin's environment has more
// than its orders. Neither must change anything.
func FuzzHelper(f *testing.F) {
	commands := map[string]helper{
		"runc --root /run/runc update --resources -": {verb: "update"},
		"runc --root /run/k8s.io exec --detach":      {verb: "exec", forKubernetes: true},
		"crun exec":                                  {verb: "exec", lasts: true},
		"runc events":                                {verb: "events", lasts: true},
	}
	f.Add("mysql\x00-d\x00kill\x00k8s.io")
	f.Add("TOKEN=a=b\x00X=CNI_COMMAND=ADD\x00Y=K8S_POD_NAME=other")
	f.Fuzz(func(t *testing.T, more string) {
		for words, want := range commands {
			want.role = pleg.RoleOCIRuntime
			want.id = fuzzedID
			args := slices.Concat(strings.Fields(words), []string{fuzzedID}, strings.Split(more, "\x00"))
			require.Equal(t, want, commandOf(pleg.RoleOCIRuntime, args))
		}

		orders := "\x00CNI_COMMAND=DEL\x00CNI_CONTAINERID=" + fuzzedID + "\x00CNI_ARGS=K8S_POD_NAMESPACE=shop;K8S_POD_NAME=db-0;K8S_POD_UID=1"
		want := helper{role: pleg.RoleCNI, verb: "DEL", id: fuzzedID, pod: pleg.PodRef{UID: "1", Namespace: "shop", Name: "db-0"}, forKubernetes: true}
		require.Equal(t, want, pluginOf(more+orders))
	})
}

// A process chooses its name, which must not change its row of the table.
func FuzzProcessTable(f *testing.F) {
	host := &Host{Proc: proctest.New(f), Cgroups: f.TempDir()}
	f.Add("postgres", "uid-1")
	f.Add("a) Z 1 (b\n", "0c5d-4e")
	f.Fuzz(func(t *testing.T, name, uid string) {
		if len(uid) < 2 || strings.ContainsAny(uid, "/_.:\n") || strings.Contains(uid, "pod") || len(uid) >= len(fuzzedID) {
			uid = "uid-2"
		}
		underSystemd := "/kubepods.slice/kubepods-burstable-pod" + strings.ReplaceAll(uid, "-", "_") + ".slice/cri-containerd-" + fuzzedID + ".scope"
		for _, cgroup := range []string{"/kubepods/pod" + uid + "/" + fuzzedID, underSystemd} {
			proctest.Add(t, host.Proc, fuzzedPID, proctest.Process{Name: name, State: 'D', WaitsIn: "io_schedule", Cgroup: cgroup})

			p := host.readProcess(fuzzedPID, 0)
			require.Equal(t, fuzzedID, p.containerID)
			require.Equal(t, uid, p.podUID)
			want := pleg.HostProcess{PID: fuzzedPID, Name: name, Role: pleg.RoleWorkload, State: pleg.ProcessDiskSleep, WaitsIn: "io_schedule"}
			require.Equal(t, want, host.describe(processTable{}, p, pleg.RoleWorkload))
		}
	})
}
