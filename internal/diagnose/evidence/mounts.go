package evidence

import (
	"slices"
	"strings"

	"github.com/plegkit/plegkit/pleg"
)

// Mount is a network or FUSE mount of the pod's. Whether it answers is not known, as
// asking could hang.
type Mount struct {
	Type   string
	Source string
	// Path is the host's for one of the kubelet's volumes, and otherwise a container's.
	Path string

	device string
}

// volumesOf returns the pod's mounts below the kubelet's folder for it.
func (h Host) volumesOf(pod pleg.PodRef) []Mount {
	return slices.DeleteFunc(h.mountsOf(1), func(m Mount) bool {
		return pod.UID == "" || !strings.Contains(m.Path, "/pods/"+pod.UID+"/")
	})
}

// mountsOf reads the kernel's table of a process's mounts, which asks no file system's server.
func (h Host) mountsOf(pid int) (mounts []Mount) {
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\043`, "#", `\134`, `\`).Replace
	for line := range strings.Lines(readText(h.Proc.Path(pid, "mountinfo"))) {
		// ID PARENT DEVICE ROOT PATH OPTIONS [TAGS] - TYPE SOURCE OPTIONS
		before, after, _ := strings.Cut(line, " - ")
		place := strings.Split(before, " ")
		origin := strings.Split(after, " ")
		if len(place) >= 5 && len(origin) >= 2 && canHang(origin[0]) {
			mount := Mount{Type: unescape(origin[0]), Source: unescape(origin[1]), Path: unescape(place[4]), device: place[2]}
			if mayNameUser(mount.Type) {
				mount.Source = withoutUser(mount.Source)
			}
			mounts = append(mounts, mount)
		}
	}
	return mounts
}

func canHang(fsType string) bool {
	switch base, _, _ := strings.Cut(fsType, "."); base {
	case "fuse", "fuseblk", "virtiofs", "nfs", "nfs4", "cifs", "smb3", "ceph", "lustre", "9p", "afs", "gpfs", "beegfs", "wekafs", "gfs2", "ocfs2":
		return true
	default:
		return false
	}
}

// mayNameUser is false where an @ in the source is a part of the address or of the path.
func mayNameUser(fsType string) bool {
	return !slices.Contains([]string{"nfs", "nfs4", "lustre"}, fsType)
}

// withoutUser drops the user of a source, which may come with a password.
func withoutUser(source string) string {
	at := strings.LastIndex(source, "@")
	if at < 0 {
		return source
	}
	// Only the first colon can end a scheme. A later one is in the password.
	if scheme, rest, _ := strings.Cut(source[:at], ":"); strings.HasPrefix(rest, "//") {
		return scheme + "://" + source[at+1:]
	}
	return source[at+1:]
}

// appendNewMounts leaves out the further places at which a file system is mounted.
func appendNewMounts(mounts, more []Mount) []Mount {
	for _, mount := range more {
		if !slices.ContainsFunc(mounts, func(m Mount) bool { return m.device == mount.device }) {
			mounts = append(mounts, mount)
		}
	}
	return mounts
}
