package informer

import (
	"cmp"
	"slices"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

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
	listed   *runtimeapi.Container
	// cached is the generator's last status, and status the best from any source.
	cached, status *runtimeapi.ContainerStatus
	exit           Exit
	// oomKilled is kept apart, as a stale status must not take the reason back.
	oomKilled bool
	process   pleg.Process

	presence presence
	// heardAt is when the stream told of a container that is unlisted, by the generator's clock.
	heardAt time.Time
	// podFailing is set while a status call of its pod is stuck or failing.
	podFailing bool
	// initialState is empty unless the container was in the first list.
	initialState pleg.State
	// processAsked is set once its process has been asked for, and awaitsProcess
	// while its start waits for the answer.
	processAsked, awaitsProcess bool

	// shown is what lookups give, and nil until then.
	shown *Container
	// heldStart is the running container, while that waits for its process.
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
func (r *record) takeCached(pod *pleg.PodStatus, c *pleg.Container, podFailing bool) bool {
	changed := r.presence != listed || r.listed != c.Listed || r.cached != c.Status || r.podFailing != podFailing
	r.presence = listed
	r.name = c.Name
	r.listed = c.Listed
	r.podFailing = podFailing
	if c.Listed.GetState() == runtimeapi.ContainerState_CONTAINER_EXITED {
		r.exit = better(r.exit, unknownExit(pleg.ExitSeenByList))
	}
	if r.cached != c.Status {
		r.cached = c.Status
		r.takeStatus(c.Status, ExitSeenByStatus)
	}
	return r.takePod(pod) || changed
}

// takePod keeps what the pod has lost, as a sandbox can go before its container's exit is told.
func (r *record) takePod(pod *pleg.PodStatus) (changed bool) {
	ref := r.pod
	source := r.sandbox
	// A status without a name may mix several pods, so only the container's own sandbox counts.
	named := pod.UID != "" && pod.Name != ""
	switch own := slices.IndexFunc(pod.Sandboxes, func(s pleg.Sandbox) bool { return s.ID == r.sandboxID() }); {
	case own >= 0:
		r.pod = reply.PodOfSandbox(pod.Sandboxes[own].Listed)
		r.sandbox = pod.Sandboxes[own].Listed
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
	return changed || r.pod != ref || r.sandbox != source
}

func (r *record) takeNotice(notice pleg.ExitNotice) {
	r.name = cmp.Or(r.name, notice.Container.Name)
	if r.pod.Name == "" {
		r.pod = notice.Pod
	}
	if notice.Sandbox != nil && (r.sandbox == nil || r.listed == nil) {
		r.sandbox = notice.Sandbox
	}
	if len(r.ips) == 0 {
		r.ips = reply.SandboxIPs(notice.Sandbox)
	}
	switch {
	case hasExited(notice.Status):
		r.takeStatus(notice.Status, notice.Source)
	case notice.Source != pleg.ExitSeenByStream:
		r.exit = better(r.exit, exitOfProcess(notice.Exit, notice.Source))
	case r.status == nil:
		// The stream's bare word is no exit. The next list will show one, or a removal.
		r.takeStatus(notice.Status, notice.Source)
	}
}

func (r *record) takeStatus(status *runtimeapi.ContainerStatus, source pleg.ExitSource) {
	if status == nil {
		return
	}
	r.oomKilled = r.oomKilled || status.GetReason() == ReasonOOMKilled
	if hasExited(status) {
		r.exit = better(r.exit, exitOfStatus(status, source))
	}
	if !hasExited(r.status) || hasExited(status) && source == ExitSeenByStatus {
		r.status = status
	}
}

// startedAgain reports whether an exited container runs again under its old id. CRI
// knows no such thing, but "docker restart" does it.
func (r *record) startedAgain(c *pleg.Container) bool {
	return c.State == pleg.StateRunning && c.Status != r.cached && hasExited(r.status) &&
		r.status.GetStartedAt() > 0 && c.Status.GetStartedAt() > r.status.GetStartedAt()
}

func (r *record) sandboxID() string {
	if r.listed == nil && r.sandbox != nil {
		return r.sandbox.GetId()
	}
	return r.listed.GetPodSandboxId()
}

func (r *record) state() pleg.State {
	switch {
	case r.exit.seen():
		return pleg.StateExited
	case r.status != nil:
		return reply.ContainerState(r.status.GetState())
	case r.listed != nil:
		return reply.ContainerState(r.listed.GetState())
	default:
		return pleg.StateUnknown
	}
}

func (r *record) container() *Container {
	status := r.status
	item := r.listed
	c := &Container{
		ID:      r.id,
		Name:    cmp.Or(r.name, status.GetMetadata().GetName()),
		Attempt: cmp.Or(item.GetMetadata().GetAttempt(), status.GetMetadata().GetAttempt()),
		Image: cmp.Or(status.GetImage().GetUserSpecifiedImage(), item.GetImage().GetUserSpecifiedImage(),
			status.GetImage().GetImage(), item.GetImage().GetImage()),
		ImageRef:   cmp.Or(status.GetImageRef(), item.GetImageRef()),
		Pod:        r.pod,
		SandboxID:  r.sandboxID(),
		IPs:        r.ips,
		State:      r.state(),
		CreatedAt:  timeOf(cmp.Or(status.GetCreatedAt(), item.GetCreatedAt())),
		StartedAt:  timeOf(status.GetStartedAt()),
		FinishedAt: timeOf(status.GetFinishedAt()),
		Exit:       r.exit,
		LogPath:    status.GetLogPath(),
		PID:        r.process.PID,
		CgroupPath: r.process.CgroupPath,
	}
	if r.sandbox != nil {
		c.PodLabels = r.sandbox.GetLabels()
		c.PodAnnotations = r.sandbox.GetAnnotations()
	}
	if r.oomKilled && r.exit.seen() {
		c.Exit.Reason = ReasonOOMKilled
	}
	return c
}
