// Package cgrouptest has the seeds and the oracle for fuzzers of code that finds a
// container by its cgroup.
package cgrouptest

import (
	"regexp"
	"slices"
	"strings"
)

// deletedMark follows the path of a dead process's cgroup once that has been removed.
const deletedMark = " (deleted)"

// Paths returns cgroups as runtimes name them, in and around two containers.
func Paths(id, other string) []string {
	return []string{
		"/",
		"/kubepods/burstable/pod12-34/" + id,
		"/kubepods/pod1/" + id + "/" + other,
		"/../../kubepods-pod1.slice/docker-" + id + ".scope",
		"/kubepods.slice/kubepods-pod12_34.slice/cri-containerd-" + id + ".scope",
		"/system.slice/containerd.service/kubepods-pod1.slice:cri-containerd:" + id,
		"/kubepods.slice/kubepods-pod1.slice/crio-" + id + ".scope/container",
		"/kubepods.slice/kubepods-pod1.slice/crio-conmon-" + id + ".scope",
		"/machine.slice/libpod-conmon-" + id + ".scope",
	}
}

// Possible reports whether the kernel could write the path, and a reader tell it from
// what follows it.
func Possible(path string) bool {
	return strings.HasPrefix(path, "/") && !strings.Contains(path, "\n") &&
		strings.TrimSpace(path) == path && !strings.HasSuffix(path, deletedMark)
}

// Line returns a line of /proc/PID/cgroup.
func Line(controllers, path string, deleted bool) string {
	if deleted {
		path += deletedMark
	}
	return "0:" + controllers + ":" + path + "\n"
}

var containerName = regexp.MustCompile(`^(.*[-:])?([0-9a-f]+)(?:\.scope)?$`)

// Named returns those of the ids whose cgroups are on the path, from the root down.
func Named(path string, ids []string) (named []string) {
	for name := range strings.SplitSeq(path, "/") {
		match := containerName.FindStringSubmatch(name)
		if match != nil && slices.Contains(ids, match[2]) && !strings.HasSuffix(match[1], "conmon-") {
			named = append(named, match[2])
		}
	}
	return named
}
