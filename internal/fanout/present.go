package fanout

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/plegkit/plegkit/pleg"
)

// present holds each pod's latest status, from which a late subscriber's opening
// events are made. The cache holds the same statuses, so they cost nothing here.
type present struct {
	pods  map[string]*presentPod
	added uint64
}

type presentPod struct {
	status *pleg.PodStatus
	hidden []Change
	// position keeps the pods in the order in which they came.
	position uint64
}

func (p *present) set(update Update) {
	if update.Gone {
		delete(p.pods, update.Pod.UID)
		return
	}
	pod := p.pods[update.Pod.UID]
	if pod == nil {
		p.added++
		pod = &presentPod{position: p.added}
		p.pods[update.Pod.UID] = pod
	}
	pod.status = update.Pod
	pod.hidden = update.Hidden
}

// transitions returns the changes from nothing, as if they had been made at the given time.
func (p *present) transitions(now time.Time) *fold {
	opening := newFold()
	for _, pod := range slices.SortedFunc(maps.Values(p.pods), func(a, b *presentPod) int { return cmp.Compare(a.position, b.position) }) {
		opening.add(Update{Time: now, Pod: pod.status, Changes: pod.transitions()})
	}
	return opening
}

// transitions skips a container that has no status yet, as nobody has been told of it.
func (p *presentPod) transitions() (changes []Change) {
	for _, c := range p.status.Containers {
		if c.Status != nil {
			changes = append(changes, Change{Container: pleg.ContainerRef{ID: c.ID, Name: c.Name}, To: c.State, Status: c.Status, Initial: true})
		}
	}
	for _, s := range p.status.Sandboxes {
		if s.Status != nil {
			changes = append(changes, Change{Container: pleg.ContainerRef{ID: s.ID, Sandbox: true}, To: s.State, Initial: true})
		}
	}
	return append(changes, p.hidden...)
}
