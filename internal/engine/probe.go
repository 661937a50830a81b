package engine

import (
	"time"

	"github.com/plegkit/plegkit/pleg"
)

const (
	maxProbeInterval = 30 * time.Second
	// probesPerThreshold leaves time for several probes under a short threshold.
	probesPerThreshold = 6
	// After a probe that got no answer, the next comes this many times sooner, so
	// that a run of bad luck does not take a live node down.
	reprobeFactor = 3
)

// probe inspects a sound part to tell trouble with a few from trouble with the
// runtime: a few pods on a dead mount from a dead runtime, and a run of hangs from
// a queue. Probes pass the window, as they matter most when it is shut.
type probe struct {
	lastAt time.Time
	last   *part
	// The parts that last answered in time are the likeliest to do so again.
	soundContainer, soundSandbox *part
	// position is where in the node's pods the last search began, out of 256.
	position uint8
}

func (p *probe) sawSound(part *part) {
	if part.ref.Sandbox {
		p.soundSandbox = part
	} else {
		p.soundContainer = part
	}
}

// probeRuntime keeps ContainerStatus in use while anything is in trouble.
func (m *Machine) probeRuntime() {
	// While lists fail, they decide the node's health.
	if len(m.troubles.parts) == 0 || m.lists.trouble != nil && m.lists.trouble.reason != pleg.ReasonListBlocked {
		return
	}
	interval := min(maxProbeInterval, m.config.HealthThreshold/probesPerThreshold)
	quietSince := later(m.troubles.since, m.troubles.lastContainerAnswer)
	last := m.probe.last
	if last != nil && last.trouble != nil && m.probe.lastAt.After(quietSince) && m.now.Sub(quietSince) < m.config.HealthThreshold {
		interval /= reprobeFactor
	}
	if m.due(later(quietSince, m.probe.lastAt).Add(interval)) {
		m.sendProbe(m.probeTarget(false))
		m.wakeAt(m.now.Add(interval))
	}
}

// probeSaturation tests a saturation that holds calls back, once the runtime has
// fallen silent. A quick answer ends it.
func (m *Machine) probeSaturation() {
	w := &m.window
	if m.backlog.len() == 0 || !w.saturated(m.now) || w.probesLeft == 0 {
		return
	}
	if !m.due(later(w.lastActivity, m.probe.lastAt).Add(m.config.InspectTimeout)) {
		return
	}
	w.probesLeft--
	target := m.probeTarget(!m.now.Before(w.containers.saturatedUntil))
	if target == nil {
		target = m.backlog.newest()
	}
	m.sendProbe(target)
}

func (m *Machine) sendProbe(target *part) {
	m.probe.lastAt, m.probe.last = m.now, target
	if target == nil || len(m.calls) >= m.config.MaxCalls {
		return
	}
	m.inspect(target, false)
	m.backlog.remove(target)
	m.send(target)
	target.call.probe = true
}

// probeTarget returns an idle part of the given kind, or nil. It prefers a pod
// with nothing in trouble.
func (m *Machine) probeTarget(sandbox bool) *part {
	sound := m.probe.soundContainer
	if sandbox {
		sound = m.probe.soundSandbox
	}
	if sound != nil && !sound.removed && sound.wantedFrom == 0 && sound.pod.troubledContainers == 0 {
		return sound
	}
	pods := m.records.ordered
	// Pods that came together tend to share a mount, so each search starts far from
	// the last: 158/256 is near the golden ratio.
	m.probe.position += 158
	start := len(pods) * int(m.probe.position) / 256

	var fallback *part
	for i := range pods {
		pod := pods[(start+i)%len(pods)]
		for _, part := range pod.parts {
			switch {
			case part.ref.Sandbox != sandbox || part.wantedFrom != 0:
			case pod.troubledContainers == 0:
				return part
			case fallback == nil:
				fallback = part
			}
		}
	}
	return fallback
}
