package evidence

import (
	"path"
	"slices"
	"strings"
	"time"

	"github.com/plegkit/plegkit/internal/procfs"
	"github.com/plegkit/plegkit/pleg"
)

// A helper of these ages has had all the time that a busy node needs.
const (
	lateHelper = 10 * time.Second
	// containerd itself ends a delete at 10 s, and tries again.
	lateDelete = 4 * time.Second
	// A plugin may wait for its agent, and that for an API server or a cloud.
	latePlugin = 20 * time.Second
)

// helper is what a process was told to do for the runtime.
type helper struct {
	role pleg.ProcessRole
	// program is set where the process has renamed itself.
	program string
	verb    string
	// id is that of the container or the sandbox.
	id string
	// pod is known only of a CNI plugin, whose sandbox may be in no list yet.
	pod pleg.PodRef
	// lasts is set if the process is meant to run for long.
	lasts bool
	// forKubernetes is set if its orders show that, whether or not its id is listed.
	forKubernetes bool
}

func (c helper) lateAt() time.Duration {
	switch {
	case c.role == pleg.RoleCNI:
		return latePlugin
	case c.verb == "delete":
		return lateDelete
	default:
		return lateHelper
	}
}

// The kernel cuts a name to 15 bytes.
func isShim(name string) bool {
	return slices.Contains([]string{"containerd-shim", "conmon", "conmonrs"}, name)
}

func isOCIRuntime(name string) bool {
	return slices.Contains([]string{"runc", "crun", "youki", "runsc", "kata-runtime", "nvidia-containe"}, name)
}

// mayBeHelper goes by the parents too, as a plugin can have any name, and crun calls itself "3".
func (t *processTable) mayBeHelper(p *hostProcess) bool {
	if t.inWorkload(p) || p.Exited() {
		return false
	}
	parent := t.byPID[p.ParentPID]
	return isShim(p.Name) || isOCIRuntime(p.Name) || parent != nil && isShim(parent.Name) || t.isChildOfRuntime(p)
}

func (t *processTable) isChildOfRuntime(p *hostProcess) bool {
	parent := t.byPID[p.ParentPID]
	return parent != nil && parent.isRuntime
}

func (h *Host) readHelper(stat procfs.Stat, childOfRuntime bool) helper {
	args := strings.Split(h.Proc.Text(stat.PID, "cmdline"), "\x00")
	switch {
	case isShim(stat.Name):
		return commandOf(pleg.RoleShim, args)
	case isOCIRuntime(stat.Name):
		return commandOf(pleg.RoleOCIRuntime, args)
	case isOCIRuntime(path.Base(args[0])):
		renamed := commandOf(pleg.RoleOCIRuntime, args)
		renamed.program = path.Base(args[0])
		return renamed
	case childOfRuntime:
		return pluginOf(h.Proc.Text(stat.PID, "environ"))
	default:
		return helper{}
	}
}

func commandOf(role pleg.ProcessRole, args []string) helper {
	id := slices.IndexFunc(args, procfs.IsID)
	if id < 0 {
		return helper{}
	}
	c := helper{role: role, id: args[id]}
	// What follows the id may be a workload's own command.
	before := args[:id]
	c.forKubernetes = slices.ContainsFunc(before, func(arg string) bool {
		return strings.Contains(arg, "k8s.io") || strings.Contains(arg, "overlay-containers")
	})
	if role == pleg.RoleShim {
		// With neither verb it serves the pod.
		c.verb = firstOf(args[id:], "start", "delete")
		c.lasts = c.verb == ""
		return c
	}
	c.verb = firstOf(before, "checkpoint", "create", "delete", "events", "exec", "kill", "pause", "ps",
		"restore", "resume", "run", "start", "state", "update", "wait")
	attached := firstOf(before, "--detach", "-d") == ""
	switch c.verb {
	case "exec", "run":
		c.lasts = attached
	case "", "events", "wait", "checkpoint", "restore":
		c.lasts = true
	}
	return c
}

// pluginOf reads an environment, as that is how a CNI plugin gets its orders.
func pluginOf(environment string) helper {
	c := helper{role: pleg.RoleCNI, forKubernetes: true}
	for variable := range strings.SplitSeq(environment, "\x00") {
		switch name, value, _ := strings.Cut(variable, "="); name {
		case "CNI_CONTAINERID":
			c.id = value
		case "CNI_COMMAND":
			c.verb = firstOf([]string{value}, "ADD", "DEL", "CHECK")
		case "CNI_ARGS":
			lines := strings.ReplaceAll(value, ";", "\n")
			c.pod = pleg.PodRef{
				UID:       procfs.Value(lines, "K8S_POD_UID="),
				Namespace: procfs.Value(lines, "K8S_POD_NAMESPACE="),
				Name:      procfs.Value(lines, "K8S_POD_NAME="),
			}
		}
	}
	if !procfs.IsID(c.id) {
		return helper{}
	}
	return c
}

// firstOf returns the first word that is a known one.
func firstOf(words []string, known ...string) string {
	if i := slices.IndexFunc(words, func(word string) bool { return slices.Contains(known, word) }); i >= 0 {
		return words[i]
	}
	return ""
}
