package engine

import (
	"slices"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/cache"
	"github.com/plegkit/plegkit/internal/fanout"
	"github.com/plegkit/plegkit/internal/reply"
	"github.com/plegkit/plegkit/pleg"
)

// applyList compares a complete list with the previous one. A pod that differs
// has all its parts inspected, and one that does not is fresh again.
func (m *Machine) applyList(list *runningList, result *ListResult) {
	m.seeAll(list, result)
	for _, pod := range m.records.coveredBy(list) {
		m.dropUnlisted(list, pod)
	}
	if list.regroups {
		// What has left one pod now joins the other.
		m.seeAll(list, result)
	}
	m.followUp(list)

	unchanged := m.lists.unchanged[:0]
	for _, pod := range m.records.coveredBy(list) {
		if m.settle(list, pod) {
			unchanged = append(unchanged, pod.ref.UID)
		}
	}
	m.out.Cache.Refresh(unchanged, list.start)
	m.lists.unchanged = unchanged
	m.records.ordered = slices.DeleteFunc(m.records.ordered, m.forgetIfEmpty)

	if list.podUID == "" {
		m.out.Cache.RefreshAbsent(list.start)
		m.lists.census = m.records.census()
		m.schedule.reinspectNew = nil
	}
}

// showsWholePods is false for a pod's list whose filter may have hidden an
// unlabelled sandbox. Such a list must neither remove it nor vouch for the pod.
func (m *Machine) showsWholePods(list *runningList, result *ListResult) bool {
	if list.podUID == "" {
		return true
	}
	pod := m.records.pods[list.podUID]
	return (pod == nil || pod.filterable()) && (len(result.Sandboxes) > 0 || len(result.Containers) == 0)
}

func (r *records) coveredBy(list *runningList) []*pod {
	if list.podUID == "" {
		return r.ordered
	}
	if listed := r.pods[list.podUID]; listed != nil {
		return []*pod{listed}
	}
	return nil
}

func (m *Machine) seeAll(list *runningList, result *ListResult) {
	for _, sandbox := range result.Sandboxes {
		m.seeSandbox(list, sandbox)
	}
	for _, container := range result.Containers {
		m.seeContainer(list, container)
	}
}

func (m *Machine) seeSandbox(list *runningList, sandbox *runtimeapi.PodSandbox) {
	part := m.records.sandboxes[sandbox.GetId()]
	usable := sandbox.GetId() != "" && sandbox.GetMetadata() != nil
	podUID := sandbox.GetMetadata().GetUid()
	if part == nil && usable {
		part = m.addPart(list, podUID, pleg.ContainerRef{ID: sandbox.GetId(), Sandbox: true})
	}
	if part.markListed(list, podUID) && usable {
		part.listedSandbox = sandbox
		m.seeState(list, part, reply.SandboxState(sandbox.GetState()))
	}
}

func (m *Machine) seeContainer(list *runningList, container *runtimeapi.Container) {
	part := m.records.containers[container.GetId()]
	usable := container.GetId() != "" && container.GetMetadata() != nil && container.GetImage() != nil
	podUID := container.GetLabels()[reply.PodUIDLabel]
	if part == nil && usable {
		part = m.addPart(list, podUID, pleg.ContainerRef{ID: container.GetId(), Name: container.GetMetadata().GetName()})
	}
	if part.markListed(list, podUID) && usable {
		part.listedContainer = container
		m.seeState(list, part, reply.ContainerState(container.GetState()))
	}
}

// markListed records that the list shows the part, even in an unusable form or
// without its pod's UID, which is no removal. It returns false for no part, a
// repeat of an id, an item that the list's filter should have kept out, and one
// that now belongs to another pod.
func (p *part) markListed(list *runningList, podUID string) bool {
	if p == nil || p.listedBy == list.id || !list.covers(p.pod.ref.UID) {
		return false
	}
	if list.podUID == "" && podUID != "" && podUID != p.pod.ref.UID {
		list.regroups = true
		return false
	}
	p.listedBy = list.id
	return true
}

func (l *runningList) covers(podUID string) bool {
	return l.podUID == "" || l.podUID == podUID
}

