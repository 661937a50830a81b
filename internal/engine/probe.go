package engine

import "time"

const (
	maxProbeInterval = 30 * time.Second
	// probesPerThreshold leaves time for several probes under a short threshold.
	probesPerThreshold = 6
)

// probe inspects a sound container now and then while anything is in trouble.
// On a quiet node that is all that tells a few pods on a dead mount from a dead
// runtime.
type probe struct {
	lastAt time.Time
	// position is where in the node's pods the last target was, as a fraction of 256.
	position uint8
}

func (m *Machine) probeIfDue() {
	// While lists fail, they decide the node's health.
	if len(m.troubles.parts) == 0 || m.lists.trouble != nil && !m.lists.trouble.slowOnly() {
		return
	}
	interval := min(maxProbeInterval, m.config.HealthThreshold/probesPerThreshold)
	quietSince := later(later(m.troubles.since, m.troubles.lastContainerAnswer), m.probe.lastAt)
	if !m.due(quietSince.Add(interval)) {
		return
	}
	m.probe.lastAt = m.now
	m.wakeAt(m.now.Add(interval))
	if target := m.probeTarget(); target != nil {
		m.inspect(target, true)
	}
}

// probeTarget prefers a pod with nothing in trouble, and settles for a sound
// container of one that has.
func (m *Machine) probeTarget() *part {
	pods := m.records.ordered
	// Pods that came together tend to share a mount, so each probe starts far from
	// the last: 158/256 is near the golden ratio.
	m.probe.position += 158
	start := len(pods) * int(m.probe.position) / 256

	var fallback *part
	for i := range pods {
		pod := pods[(start+i)%len(pods)]
		for _, part := range pod.parts {
			switch {
			case part.ref.Sandbox || part.wantedFrom != 0:
			case pod.troubledContainers == 0:
				return part
			case fallback == nil:
				fallback = part
			}
		}
	}
	return fallback
}
