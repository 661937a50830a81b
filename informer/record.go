package informer

import (
	"cmp"
	"slices"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/runtimes"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

// sandbox is a sandbox as listed, or its status.
type sandbox interface {
	GetId() string
	GetLabels() map[string]string
	GetAnnotations() map[string]string
}

// record gathers what every source has said of one container.
type record struct {
	id, name string
	pod      pleg.PodRef
	sandbox  sandbox
	ips      []string
	// ipsReleasedAt and exitSeenAt are when it was first shown with no ready sandbox, and as exited.
	ipsReleasedAt, exitSeenAt time.Time
	// sandboxRead is set once its sandbox's status has come. A pod that is made between the two
	// calls of a list shows its containers first.
	sandboxRead bool
	// podIsReady is set while the pod has a ready sandbox.
	podIsReady bool
	listed     *runtimeapi.Container
	// cached is the generator's last status, and status the best from any source.
	cached, status *runtimeapi.ContainerStatus
	exit           Exit
	// exitNoticed is set even by a notice that proves no exit.
	exitNoticed bool
	// oomKilled is kept apart, as a stale status must not take the reason back.
	oomKilled bool
	process   pleg.Process

	presence presence
	// heardAt is when the stream told of a container that is unlisted, by the generator's clock.
	heardAt time.Time
	// podFailing is set while a status call of its pod is stuck or failing.
	podFailing bool
	// initialState is empty unless the container was in the first list, which began at openedAt.
	initialState pleg.State
	openedAt     time.Time
	// processAsked is set once its process has been asked for, and awaitsProcess
	// while its start waits for the answer.
	processAsked, awaitsProcess bool

	// shown is what lookups give, and nil until then.
	shown *Container
	// heldStart is the running container, while that waits for its process or its sandbox.
	heldStart *Container
	backlog   backlog
}

// presence is what the lists say of a container.
type presence uint8

const (
	unlisted presence = iota // only the stream has told of it
	listed
	removed
)

// takeCached takes in the generator's view, and reports whether anything is new.
func (r *record) takeCached(c *pleg.Container, podFailing bool, traits func() runtimes.Traits) bool {
	changed := r.presence != listed || r.listed != c.Listed || r.cached != c.Status || r.podFailing != podFailing
	r.presence = listed
	r.name = c.Name
	r.podFailing = podFailing
	if r.listed != c.Listed && listedAs(c.Listed, pleg.StateExited) {
		r.exit = better(r.exit, unknownExit(pleg.ExitSeenByList))
	}
	r.listed = c.Listed
	if r.cached != c.Status {
		r.cached = c.Status
		r.takeStatus(c.Status, ExitSeenByStatus, traits)
	}
	return changed
}

func listedAs(listed *runtimeapi.Container, state pleg.State) bool {
	return listed != nil && reply.ContainerState(listed.GetState()) == state
}

// takePod keeps what the pod has lost, as a sandbox can go before its container's exit is told.
func (r *record) takePod(pod *pleg.PodStatus) (changed bool) {
	ref := r.pod
	source := r.sandbox
	wasReady := r.podIsReady
	r.podIsReady = slices.ContainsFunc(pod.Sandboxes, func(s pleg.Sandbox) bool { return s.State == pleg.StateRunning })
	// A status without a name may mix several pods, so only the container's own sandbox counts.
	named := pod.UID != "" && pod.Name != ""
	switch own := slices.IndexFunc(pod.Sandboxes, func(s pleg.Sandbox) bool { return s.ID == r.sandboxID() }); {
	case own >= 0:
		r.pod = reply.PodOfSandbox(pod.Sandboxes[own].Listed)
		r.sandbox = pod.Sandboxes[own].Listed
		changed = !r.sandboxRead && pod.Sandboxes[own].Status != nil
		r.sandboxRead = r.sandboxRead || changed
	case r.sandbox != nil:
	case named && len(pod.Sandboxes) > 0:
		r.pod = pod.PodRef
		r.sandbox = pod.Sandboxes[0].Listed
	case named:
		r.pod = pod.PodRef
	default:
		r.pod = cmp.Or(r.pod, reply.PodOfLabels(r.listed.GetLabels()))
	}
	if named && len(pod.IPs) > 0 && !slices.Equal(pod.IPs, r.ips) {
		changed = true
		r.ips = pod.IPs
	}
	return changed || r.pod != ref || r.sandbox != source || r.podIsReady != wasReady
}

func (r *record) takeNotice(notice pleg.ExitNotice, traits func() runtimes.Traits) {
	r.name = cmp.Or(r.name, notice.Container.Name)
	if r.pod.Name == "" {
		r.pod = notice.Pod
	}
	if notice.Sandbox != nil && (r.sandbox == nil || r.listed == nil) {
		r.sandbox = notice.Sandbox
	}
	r.sandboxRead = r.sandboxRead || notice.Sandbox != nil
	if len(r.ips) == 0 {
		r.ips = reply.SandboxIPs(notice.Sandbox)
	}
	r.exitNoticed = true
	switch {
	case hasExited(notice.Status):
		r.takeStatus(notice.Status, notice.Source, traits)
	case notice.Source != pleg.ExitSeenByStream:
		r.exit = better(r.exit, exitOfProcess(notice.Exit, notice.Source))
	case r.status == nil:
		// The stream's bare word is no exit. The next list will show one, or a removal.
		r.takeStatus(notice.Status, notice.Source, traits)
	}
}

func (r *record) takeStatus(status *runtimeapi.ContainerStatus, source pleg.ExitSource, traits func() runtimes.Traits) {
	if status == nil {
		return
	}
	r.oomKilled = r.oomKilled || status.GetReason() == ReasonOOMKilled
	if hasExited(status) {
		r.exit = better(r.exit, exitOfStatus(status, traits(), source))
	}
	if !hasExited(r.status) || hasExited(status) && source == ExitSeenByStatus {
		r.status = status
	}
}

// startedAgain reports whether the container runs anew under its old id: by its start
// time, or because the list has taken its exit back.
func (r *record) startedAgain(c *pleg.Container) bool {
	listedAgain := r.exit.seen() && listedAs(r.listed, pleg.StateExited) && listedAs(c.Listed, pleg.StateRunning)
	return c.State == pleg.StateRunning && (listedAgain || c.Status != r.cached && reply.StartedAgain(r.status, c.Status))
}
