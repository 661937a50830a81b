package informer

import (
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/internal/runtimes"
	"github.com/plegkit/plegkit/internal/runtimes/extras"
	"github.com/plegkit/plegkit/internal/selector"
	"github.com/plegkit/plegkit/pleg"
)

// maxUnlisted bounds the containers that only the stream has told of, while lists fail. It is
// more than a list can hold.
const maxUnlisted = 16384

// tracker owns the records. It observes the generator, and so runs on that goroutine: it
// does no I/O and runs none of the agent's code. It asks the cache what is
// there, since some changes have no event, and only ContainerRemoved removes what was listed.
//
// This file takes news in, and publish.go decides when to pass it on.
type tracker struct {
	cache  pleg.Cache
	clock  clock.Clock
	filter selector.Pods
	store  *store
	queue  *queue
	// engine has no RequestProcess if the generator is not one of ours.
	engine         extras.Engine
	wantsProcesses bool

	mu      sync.Mutex
	records map[string]*record
	// pods holds the status that each pod was last compared with.
	pods map[string]*pleg.PodStatus
	// waiting holds the records whose news is held back.
	waiting map[*record]hold
	// nextExpiry is no later than the end of any hold, and zero if there has been none since the last.
	nextExpiry time.Time
	// podOfSandbox holds the pod UID of each sandbox, for the containers that lack the kubelet's labels.
	podOfSandbox map[string]string
	// unlisted is ordered by heardAt, and may hold records that have been listed since.
	unlisted   []*record
	tombstones tombstones
	// opened is set by the first list of the node. opening holds its containers until each is shown.
	opened  bool
	opening map[*record]struct{}
	// lastList is when the last good list of the node began.
	lastList time.Time
	stream   pleg.StreamState
	closed   bool
}

func newTracker(gen pleg.Generator, filter selector.Pods, options Options) *tracker {
	return &tracker{
		cache:          gen.Cache(),
		clock:          options.Clock,
		filter:         filter,
		store:          newStore(),
		queue:          newQueue(options.Clock),
		engine:         extras.Engine{Traits: func() runtimes.Traits { return runtimes.Of(nil) }},
		wantsProcesses: options.Processes != nil,
		records:        map[string]*record{},
		pods:           map[string]*pleg.PodStatus{},
		podOfSandbox:   map[string]string{},
		waiting:        map[*record]hold{},
		opening:        map[*record]struct{}{},
		tombstones:     newTombstones(),
	}
}

// update makes a change under the lock, unless the informer has stopped.
func (t *tracker) update(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.closed {
		change()
	}
}

func (t *tracker) observer() pleg.Observer {
	inspected := func(call pleg.InspectTiming) { t.update(func() { t.refresh(call.Pod.UID) }) }
	return pleg.Observer{
		InspectDone:     inspected,
		InspectTimedOut: inspected,
		ListDone:        func(list pleg.ListTiming) { t.update(func() { t.takeList(list) }) },
		ExitSeen:        func(notice pleg.ExitNotice) { t.update(func() { t.takeNotice(notice) }) },
		EventPublished:  func(event pleg.Event, _ time.Duration) { t.update(func() { t.takeEvent(event) }) },
		StreamChanged:   func(stream pleg.StreamReport) { t.update(func() { t.stream = stream.State }) },
	}
}

// catchUp takes in what the generator did before it was observed.
func (t *tracker) catchUp(report pleg.Report) {
	if t.stream == "" {
		t.stream = report.Stream.State
	}
	if !t.opened && !report.Lists.LastGood.IsZero() {
		t.open(report.Time)
		t.refreshAll()
	}
}

// open takes in the first list.
func (t *tracker) open(listStart time.Time) {
	t.opened = true
	pods := t.cache.List()
	for _, pod := range pods {
		t.indexSandboxes(nil, pod)
	}
	for _, pod := range pods {
		for i := range pod.Containers {
			c := &pod.Containers[i]
			r := t.record(c.ID)
			t.takeCached(r, pod, c, false)
			r.openedAt = listStart
			r.initialState = c.State
			t.opening[r] = struct{}{}
		}
	}
	if len(t.opening) == 0 {
		t.queue.markSynced()
	}
	for _, r := range oldestFirst(t.records) {
		t.publish(r)
	}
}

// progress says whether the first list has come, and how many of its containers still wait.
func (t *tracker) progress() (opened bool, unread int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.opened, len(t.opening)
}

func (t *tracker) takeList(list pleg.ListTiming) {
	switch {
	case list.Err != nil:
	case list.PodUID != "":
		t.refresh(list.PodUID)
	default:
		if !t.opened {
			t.open(list.Start)
		}
		t.refreshAll()
		// Not by this list, whose own notices may be yet to come.
		t.removeUnlisted(t.lastList)
		t.lastList = list.Start
	}
	t.expire() // A generator that is not ours has no timer for it.
}

func (t *tracker) refreshAll() {
	for _, pod := range t.cache.List() {
		if t.pods[pod.UID] != pod {
			t.refresh(pod.UID)
		}
	}
}

