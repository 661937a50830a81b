package inspections

import (
	"time"

	"github.com/plegkit/plegkit/internal/engine/step"
)

const (
	maxCanaryPause = 30 * time.Second
	// canariesPerThreshold leaves time for several under a short threshold.
	canariesPerThreshold = 6
	// After one that got no answer, the next comes this many times sooner.
	canarySpeedUp = 3
)

// canary is the calls that tell a few pods on a dead mount from a dead runtime.
type canary struct {
	lastAt time.Time
	last   *container
	// prompt last answered in time, so it is the likeliest to do so again.
	prompt *container
	// position is where in the node's pods the last search began, out of 256.
	position uint8
}

// SendCanaries keeps ContainerStatus in use while anything fails, and tests a
// saturation that holds calls back.
func (i *Inspections) SendCanaries(listsFail bool) {
	k := &i.canaries[0]
	if len(i.failures.containers) > 0 && !listsFail {
		pause := min(maxCanaryPause, i.options.HealthThreshold/canariesPerThreshold)
		quietSince := step.Later(i.failures.since, i.failures.kinds[0].lastAnswer)
		if k.last != nil && k.last.failure != nil && k.lastAt.After(quietSince) && i.step.Now.Sub(quietSince) < i.options.HealthThreshold {
			pause /= canarySpeedUp
		}
		if i.step.Due(step.Later(quietSince, k.lastAt).Add(pause)) {
			i.sendCanary(i.canaryTarget(0))
			i.step.WakeAt(i.step.Now.Add(pause))
		}
	}
	if kind, newest := i.limiter.WantsCanary(k.lastAt); newest != nil {
		target := i.canaryTarget(kind)
		if target == nil {
			target = newest.Value
		}
		i.sendCanary(target)
	}
}

func (i *Inspections) sendCanary(c *container) {
	i.canaries[0].lastAt, i.canaries[0].last = i.step.Now, c
	if c != nil && len(i.calls) < i.options.MaxCalls {
		i.inspect(c, false)
		c.ticket.Canary = true
		i.limiter.Send(c.ticket)
		i.becomeAsked(c)
	}
}

// canaryTarget returns an idle container of the kind, or nil. It prefers a pod with no failure.
func (i *Inspections) canaryTarget(kind int) *container {
	if c := i.canaries[kind].prompt; c != nil && c.canBeAsked() && c.pod.failing[0] == 0 {
		return c
	}
	// Pods that came together tend to share a mount, so each search starts far from
	// the last: 158/256 is near the golden ratio.
	i.canaries[0].position += 158
	pods := i.records.Pods()
	start := len(pods) * int(i.canaries[0].position) / 256
	var fallback *container
	for n := range pods {
		for _, c := range i.pods[pods[(start+n)%len(pods)]].containers {
			switch {
			case c.kind() != kind || !c.canBeAsked():
			case c.pod.failing[0] == 0:
				return c
			case fallback == nil:
				fallback = c
			}
		}
	}
	return fallback
}
