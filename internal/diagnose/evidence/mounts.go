package evidence

import (
	"slices"
	"strings"

	"github.com/plegkit/plegkit/pleg"
)

// mount is one line of a process's table of mounts.
type mount struct {
	pleg.Mount
	id     string
	device string
}

// parseMounts reads a mountinfo file, for which the kernel asks no file system's server.
func parseMounts(text string) (mounts []mount) {
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\043`, "#", `\134`, `\`).Replace
	for line := range strings.Lines(text) {
		// ID PARENT DEVICE ROOT PATH OPTIONS [TAGS] - TYPE SOURCE OPTIONS
		before, after, _ := strings.Cut(line, " - ")
		place := strings.Split(before, " ")
		origin := strings.Split(after, " ")
		if len(place) < 5 || len(origin) < 2 {
			continue
		}
		m := mount{Mount: pleg.Mount{Type: unescape(origin[0]), Source: unescape(origin[1]), Path: unescape(place[4])}, id: place[0], device: place[2]}
		if mayNameUser(m.Type) {
			m.Source = withoutUser(m.Source)
		}
		mounts = append(mounts, m)
	}
	return mounts
}

// remoteMountsOf returns a process's network and FUSE mounts. Whether they answer is not known,
// as asking could hang.
func (h *Host) remoteMountsOf(pid int) []mount {
	return slices.DeleteFunc(parseMounts(h.Proc.Text(pid, "mountinfo")), func(m mount) bool { return !isRemote(m.Type) })
}

// canBlock is false for the file systems that the kernel serves from memory.
func (m mount) canBlock() bool {
	return isRemote(m.Type) || strings.HasPrefix(m.Source, "/dev/") || m.Type == "overlay" || m.Type == "zfs"
}

func isRemote(fsType string) bool {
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
func appendNewMounts(mounts, more []mount) []mount {
	for _, another := range more {
		if !slices.ContainsFunc(mounts, func(m mount) bool { return m.device == another.device }) {
			mounts = append(mounts, another)
		}
	}
	return mounts
}