// refresh compares the records with the pod in the cache.
func (t *tracker) refresh(podUID string) {
	pod, err := t.cache.Get(podUID)
	if !t.opened || t.pods[podUID] == pod {
		return
	}
	t.indexSandboxes(t.pods[podUID], pod)
	t.pods[podUID] = pod
	if len(pod.Containers)+len(pod.Sandboxes) == 0 {
		delete(t.pods, podUID)
	}
	t.compare(pod, err != nil)
	if unlabelled := t.pods[""]; unlabelled != nil && podUID != "" {
		t.followSandboxes(unlabelled, podUID)
	}
}

func (t *tracker) compare(pod *pleg.PodStatus, podFailing bool) {
	// The oldest first, so that an exit comes before the start of the next attempt.
	for i := len(pod.Containers) - 1; i >= 0; i-- {
		c := &pod.Containers[i]
		r := t.record(c.ID)
		if r.startedAgain(c) {
			t.remove(r)
			r = t.record(c.ID)
			r.listed = c.Listed // It may still show the last exit.
		}
		if t.takeCached(r, pod, c, podFailing) {
			t.publish(r)
		}
	}
}

// takeCached takes in the generator's view, and reports whether anything is new.
func (t *tracker) takeCached(r *record, pod *pleg.PodStatus, c *pleg.Container, podFailing bool) bool {
	changed := r.takeCached(c, podFailing, t.engine.Traits)
	return r.takePod(t.ownerOf(r, pod)) || changed
}

// ownerOf returns the pod that a container is listed in or, if it has no labels, its sandbox's.
func (t *tracker) ownerOf(r *record, listedIn *pleg.PodStatus) *pleg.PodStatus {
	if uid := t.podOfSandbox[r.sandboxID()]; listedIn.UID == "" && uid != "" {
		owner, _ := t.cache.Get(uid) // The best status stands beside any error.
		return owner
	}
	return listedIn
}

// indexSandboxes takes nil for the old status of a new pod.
func (t *tracker) indexSandboxes(old, pod *pleg.PodStatus) {
	if old != nil {
		for _, sandbox := range old.Sandboxes {
			delete(t.podOfSandbox, sandbox.ID)
		}
	}
	for _, sandbox := range pod.Sandboxes {
		t.podOfSandbox[sandbox.ID] = pod.UID
	}
}

// followSandboxes passes a pod's changes on to the unlabelled containers in its sandboxes.
func (t *tracker) followSandboxes(unlabelled *pleg.PodStatus, podUID string) {
	for _, c := range unlabelled.Containers {
		r := t.records[c.ID]
		if r != nil && t.podOfSandbox[c.SandboxID] == podUID && r.takePod(t.ownerOf(r, unlabelled)) {
			t.publish(r)
		}
	}
}

func (t *tracker) takeEvent(event pleg.Event) {
	if event.Type == pleg.ContainerRemoved && !event.Container.Sandbox && !t.deleted(event.Container.ID) {
		r := t.record(event.Container.ID)
		r.name = event.Container.Name
		r.presence = removed
		r.takePod(t.ownerOf(r, event.Pod))
		r.takeStatus(event.Status, ExitSeenByStatus, t.engine.Traits)
		t.publish(r)
	}
	t.refresh(event.Pod.UID)
}

func (t *tracker) takeNotice(notice pleg.ExitNotice) {
	id := notice.Container.ID
	fromList := notice.Source == pleg.ExitSeenByList
	if notice.Container.Sandbox || id == "" || t.deleted(id) && !fromList {
		return
	}
	r := t.records[id]
	if r == nil {
		if !fromList && notice.Container.Name == "" && notice.Status == nil && notice.Sandbox == nil {
			return // A bare id may as well be a sandbox's.
		}
		// Only a list can tell whether those that wait have gone, so none of them makes room.
		if !fromList && len(t.unlisted) >= maxUnlisted {
			t.queue.countDropped()
			return
		}
		r = t.record(id)
		r.heardAt = notice.Time
		t.unlisted = append(t.unlisted, r)
	}
	if r.listed == nil {
		pod, _ := t.cache.Get(notice.Pod.UID) // The best status stands beside any error.
		r.takePod(pod)
	}
	if fromList {
		r.presence = listed
	}
	r.takeNotice(notice, t.engine.Traits)
	t.publish(r)
}

// removeUnlisted removes the containers that the stream told of before a list began,
// and which that list did not show.
func (t *tracker) removeUnlisted(listStart time.Time) {
	for len(t.unlisted) > 0 {
		r := t.unlisted[0]
		if r.presence == unlisted && !r.heardAt.Before(listStart) {
			return
		}
		t.unlisted[0] = nil
		t.unlisted = t.unlisted[1:]
		if r.presence == unlisted {
			r.exit = better(r.exit, unknownExit(pleg.ExitSeenByStream))
			t.remove(r)
		}
	}
}

func (t *tracker) record(id string) *record {
	r := t.records[id]
	if r == nil {
		r = &record{id: id, exit: unknownExit("")}
		t.records[id] = r
	}
	return r
}

func (t *tracker) deleted(id string) bool { return t.records[id] == nil && t.tombstones.has(id) }
