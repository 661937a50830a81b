package evidence

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/plegkit/plegkit/internal/procfs"
	"github.com/plegkit/plegkit/pleg"
)

const (
	// These bound the cost of an examination, and the size of its evidence.
	maxPods      = 32
	maxProcesses = 16
	maxMounts    = 16

	// slowHelper is the age at which a call counts as hanging, so that its helper is worth showing.
	slowHelper = 2 * time.Second
)

// culprit is a pod that a problem names, or a container that has no pod.
type culprit struct {
	pod pleg.PodRef
	ids []string
	// shimSuspected has its shim shown even if that looks well.
	shimSuspected bool
	// blamed is the process that makes its problem, if the host has shown one.
	blamed []pleg.HostProcess

	evidence *pleg.Evidence
	mounts   []mount
}

// gather returns the evidence for the first pods that the problems name, by their containers' ids.
func (h *Host) gather(ctx context.Context, timeout time.Duration, table processTable, names names, problems []pleg.Problem) map[string]*pleg.Evidence {
	culprits := culpritsOf(problems, names)
	if len(culprits) == 0 {
		return nil
	}
	for _, c := range culprits {
		c.evidence = &pleg.Evidence{Time: table.time, Incomplete: !table.complete, Processes: c.blamed}
	}
	owners := map[int]*culprit{}
	var processes []*hostProcess
	for _, p := range table.processes {
		if i := slices.IndexFunc(culprits, func(c *culprit) bool { return c.owns(p, names) }); i >= 0 && !p.Exited() {
			owners[p.PID] = culprits[i]
			processes = append(processes, p)
		}
	}

	type clues struct {
		process pleg.HostProcess
		mounts  []mount
	}
	found, _ := readEach(ctx, h, timeout*2/3, processes, func(p *hostProcess) clues {
		read := clues{process: h.describe(table, p, p.roleInPod())}
		parent := table.byPID[p.ParentPID]
		isFirst := parent == nil || parent.containerID != p.containerID
		// runc's child begins with a copy of all the host's mounts.
		if table.inWorkload(p) && isFirst && !p.isRuncInit() {
			read.mounts = h.remoteMountsOf(p.PID)
		}
		return read
	})
	initProcess := []*hostProcess{{Stat: procfs.Stat{PID: 1}}}
	volumes, _ := readEach(ctx, h, timeout/3, initProcess, func(p *hostProcess) []mount { return h.remoteMountsOf(p.PID) })
	for _, c := range culprits {
		c.addVolumes(volumes[0])
	}
	for i, p := range processes {
		c := owners[p.PID]
		c.evidence.Visible = c.evidence.Visible || p.helper.role == ""
		c.evidence.Incomplete = c.evidence.Incomplete || found[i].process.PID == 0
		c.addProcess(p, cmp.Or(found[i].process, p.outline(p.roleInPod())))
		c.mounts = appendNewMounts(c.mounts, found[i].mounts)
	}

	byID := map[string]*pleg.Evidence{}
	for _, c := range culprits {
		c.finish()
		for _, id := range c.ids {
			byID[id] = c.evidence
		}
	}
	return byID
}

func culpritsOf(problems []pleg.Problem, names names) (culprits []*culprit) {
	for _, problem := range problems {
		id := problem.Container.ID
		i := slices.IndexFunc(culprits, func(c *culprit) bool { return c.is(problem.Pod) || slices.Contains(c.ids, id) })
		if id == "" || i < 0 && len(culprits) == maxPods {
			continue
		}
		if i < 0 {
			i = len(culprits)
			culprits = append(culprits, &culprit{pod: problem.Pod})
		}
		c := culprits[i]
		c.ids = append(c.ids, id)
		c.shimSuspected = c.shimSuspected || problem.Reason == pleg.ReasonShimStuck
		if problem.Evidence != nil {
			c.blamed = append(c.blamed, problem.Evidence.Processes...)
		}
	}
	for id, container := range names.byID {
		if i := slices.IndexFunc(culprits, func(c *culprit) bool { return c.is(container.Pod) }); i >= 0 {
			culprits[i].ids = append(culprits[i].ids, id)
		}
	}
	return culprits
}

func (c *culprit) is(pod pleg.PodRef) bool { return c.pod == pod && pod != pleg.PodRef{} }

func (c *culprit) owns(p *hostProcess, names names) bool {
	return c.is(names.podOf(p)) || slices.Contains(c.ids, cmp.Or(p.helper.id, p.containerID))
}

// addVolumes takes the mounts below the kubelet's folder for the pod.
func (c *culprit) addVolumes(ofHost []mount) {
	for _, m := range ofHost {
		if c.pod.UID != "" && strings.Contains(m.Path, "/pods/"+c.pod.UID+"/") {
			c.mounts = appendNewMounts(c.mounts, []mount{m})
		}
	}
}

// isAnothers reports whether a path is below the kubelet's folder for another pod.
func (c *culprit) isAnothers(m pleg.Mount) bool {
	return strings.Contains(m.Path, "/pods/") && !strings.Contains(m.Path, "/pods/"+c.pod.UID+"/")
}

func (p *hostProcess) roleInPod() pleg.ProcessRole { return cmp.Or(p.helper.role, pleg.RoleWorkload) }

// isRuncInit knows the child of runc that waits in a container from its creation to its start.
func (p *hostProcess) isRuncInit() bool { return strings.HasPrefix(p.Name, "runc:[") }

// addProcess keeps a process that is blocked, and a helper that is slow or suspected.
func (c *culprit) addProcess(p *hostProcess, found pleg.HostProcess) {
	isInit := p.isRuncInit()
	if isInit {
		found.Role = pleg.RoleOCIRuntime
		found.Verb = "init"
	}
	isSlow := (isInit || p.helper.role != "" && !p.helper.lasts) && p.age >= slowHelper
	isSuspected := p.helper.role == pleg.RoleShim && c.shimSuspected
	isBlamed := slices.ContainsFunc(c.blamed, func(blamed pleg.HostProcess) bool { return blamed.PID == p.PID })
	if !isBlamed && (found.State != "" || isSlow || isSuspected) {
		c.evidence.Processes = append(c.evidence.Processes, found)
	}
}

func (c *culprit) finish() {
	processes := c.evidence.Processes
	slices.SortStableFunc(processes[len(c.blamed):], func(a, b pleg.HostProcess) int { return cmp.Compare(rank(a), rank(b)) })
	c.evidence.Processes = slices.Clone(processes[:min(len(processes), maxProcesses)])
	// A pod's evidence goes into its events, which its own namespace reads.
	for i, p := range c.evidence.Processes {
		if c.isAnothers(p.WaitsOn) {
			c.evidence.Processes[i].WaitsOn = pleg.Mount{}
		}
	}
	c.mounts = slices.DeleteFunc(c.mounts, func(m mount) bool { return c.isAnothers(m.Mount) })
	for _, m := range c.mounts[:min(len(c.mounts), maxMounts)] {
		c.evidence.Mounts = append(c.evidence.Mounts, m.Mount)
	}
}
