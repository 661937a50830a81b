package engine

import (
	"time"

	"github.com/plegkit/plegkit/pleg"
)

const (
	// maxHintedIDs is how many unknown containers one pod's list is checked for.
	maxHintedIDs = 64

	// containerd announces a sandbox's removal before its list shows it. The pod is
	// listed again after 25 ms, 50 ms and so on, this many times.
	removalChecks          = 6
	firstRemovalCheckAfter = 25 * time.Millisecond
)

// takeHint looks at what the stream points to. Nothing in an event is believed:
// streams drop, repeat, reorder and replay.
func (m *Machine) takeHint(hint Hint) {
	notify(m.out.Observer.HintReceived, hint.Age)
	m.hear(hint)

	part := m.records.find(hint.ContainerID)
	switch {
	case part == nil && hint.Kinds&HintDeleted != 0 && m.lists.running == nil:
		// It came and went unseen, or a list has removed it already.
	case part == nil:
		if !m.wantPodList(wantedList{podUID: hint.PodUID, notBefore: m.now, hintedIDs: []string{hint.ContainerID}}) {
			m.relistNode()
		}
	case hint.Kinds&HintDeleted != 0:
		part.removalChecks = removalChecks
		part.noticedAt = earlier(part.noticedAt, m.now)
		m.relistPod(part.pod)
	case !part.reflects(hint.Kinds):
		if part.noticedAt.IsZero() {
			part.noticedAt = m.now
			part.forgetBackoff()
		}
		m.inspectPod(part.pod)
	}
}

// reflects reports whether these events are old news: the part's status shows
// them, or a list does and a status is on its way. It makes replays free.
func (p *part) reflects(kinds HintKinds) bool {
	known := hintsBehind(p.state)
	if p.unconfirmed {
		known |= hintsBehind(p.listedState)
	}
	return kinds&^known == 0
}

func hintsBehind(state pleg.State) HintKinds {
	switch state {
	case pleg.StateRunning:
		return HintCreated | HintStarted
	case pleg.StateExited:
		return HintCreated | HintStarted | HintStopped
	default:
		return HintCreated
	}
}

// checkRemovalAgain follows a list that still shows a part said to be deleted.
func (m *Machine) checkRemovalAgain(part *part) {
	delay := firstRemovalCheckAfter << (removalChecks - part.removalChecks)
	part.removalChecks--
	m.timers.at(m.now.Add(delay), func() {
		if !part.removed {
			m.relistPod(part.pod)
		}
	})
}
