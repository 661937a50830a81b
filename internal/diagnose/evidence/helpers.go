package evidence

import (
	"slices"
	"strings"
)

// helperRole guesses from the process table whether a process works for the runtime.
// The kernel cuts a name to 15 bytes.
func (t processTable) helperRole(p hostProcess) Role {
	switch p.Name {
	case "containerd-shim", "conmon", "conmonrs":
		return RoleShim
	case "runc", "crun", "youki", "runsc", "kata-runtime", "nvidia-containe":
		return RoleOCIRuntime
	}
	// A CNI plugin can have any name, and can call further ones.
	const deepestPlugin = 4
	for range deepestPlugin {
		parent, ok := t.byPID[p.ParentPID]
		if !ok || parent.Name == "containerd-shim" {
			return ""
		}
		if slices.Contains([]string{"containerd", "crio", "cri-dockerd"}, parent.Name) {
			return RoleCNI
		}
		p = parent
	}
	return ""
}

// helperClues reports a helper that works for the culprit, and is old or blocked.
func (h Host) helperClues(p hostProcess, role Role, culprit Culprit) clues {
	read := h.commandOf
	if role == RoleCNI {
		read = h.cniCommandOf
	}
	command, ours := read(p.PID, role, culprit.IDs)
	if !ours {
		return clues{}
	}
	found := h.describe(p, role)
	found.Verb = command.verb
	if found.State == "" && (command.lasts || p.age < oldHelper) && (role != RoleShim || !culprit.ShimSuspected) {
		return clues{}
	}
	return clues{processes: []Process{found}}
}

type command struct {
	verb string
	// lasts is set if the process is meant to run for long.
	lasts bool
}

func (h Host) commandOf(pid int, role Role, ids []string) (c command, ours bool) {
	args := strings.Split(readText(h.Proc.Path(pid, "cmdline")), "\x00")
	id := slices.IndexFunc(args, func(arg string) bool { return slices.Contains(ids, arg) })
	if id < 0 {
		return command{}, false
	}
	if role == RoleShim {
		// With neither verb it serves the pod.
		c.verb = firstOf(args[id:], "start", "delete")
		return command{verb: c.verb, lasts: c.verb == ""}, true
	}
	// What follows the id may be a workload's own command.
	c.verb = firstOf(args[:id], "checkpoint", "create", "delete", "events", "exec", "kill", "pause", "ps",
		"restore", "resume", "run", "start", "state", "update", "wait")
	attached := firstOf(args[:id], "--detach", "-d") == ""
	c.lasts = c.verb == "events" || c.verb == "wait" || attached && (c.verb == "exec" || c.verb == "run")
	return c, true
}

// cniCommandOf reads the environment, as that is how a plugin gets its orders.
func (h Host) cniCommandOf(pid int, _ Role, ids []string) (c command, ours bool) {
	for variable := range strings.SplitSeq(readText(h.Proc.Path(pid, "environ")), "\x00") {
		switch name, value, _ := strings.Cut(variable, "="); name {
		case "CNI_CONTAINERID":
			ours = slices.Contains(ids, value)
		case "CNI_COMMAND":
			c.verb = firstOf([]string{value}, "ADD", "DEL", "CHECK")
		}
	}
	return c, ours
}

// firstOf returns the first word that is a known one.
func firstOf(words []string, known ...string) string {
	if i := slices.IndexFunc(words, func(word string) bool { return slices.Contains(known, word) }); i >= 0 {
		return words[i]
	}
	return ""
}