func (m *Machine) addPart(list *runningList, podUID string, ref pleg.ContainerRef) *part {
	if !list.covers(podUID) {
		return nil
	}
	owner := m.records.pods[podUID]
	if owner == nil {
		_, reinspect := m.schedule.reinspectNew[podUID]
		delete(m.schedule.reinspectNew, podUID)
		owner = &pod{ref: pleg.PodRef{UID: podUID}, reinspect: reinspect}
		m.records.pods[podUID] = owner
		m.records.ordered = append(m.records.ordered, owner)
	}
	added := &part{pod: owner, ref: ref}
	owner.parts = append(owner.parts, added)
	m.records.index(ref.Sandbox)[ref.ID] = added
	return added
}

func (m *Machine) seeState(list *runningList, part *part, state pleg.State) {
	if part.removalChecks > 0 {
		m.checkRemovalAgain(part)
	}
	if state == part.listedState {
		m.recheckIfAtOdds(part)
		return
	}
	part.listedState, part.unconfirmed = state, true
	part.noticedAt = earlier(part.noticedAt, list.start)
	part.pod.differs = true
	part.forgetBackoff()
	m.listFoundChange(part.ref.ID, state)
}

// dropUnlisted removes the parts that the list should have shown and did not.
func (m *Machine) dropUnlisted(list *runningList, pod *pod) {
	pod.parts = slices.DeleteFunc(pod.parts, func(part *part) bool {
		if part.listedBy == list.id {
			return false
		}
		m.remove(list, part)
		return true
	})
}

func (m *Machine) remove(list *runningList, part *part) {
	pod := part.pod
	delete(m.records.index(part.ref.Sandbox), part.ref.ID)
	part.removed = true
	m.withdraw(part)

	// What the statuses showed is published first. A start that was held back for
	// want of a status has waited long enough.
	last := part.state
	if part.unconfirmed && part.listedState == pleg.StateRunning && last != pleg.StateExited || last == fanout.Absent {
		last = part.listedState
	}
	if last != part.reported {
		pod.removals = append(pod.removals, part.moveTo(last))
	}
	pod.removals = append(pod.removals, part.moveTo(fanout.Absent))
	pod.noticedAt = earlier(pod.noticedAt, earlier(part.noticedAt, list.start))
	pod.differs = true
	m.markUnpublished(pod)
	m.listFoundChange(part.ref.ID, fanout.Absent)
}

// settle starts the inspection of a pod that differs or is to be reinspected. It
// returns true if, instead, the cached status is as good as this list.
func (m *Machine) settle(list *runningList, pod *pod) bool {
	previous := pod.listedAt
	pod.listedAt = list.start
	if !pod.differs && !pod.reinspect {
		return pod.publishBy.IsZero() && pod.freshAsOf().Equal(list.start)
	}

	slices.SortFunc(pod.parts, compareParts)
	pod.rename()
	if pod.published == nil {
		// A pod that is listed must never read as empty, or as fresh.
		pod.published = pod.snapshot()
		m.out.Cache.Set(pod.ref.UID, cache.Entry{Status: pod.published})
	}
	for _, part := range pod.parts {
		if part.requiredFrom == 0 && (part.state != fanout.Absent || part.notFound) {
			part.freshAsOf = previous
		}
		part.requiredFrom = m.nextID
	}
	m.inspectPod(pod)
	if pod.reinspect {
		pod.wakeWhenDone = true
		if pod.awaited == 0 {
			m.markUnpublished(pod)
		}
	}
	pod.differs, pod.reinspect = false, false
	return false
}

func (m *Machine) forgetIfEmpty(pod *pod) bool {
	if len(pod.parts) > 0 {
		return false
	}
	m.publish(pod)
	delete(m.records.pods, pod.ref.UID)
	return true
}

func (r *records) census() pleg.Census {
	census := pleg.Census{Pods: len(r.ordered)}
	for _, pod := range r.ordered {
		ready := false
		for _, part := range pod.parts {
			switch {
			case part.ref.Sandbox:
				ready = ready || part.listedState == pleg.StateRunning
			case part.listedState == pleg.StateCreated:
				census.CreatedContainers++
			case part.listedState == pleg.StateRunning:
				census.RunningContainers++
			case part.listedState == pleg.StateExited:
				census.ExitedContainers++
			default:
				census.UnknownContainers++
			}
		}
		if ready {
			census.RunningPods++
		}
	}
	return census
}
