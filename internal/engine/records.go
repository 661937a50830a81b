package engine

import (
	"container/list"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/fanout"
	"github.com/plegkit/plegkit/internal/reply"
	"github.com/plegkit/plegkit/pleg"
)

// records is every pod that the lists have shown.
type records struct {
	pods map[string]*pod
	// ordered holds the same pods, oldest first, as map order is not repeatable.
	ordered    []*pod
	sandboxes  map[string]*part
	containers map[string]*part
}

func newRecords() records {
	return records{pods: map[string]*pod{}, sandboxes: map[string]*part{}, containers: map[string]*part{}}
}

// find returns the container or sandbox with the id, or nil.
func (r *records) find(id string) *part {
	if container := r.containers[id]; container != nil {
		return container
	}
	return r.sandboxes[id]
}

func (r *records) index(sandbox bool) map[string]*part {
	if sandbox {
		return r.sandboxes
	}
	return r.containers
}

type pod struct {
	ref pleg.PodRef
	// parts holds the containers and then the sandboxes, each in the kubelet's order.
	parts []*part
	// listedAt is the start of the latest list that covered the pod.
	listedAt time.Time
	// differs is set while a list that shows a difference is being taken in.
	differs bool
	// reinspect is a request that waits for the next list.
	reinspect bool

	// awaited counts the parts whose answers the next publication waits for.
	awaited int
	// publishBy is when the pod is published without them. It is zero while the
	// cache holds all that is known.
	publishBy time.Time
	touched   bool
	// removals are the changes of parts that have gone since the last publication.
	removals []fanout.Change
	// noticedAt is when the oldest unpublished change was first looked for.
	noticedAt time.Time
	// wake asks for a PodSync at the next publication, and wakeWhenDone at the
	// next one that waits for nothing.
	wake, wakeWhenDone bool

	published          *pleg.PodStatus
	lastIPs            []string
	troubledContainers int
}

// part is a sandbox or a container. Towards its status it is in one of these states:
//
//	idle         wantedFrom is zero; retryAt may hold a second look
//	queued       wantedFrom and queued are set
//	asked        wantedFrom and call are set; past InspectTimeout, trouble too
//	backing off  wantedFrom, trouble and retryAt are set
//
// Its pod waits for it while wantedFrom is set and trouble is not.
type part struct {
	pod     *pod
	ref     pleg.ContainerRef
	removed bool

	listedSandbox   *runtimeapi.PodSandbox
	listedContainer *runtimeapi.Container
	listedState     pleg.State
	// listedBy is the latest list that showed the part.
	listedBy CallID
	// unconfirmed is set until a counting answer follows a new listed state.
	unconfirmed bool
	// removalChecks is how many more lists a hint of its removal is worth.
	removalChecks int

	sandboxStatus   *runtimeapi.PodSandboxStatus
	containerStatus *runtimeapi.ContainerStatus
	hookResult      any
	// state is that of the last good status, and reported the last one published.
	state, reported pleg.State
	// notFound is set while the runtime lists the part but does not find it.
	notFound bool
	// noticedAt is when a list or a hint showed a change that is still unread.
	noticedAt time.Time

	// An answer counts if its call's id is at least wantedFrom, and for freshness
	// requiredFrom. Each is zero when no answer is owed.
	wantedFrom, requiredFrom CallID
	// freshAsOf is the start of the latest list that the part is known to agree
	// with. It matters only while requiredFrom is set.
	freshAsOf time.Time
	awaited   bool
	// mayFail is set while only a second look wants an answer.
	mayFail bool

	queued    *list.Element
	call      *call
	abandoned int
	trouble   *trouble
	retryAt   time.Time
	backoff   time.Duration
	looks     int
	// lastCall is the latest finished call, for the report.
	lastCall struct {
		start time.Time
		took  time.Duration
		err   error
	}
}

func (p *part) statusCall() pleg.Call {
	if p.ref.Sandbox {
		return pleg.CallPodSandboxStatus
	}
	return pleg.CallContainerStatus
}

// bestState is the state of the last good status or, failing that, of the list.
func (p *part) bestState() pleg.State {
	if p.state == fanout.Absent {
		return p.listedState
	}
	return p.state
}

// updateAwaited keeps the pod's count of awaited parts. A part in trouble is not
// awaited, which is what isolates its siblings from it.
func (p *part) updateAwaited() {
	awaited := p.wantedFrom != 0 && p.trouble == nil && !p.removed
	switch {
	case awaited && !p.awaited:
		p.pod.awaited++
	case !awaited && p.awaited:
		p.pod.awaited--
	}
	p.awaited = awaited
}

// freshAsOf returns the start of the latest list whose every difference has been
// inspected. It is zero while a part has never answered.
func (p *pod) freshAsOf() time.Time {
	fresh := p.listedAt
	for _, part := range p.parts {
		if part.requiredFrom != 0 && part.freshAsOf.Before(fresh) {
			fresh = part.freshAsOf
		}
	}
	return fresh
}

// filterable reports whether a list filtered by the pod's label shows all of it.
func (p *pod) filterable() bool {
	for _, part := range p.parts {
		if part.ref.Sandbox && part.listedSandbox.GetLabels()[reply.PodUIDLabel] != p.ref.UID {
			return false
		}
	}
	return p.ref.UID != ""
}

func (p *part) logKeys() []any {
	return []any{"pod", podLogRef(p.pod.ref), "podUID", p.pod.ref.UID, "containerID", p.ref.ID, "containerName", p.ref.Name}
}
