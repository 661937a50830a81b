package informer

import (
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/pleg"
)

// maxUnlisted bounds the containers that only the stream has told of, while lists fail.
const maxUnlisted = 4096

// tracker owns the records. It observes the generator, and so runs on that goroutine: it
// does no I/O and runs none of the agent's code. It asks the cache what is
// there, since some changes have no event, and only ContainerRemoved removes what was listed.
//
// This file takes news in, and publish.go decides when to pass it on.
type tracker struct {
	cache  pleg.Cache
	clock  clock.Clock
	filter filter
	store  *store
	queue  *queue
	// requestProcess asks the generator for a container's process. It is nil unless those are wanted.
	requestProcess func(containerID string)
	// deadlineSet is signalled when a record begins to wait.
	deadlineSet signal

	mu      sync.Mutex
	records map[string]*record
	// pods holds the status that each pod was last compared with.
	pods map[string]*pleg.PodStatus
	// waiting holds the records whose news is held back.
	waiting map[*record]hold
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
		t.open()
		t.refreshAll()
	}
}

// open takes in the first list.
func (t *tracker) open() {
	t.opened = true
	for _, pod := range t.cache.List() {
		for i := range pod.Containers {
			c := &pod.Containers[i]
			r := t.record(c.ID)
			r.takeCached(pod, c, false)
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
			t.open()
		}
		t.refreshAll()
		// Not by this list, whose own notices may be yet to come.
		t.removeUnlisted(t.lastList)
		t.lastList = list.Start
	}
	t.expire()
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
	t.pods[podUID] = pod
	if len(pod.Containers)+len(pod.Sandboxes) == 0 {
		delete(t.pods, podUID)
	}
	// The oldest first, so that an exit comes before the start of the next attempt.
	for i := len(pod.Containers) - 1; i >= 0; i-- {
		c := &pod.Containers[i]
		r := t.record(c.ID)
		if r.startedAgain(c) {
			t.remove(r)
			r = t.record(c.ID)
		}
		if r.takeCached(pod, c, err != nil) {
			t.publish(r)
		}
	}
}

func (t *tracker) takeEvent(event pleg.Event) {
	if event.Type == pleg.ContainerRemoved && !event.Container.Sandbox && !t.deleted(event.Container.ID) {
		r := t.record(event.Container.ID)
		r.name = event.Container.Name
		r.presence = removed
		r.takePod(event.Pod)
		r.takeStatus(event.Status, ExitSeenByStatus)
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
	r.takeNotice(notice)
	t.publish(r)
	t.removeUnlisted(time.Time{})
}

// removeUnlisted removes the containers that the stream told of before a list began,
// and which that list did not show.
func (t *tracker) removeUnlisted(listStart time.Time) {
	for len(t.unlisted) > 0 {
		r := t.unlisted[0]
		if r.presence == unlisted && !r.heardAt.Before(listStart) && len(t.unlisted) <= maxUnlisted {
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
