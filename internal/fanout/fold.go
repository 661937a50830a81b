package fanout

import (
	"cmp"
	"container/list"
	"maps"
	"slices"
	"time"

	"github.com/plegkit/plegkit/pleg"
)

// fold sums updates up into one change per container, so that its size follows
// the node's and not the time that has passed.
type fold struct {
	order list.List // of *foldedPod, the oldest first
	pods  map[string]*list.Element
}

type foldedPod struct {
	since   time.Time
	latest  Update // without its changes
	changes map[pleg.ContainerRef]*foldedChange
	added   int
	// hidesContainer is set when a container came and went inside the fold.
	hidesContainer bool
}

type foldedChange struct {
	Change
	position int
}

func newFold() *fold {
	return &fold{pods: map[string]*list.Element{}}
}

func (f *fold) len() int { return len(f.pods) }

// add folds the update in, and returns how many containers thereby came and went.
func (f *fold) add(update Update) (vanished int) {
	element := f.pods[update.Pod.UID]
	if element == nil {
		if len(update.Changes) == 0 && !update.Wake {
			return 0
		}
		element = f.order.PushBack(&foldedPod{since: update.Time, changes: map[pleg.ContainerRef]*foldedChange{}})
		f.pods[update.Pod.UID] = element
	}
	pod := element.Value.(*foldedPod)
	// Changes can cancel out, and the reader must still hear of the pod.
	wake := pod.latest.Wake || update.Wake || update.startsOrDies()
	pod.latest = Update{Time: update.Time, Pod: update.Pod, Gone: update.Gone, Wake: wake}

	for _, change := range update.Changes {
		folded := pod.changes[change.Container]
		switch {
		case folded == nil:
			pod.added++
			pod.changes[change.Container] = &foldedChange{Change: change, position: pod.added}
		case folded.From == Absent && change.To == Absent:
			delete(pod.changes, change.Container)
			pod.hidesContainer = true
			vanished++
		default:
			folded.To = change.To
			folded.Status = change.Status
			folded.Initial = false
		}
	}
	if update.Gone && len(pod.changes) == 0 {
		f.remove(element)
	}
	return vanished
}

// oldest returns when the longest wait began. The fold must not be empty.
func (f *fold) oldest() time.Time {
	return f.order.Front().Value.(*foldedPod).since
}

// takeOldest removes the pod that has waited longest and returns its events,
// which may be none.
func (f *fold) takeOldest() []pleg.Event {
	pod := f.remove(f.order.Front())
	update := pod.sum()
	if pod.hidesContainer && !update.Gone {
		update.Wake = false
		return append(update.Events(), update.event(pleg.PodSync, Change{}))
	}
	return update.Events()
}

func (f *fold) remove(element *list.Element) *foldedPod {
	pod := f.order.Remove(element).(*foldedPod)
	delete(f.pods, pod.latest.Pod.UID)
	return pod
}

func (p *foldedPod) sum() Update {
	update := p.latest
	byPosition := func(a, b *foldedChange) int { return cmp.Compare(a.position, b.position) }
	for _, folded := range slices.SortedFunc(maps.Values(p.changes), byPosition) {
		update.Changes = append(update.Changes, folded.Change)
	}
	return update
}
