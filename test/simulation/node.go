package simulation

import (
	"strconv"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

// stage is how far an item has come in its life. It only ever grows, so that
// "this state or a later one" is a comparison.
type stage int

const (
	unborn stage = iota
	created
	running
	unknown
	exited
	gone
)

func (s stage) String() string {
	return [...]string{"unborn", "created", "running", "unknown", "exited", "gone"}[s]
}

func stageOf(state pleg.State) stage {
	switch state {
	case pleg.StateCreated:
		return created
	case pleg.StateRunning:
		return running
	case pleg.StateExited:
		return exited
	default:
		return unknown
	}
}

// node is the truth.
type node struct {
	pods []*pod
	// items holds every sandbox and container that there has been.
	items []*item
	byID  map[string]*item
	byUID map[string]*pod
}

type pod struct {
	uid   string
	items []*item
	// unlabelled sandboxes are hidden from a list that is filtered to their pod.
	unlabelled bool
	// Only the items of a prone pod have faults of their own.
	prone  bool
	worker *worker
	// recovers is when a storm of hangs ends for the pod.
	recovers time.Time
	// reinspections holds when each was requested.
	reinspections []moment
	// listedAt is the start of the latest covering list that the engine was given.
	listedAt time.Time
	// callsLeft is how many more status calls its changes and requests account for.
	callsLeft int
	// touchedAt is when it last changed, or was signalled or asked about.
	touchedAt time.Time
}

// moment is a time, and the order within it.
type moment struct {
	at   time.Time
	tick int
}

// item is a sandbox or a container.
type item struct {
	id      string
	pod     *pod
	sandbox bool
	stage   stage
	// reached holds when the item entered each stage that it has been in.
	reached [gone + 1]moment
	prone   bool
	fault   *fault
	kernelView
	// announcedEarly is set once the stream has told of an exit that is yet to come.
	announcedEarly bool

	// listed is rebuilt at each change, as replies are read-only.
	listedSandbox   *runtimeapi.PodSandbox
	listedContainer *runtimeapi.Container

	uncancelled *call
	// notFound is set from a NotFound to the next status.
	notFound    bool
	lastFailure time.Time
	wasStuck    bool
	// cached is the furthest stage that the cache has shown with a status.
	cached        stage
	cachedRunning bool
	// furthestCached is cached as it was before the item went.
	furthestCached stage
}

func (i *item) hasBeen(s stage) bool { return !i.reached[s].at.IsZero() }

// stageAt counts a change made at t itself, as a reader's own start may be.
func (i *item) stageAt(t time.Time) stage {
	for s := gone; s > unborn; s-- {
		if i.hasBeen(s) && !i.reached[s].at.After(t) {
			return s
		}
	}
	return unborn
}

func (p *pod) live() []*item {
	var live []*item
	for _, item := range p.items {
		if item.stage != gone {
			live = append(live, item)
		}
	}
	return live
}

func (s *sim) moment() moment { return moment{at: s.now, tick: s.tick} }

func (s *sim) populate() {
	for range 1 + s.rand.IntN(4) {
		s.addPod()
	}
	s.often(pick(s, []time.Duration{time.Second, 2 * time.Second, 8 * time.Second}), s.churn)
}

func (s *sim) newPod(prone bool) *pod {
	added := &pod{uid: "pod" + strconv.Itoa(len(s.node.pods)), unlabelled: s.chance(0.15), prone: prone}
	s.node.pods = append(s.node.pods, added)
	s.node.byUID[added.uid] = added
	return added
}

func (s *sim) addPod() {
	pod := s.newPod(s.chance(0.5))
	s.addItem(pod, true, running)
	if s.chance(0.4) {
		s.startWorker(pod)
		return
	}
	for range s.rand.IntN(3) {
		s.runContainer(pod)
	}
}

func (s *sim) runContainer(pod *pod) {
	container := s.addItem(pod, false, created)
	s.after(s.upTo(pick(s, []time.Duration{5 * time.Millisecond, 2 * time.Second})), func() {
		if container.stage == created && s.active() {
			s.advance(container, pick(s, []stage{running, running, running, exited}))
		}
	})
}

func (s *sim) addItem(pod *pod, sandbox bool, first stage) *item {
	prefix := "c"
	if sandbox {
		prefix = "s"
	}
	added := &item{id: prefix + strconv.Itoa(len(s.node.items)), pod: pod, sandbox: sandbox, prone: pod.prone && s.chance(0.6)}
	added.pid = len(s.node.items) + 1
	pod.items = append(pod.items, added)
	s.node.items = append(s.node.items, added)
	s.node.byID[added.id] = added
	s.advance(added, first)
	return added
}

func (s *sim) churn() {
	pod := pick(s, s.node.pods)
	live := pod.live()
	if len(live) == 0 || s.chance(0.1) {
		s.addPod()
		return
	}
	item := pick(s, live)
	switch {
	case pod.worker != nil:
		// Its worker does the starting and removing.
		if !item.sandbox && item.stage == running {
			s.advance(item, exited)
		}
	case s.chance(0.1):
		for i := range live {
			s.advance(live[len(live)-1-i], gone)
		}
	case s.chance(0.3):
		s.runContainer(pod)
	case item.sandbox:
		if item.stage == running {
			s.advance(item, exited)
			s.addItem(pod, true, running)
		}
	case item.stage == running && s.chance(0.5):
		s.exitProcess(item)
	case item.stage == running && s.chance(0.3):
		s.announceExitEarly(item)
	case item.stage == running:
		s.advance(item, pick(s, []stage{exited, exited, exited, unknown, gone}))
	case item.stage == unknown:
		s.advance(item, exited)
	default:
		s.advance(item, gone)
	}
}

func (s *sim) removeEverything() {
	s.users.retired = true
	for i := range s.node.items {
		if item := s.node.items[len(s.node.items)-1-i]; item.stage != gone {
			s.advance(item, gone)
		}
	}
}

func (s *sim) advance(item *item, to stage) {
	item.stage = to
	item.reached[to] = s.moment()
	s.allowCalls(item.pod, callsPerChange*len(item.pod.live())+callsPerChange+rechecks)
	s.log(item.pod.uid, "%s is %v", item.id, to)

	if to >= exited && item.exitedAt.IsZero() {
		item.exitedAt = s.now
		s.signalExit(item)
	}

	labels := map[string]string{reply.PodUIDLabel: item.pod.uid}
	if item.sandbox {
		if item.pod.unlabelled {
			labels = nil
		}
		item.listedSandbox = &runtimeapi.PodSandbox{
			Id: item.id, Labels: labels, State: item.sandboxState(),
			Metadata: &runtimeapi.PodSandboxMetadata{Uid: item.pod.uid, Name: item.pod.uid},
		}
	} else {
		item.listedContainer = &runtimeapi.Container{
			Id: item.id, Labels: labels, State: item.containerState(),
			Metadata: &runtimeapi.ContainerMetadata{Name: "app"}, Image: &runtimeapi.ImageSpec{},
		}
	}
	if announced := s.announce(item); s.storm != nil {
		s.expectBystanderReported(item, announced)
	} else {
		s.expectReport(item, announced)
	}
}

func (i *item) sandboxState() runtimeapi.PodSandboxState {
	if i.stage == running {
		return runtimeapi.PodSandboxState_SANDBOX_READY
	}
	return runtimeapi.PodSandboxState_SANDBOX_NOTREADY
}

func (i *item) containerState() runtimeapi.ContainerState {
	switch i.stage {
	case created:
		return runtimeapi.ContainerState_CONTAINER_CREATED
	case running:
		return runtimeapi.ContainerState_CONTAINER_RUNNING
	case exited:
		return runtimeapi.ContainerState_CONTAINER_EXITED
	default:
		return runtimeapi.ContainerState_CONTAINER_UNKNOWN
	}
}
