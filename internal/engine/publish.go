package engine

import (
	"time"

	"github.com/plegkit/plegkit/cache"
	"github.com/plegkit/plegkit/internal/fanout"
	"github.com/plegkit/plegkit/internal/reply"
	"github.com/plegkit/plegkit/pleg"
)

// markUnpublished notes that more is known of the pod than the cache holds. It is
// published when its parts have answered, or after InspectTimeout at the latest.
func (m *Machine) markUnpublished(pod *pod) {
	if pod.publishBy.IsZero() {
		pod.publishBy = m.now.Add(m.config.InspectTimeout)
	}
	if !pod.touched {
		pod.touched = true
		m.touched = append(m.touched, pod)
	}
}

// publishReadyPods leaves in m.touched the pods that still wait. There are few:
// each has a call that is out, or is next in line for one.
func (m *Machine) publishReadyPods() {
	waiting := m.touched[:0]
	for _, pod := range m.touched {
		if !pod.publishBy.IsZero() && (pod.awaited == 0 || m.due(pod.publishBy)) {
			m.publish(pod)
		}
		if pod.touched = !pod.publishBy.IsZero(); pod.touched {
			waiting = append(waiting, pod)
		}
	}
	clear(m.touched[len(waiting):])
	m.touched = waiting
}

// publish writes the cache and then sends the events, in that order.
func (m *Machine) publish(pod *pod) {
	update := fanout.Update{Time: m.now, Pod: pod.snapshot(), Gone: len(pod.parts) == 0, Changes: pod.removals, Wake: pod.wake}
	if pod.awaited == 0 && pod.wakeWhenDone {
		update.Wake, pod.wakeWhenDone = true, false
	}
	var worst *part
	for _, part := range pod.parts {
		if part.state != part.reported {
			update.Changes = append(update.Changes, part.moveTo(part.state))
		}
		if part.trouble != nil && (worst == nil || compareTroubles(part, worst) < 0) {
			worst = part
		}
	}

	if update.Gone {
		m.out.Cache.Delete(pod.ref.UID)
	} else {
		entry := cache.Entry{Status: update.Pod, FreshAsOf: pod.freshAsOf()}
		if worst != nil {
			entry.Err = worst.inspectError(m.now)
		}
		m.out.Cache.Set(pod.ref.UID, entry)
	}
	events := update.Events()
	m.out.Hub.Publish(update, events)

	m.recordEvents(events, m.now.Sub(earlier(pod.noticedAt, m.now)))
	pod.published, pod.removals, pod.wake = update.Pod, nil, false
	pod.publishBy, pod.noticedAt = time.Time{}, time.Time{}
}

// moveTo records the state as reported and returns the change.
func (p *part) moveTo(state pleg.State) fanout.Change {
	change := fanout.Change{Container: p.ref, From: p.reported, To: state, Status: p.containerStatus}
	p.reported = state
	return change
}

func (m *Machine) recordEvents(events []pleg.Event, delay time.Duration) {
	for _, event := range events {
		m.history.events.add(event)
		if logger := m.logger.V(4); logger.Enabled() {
			logger.Info("Pod lifecycle event", "type", event.Type,
				"pod", podLogRef(event.Pod.PodRef), "podUID", event.Pod.UID, "containerID", event.Container.ID)
		}
		if observe := m.out.Observer.EventPublished; observe != nil {
			observe(event, delay)
		}
	}
}

// snapshot builds the pod's status from each part's last good one.
func (p *pod) snapshot() *pleg.PodStatus {
	status := &pleg.PodStatus{PodRef: p.ref, IPs: p.lastIPs, ListedAt: p.listedAt}
	first := p.firstSandbox()
	active := first != nil && !first.notFound && first.bestState() == pleg.StateRunning

	for _, part := range p.parts {
		switch {
		case part.notFound:
		case part.ref.Sandbox:
			status.Sandboxes = append(status.Sandboxes, pleg.Sandbox{
				ID: part.ref.ID, State: part.bestState(), Listed: part.listedSandbox, Status: part.sandboxStatus,
			})
			if part.bestState() == pleg.StateRunning {
				status.IPs = nil
			}
		default:
			sandboxID := part.listedContainer.GetPodSandboxId()
			status.Containers = append(status.Containers, pleg.Container{
				ID: part.ref.ID, Name: part.ref.Name, SandboxID: sandboxID,
				State: part.bestState(), Active: active && sandboxID == first.ref.ID,
				Listed: part.listedContainer, Status: part.containerStatus, HookResult: part.hookResult,
			})
		}
	}
	if active {
		status.IPs = reply.SandboxIPs(first.sandboxStatus)
	}
	return status
}
