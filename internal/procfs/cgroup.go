package procfs

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// Cgroup is a process's place in one hierarchy.
type Cgroup struct {
	// Controllers is a list with commas, and empty for cgroup v2.
	Controllers string
	// Path starts at the root of the reader's cgroup namespace, so it may begin
	// with "/..".
	Path string
}

// Cgroups is a process's place in every hierarchy.
type Cgroups []Cgroup

// Cgroups reads a process's cgroups. Under cgroup v1, those of a process that
// has exited all read "/", but for its cpuset.
func (p FS) Cgroups(pid int) (Cgroups, error) {
	path := p.Path(pid, "cgroup")
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var cgroups Cgroups
	for line := range strings.Lines(string(data)) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(fields) != 3 {
			return nil, fmt.Errorf("parse %s: line %q is not id:controllers:path", path, line)
		}
		cgroup := Cgroup{Controllers: fields[1], Path: WithoutDeletedMark(fields[2])}
		if cgroup.Path == "/" && slices.Contains(strings.Split(cgroup.Controllers, ","), "cpuset") {
			// This older file goes on naming the cgroup until the process is reaped.
			// Not every kernel has it.
			if cpuset, err := os.ReadFile(p.Path(pid, "cpuset")); err == nil {
				cgroup.Path = strings.TrimSuffix(string(cpuset), "\n")
			}
		}
		cgroups = append(cgroups, cgroup)
	}
	return cgroups, nil
}

// WithoutDeletedMark drops what the kernel adds to the path of a dead process's cgroup
// once that has been removed.
func WithoutDeletedMark(path string) string { return strings.TrimSuffix(path, " (deleted)") }

// InContainer reports whether the process is in, or below, the cgroup of the
// container or sandbox with this full id.
func (c Cgroups) InContainer(id string) bool {
	if id == "" {
		return false
	}
	for _, cgroup := range c {
		for name := range strings.SplitSeq(cgroup.Path, "/") {
			if NamesContainer(name, id) {
				return true
			}
		}
	}
	return false
}

// idLength is that of the ids which every known runtime gives.
const idLength = 64

// IsID reports whether a word has the form of a container's id.
func IsID(word string) bool {
	return len(word) == idLength && strings.Trim(word, "0123456789abcdef") == ""
}

// Container returns the id of the container or sandbox that the process is in, or "". That is
// the outermost one in its pod, as the node may be a container too, and a workload may run its own.
func (c Cgroups) Container() string {
	for _, cgroup := range c {
		_, inPod := cgroup.splitAtPod()
		for name := range strings.SplitSeq(inPod, "/") {
			bare := strings.TrimSuffix(name, ".scope")
			if id := bare[max(0, len(bare)-idLength):]; IsID(id) && NamesContainer(name, id) {
				return id
			}
		}
	}
	return ""
}

// PodUID returns the UID in the kubelet's name for the process's pod cgroup, or "".
func (c Cgroups) PodUID() string {
	for _, cgroup := range c {
		if uid, _ := cgroup.splitAtPod(); uid != "" {
			return uid
		}
	}
	return ""
}

// splitAtPod knows both cgroup drivers. Outside any pod, the rest is the whole path.
func (c Cgroup) splitAtPod() (uid, rest string) {
	_, below, found := strings.Cut(c.Path, "kubepods")
	if !found {
		return "", c.Path
	}
	names := strings.Split(below, "/")
	for i, name := range names {
		if uid, found := strings.CutPrefix(name, "pod"); found {
			return uid, strings.Join(names[i+1:], "/")
		}
		if _, slice, found := strings.Cut(name, "-pod"); found {
			uid, _, _ := strings.Cut(slice, ".slice")
			// Without systemd's help, the slice and the container share one name.
			return strings.ReplaceAll(uid, "_", "-"), strings.Join(names[i:], "/")
		}
	}
	return "", c.Path
}

// NamesContainer reports whether one name in a cgroup's path is the container's. It knows
// ID, RUNTIME-ID, RUNTIME-ID.scope and SLICE:RUNTIME:ID.
func NamesContainer(name, id string) bool {
	prefix, found := strings.CutSuffix(strings.TrimSuffix(name, ".scope"), id)
	if !found || strings.HasSuffix(prefix, "conmon-") { // CRI-O's monitor is outside the container.
		return false
	}
	return prefix == "" || strings.HasSuffix(prefix, "-") || strings.HasSuffix(prefix, ":")
}
