package inspections

import (
	"time"

	"github.com/plegkit/plegkit/internal/engine/limiter"
	"github.com/plegkit/plegkit/internal/engine/step"
)

const maxCanaryPause = 30 * time.Second

// canary is the calls that tell a few pods on a dead mount from a dead runtime.
type canary struct {
	lastAt time.Time
	// extra is how many more pods than one the last round asked.
	extra int
	// prompt last answered in time, so it is the likeliest to do so again.
	prompt *container
	// position is where in the node's pods the last search began, out of 256.
	position uint8
}

// SendCanaries asks a pod that has no failure, while others have and nothing answers.
// Each canary that hangs costs its pod's readers their status, so they come one at a
// time. From half the threshold they double, so that every pod has been tried by then.
func (i *Inspections) SendCanaries() {
	for kind, silence := range i.silences {
		k, pause := &i.canaries[kind], min(maxCanaryPause, i.options.HealthThreshold/6)
		if k.lastAt.After(silence.Since) {
			pause /= 3
		}
		if silence.Pods == 0 || !i.step.Due(step.Later(silence.Since, k.lastAt).Add(pause)) {
			continue
		}
		if k.extra = min(2*k.extra+1, len(i.pods)); i.step.Now.Sub(silence.Since) <= i.options.HealthThreshold/2 {
			k.extra = 0
		}
		for n, need := 0, limiter.Change; n <= k.extra; n, need = n+1, limiter.Retry {
			c := i.canaryTarget(kind)
			if c == nil {
				break
			}
			i.inspect(c, need)
		}
		k.lastAt = i.step.Now
		i.step.WakeAt(k.lastAt.Add(pause / 3))
	}
}

// canaryTarget returns an idle container of the kind, or nil. It prefers a pod
// that has no failure and is not being asked.
func (i *Inspections) canaryTarget(kind int) *container {
	k, pods := &i.canaries[kind], i.records.Pods()
	if k.prompt != nil && k.prompt.canBeAsked() && k.prompt.pod.failing[kind] == 0 {
		return k.prompt
	}
	// Pods that came together tend to share a mount, so each search starts far from
	// the last: 158/256 is near the golden ratio.
	k.position += 158
	var fallback *container
	for n := range pods {
		p := i.pods[pods[(len(pods)*int(k.position)/256+n)%len(pods)]]
		for _, c := range p.containers {
			if c.kind() == kind && c.canBeAsked() {
				if fallback = c; p.failing[kind] == 0 && !p.awaitsAnswers() {
					return c
				}
				break
			}
		}
	}
	return fallback
}
