package inspections

import (
	"time"

	"github.com/plegkit/plegkit/internal/calls/limiter"
)

// longestDeferral is how long a status waits for the end of its pod's sync. A sync can last
// for minutes, and a status that hangs should be found meanwhile.
const longestDeferral = 15 * time.Second

// SetSyncing notes that a kubelet's pod worker has begun or ended a sync. It acts on the pod, and
// reads no status until the end. So the states that the pod passes through are not worth reading.
func (i *Inspections) SetSyncing(podUID string, syncing bool) {
	if syncing {
		i.syncing[podUID] = struct{}{}
		return
	}
	delete(i.syncing, podUID)
	i.endDeferrals(i.pods[i.Records.Pod(podUID)])
}

// Syncing counts the pods that a kubelet is syncing.
func (i *Inspections) Syncing() int { return len(i.syncing) }

// defers reports whether the container's next call should wait for the end of a sync. Those that
// look for a fault do not.
func (i *Inspections) defers(c *container) bool {
	_, syncing := i.syncing[c.pod.record.Ref.UID]
	return syncing && !i.listsAreUnwell && c.failure == nil
}

// endDeferrals takes nil for a pod that has no record.
func (i *Inspections) endDeferrals(p *pod) {
	if p == nil {
		return
	}
	for _, c := range p.containers {
		if c.isDeferred() {
			i.becomeQueued(c, i.priorityOf(c, limiter.Routine))
		}
	}
}

// followLists ends every deferral when the lists hang or fail, as a pod that is being synced
// may well be the culprit.
func (i *Inspections) followLists(unwell bool) {
	if unwell && !i.listsAreUnwell {
		for _, record := range i.Records.Pods() {
			i.endDeferrals(i.pods[record])
		}
	}
	i.listsAreUnwell = unwell
}

func (c *container) isDeferred() bool { return c.state == scheduled && c.attempt.reason == deferral }
