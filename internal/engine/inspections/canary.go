package inspections

import (
	"slices"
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
		need := limiter.Change // The first takes the reserve.
		for _, c := range i.canaryTargets(kind, 1+k.extra) {
			i.inspect(c, need)
			need = limiter.Retry
		}
		k.lastAt = i.step.Now
		i.step.WakeAt(k.lastAt.Add(pause / 3))
	}
}

// canaryTargets returns idle containers of the kind, each in a pod of its own. Pods that
// have a failure, or are being asked, give one between them, and last.
func (i *Inspections) canaryTargets(kind, count int) []*container {
	k, pods := &i.canaries[kind], i.records.Pods()
	if k.prompt != nil && k.prompt.canBeAsked() && k.prompt.pod.failing[kind] == 0 {
		return []*container{k.prompt}
	}
	// Pods that came together tend to share a mount, so each search starts far from
	// the last: 158/256 is near the golden ratio.
	k.position += 158
	var healthy, others []*container
	for n := range pods {
		p := i.pods[pods[(len(pods)*int(k.position)/256+n)%len(pods)]]
		found := slices.IndexFunc(p.containers, func(c *container) bool { return c.kind() == kind && c.canBeAsked() })
		if found >= 0 && p.failing[kind] == 0 && !p.awaitsAnswers() {
			healthy = append(healthy, p.containers[found])
		} else if found >= 0 && others == nil {
			others = append(others, p.containers[found])
		}
	}
	return append(healthy, others...)[:min(count, len(healthy)+len(others))]
}
