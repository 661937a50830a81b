package realnode

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// cgroup returns the node's cgroup that has a controller, as the host sees it.
func (n *Node) cgroup(controller string) (path string, v2 bool, err error) {
	hierarchies, err := os.ReadFile(n.path("cgroups"))
	if err != nil {
		return "", false, err
	}
	var unified string
	for line := range strings.Lines(string(hierarchies)) {
		var kind, mountPoint, options string
		if _, err := fmt.Sscan(line, &kind, &mountPoint, &options, &path); err != nil {
			return "", false, fmt.Errorf("read the node's cgroups: %w", err)
		}
		if kind == "cgroup2" {
			unified = path
		} else if slices.Contains(strings.Split(options, ","), controller) {
			return path, false, nil
		}
	}
	if unified == "" {
		return "", false, fmt.Errorf("the node has no %s cgroup", controller)
	}
	return unified, true, nil
}

// MemoryLimit returns the kernel's limit for a container of a kubelet's Burstable pod, or
// of one that [Pods] has run.
func (n *Node) MemoryLimit(containerID string) (int64, error) {
	text, err := n.readCgroup(containerID, "memory", "memory.limit_in_bytes", "memory.max")
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(text, 10, 64)
}

// CPUSet returns the CPUs on which the kernel runs such a container, such as "0-1".
func (n *Node) CPUSet(containerID string) (string, error) {
	return n.readCgroup(containerID, "cpuset", "cpuset.cpus", "cpuset.cpus.effective")
}

func (n *Node) readCgroup(containerID, controller, v1File, v2File string) (string, error) {
	root, v2, err := n.cgroup(controller)
	if err != nil {
		return "", err
	}
	file := v1File
	if v2 {
		file = v2File
	}
	kubelets, _ := filepath.Glob(filepath.Join(root, "kubepods", "burstable", "pod*", containerID)) // The pattern is well formed.
	folder := cmp.Or(append(kubelets, filepath.Join(root, "pods", containerID))...)
	text, err := os.ReadFile(filepath.Join(folder, file))
	return strings.TrimSpace(string(text)), err
}

// YieldCPU gives the node a twentieth of its usual weight until restore is called, so that
// it does not disturb the nodes that are being timed.
func (n *Node) YieldCPU() (restore func() error, err error) {
	cgroup, v2, err := n.cgroup("cpu")
	if err != nil {
		return nil, err
	}
	file := filepath.Join(cgroup, "cpu.shares")
	usual := 1024
	if v2 {
		file = filepath.Join(cgroup, "cpu.weight")
		usual = 100
	}
	set := func(weight int) error { return os.WriteFile(file, []byte(strconv.Itoa(weight)), 0o600) }
	return func() error { return set(usual) }, set(usual / 20)
}
