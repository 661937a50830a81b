// Package canary tells a few pods on a dead mount from a dead runtime. While some statuses
// fail and none answers, it asks a pod that has no failure.
//
// Each canary that hangs costs its pod's readers their status, so they come one at a time.
// From half the health threshold they double, so that every pod has been tried by then.
package canary

import (
	"slices"
	"time"

	"github.com/plegkit/plegkit/internal/calls/limiter"
	"github.com/plegkit/plegkit/internal/engine/inspections"
	"github.com/plegkit/plegkit/internal/engine/records"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

const (
	// The first canary follows this much silence, or this share of the threshold if that is less.
	longestWait    = 30 * time.Second
	thresholdShare = 6
	// Further ones come this many times as often.
	speedUp = 3

	// Pods that came together tend to share a mount, so each search starts far from the last:
	// by stride 256ths of the node, which is near the golden ratio.
	stride    = 158
	positions = 256
)

// Canaries is those of one kind of status call.
type Canaries struct {
	step        *step.Step
	options     *pleg.Options
	records     *records.Records
	inspections *inspections.Inspections
	call        pleg.Call

	// lastAt is when the last round was sent, and lastSize how many pods it was for.
	lastAt   time.Time
	lastSize int
	// promptID is the container that last answered in time, and so the likeliest to do so again.
	promptID string
	// position is where in the node's pods the last search began.
	position int
}

// New returns the canaries for ContainerStatus or for PodSandboxStatus, which can fail apart.
func New(s *step.Step, options *pleg.Options, known *records.Records, statuses *inspections.Inspections, call pleg.Call) *Canaries {
	return &Canaries{step: s, options: options, records: known, inspections: statuses, call: call}
}

// Tend takes in the step's answers, and sends a round if one is due and not needless.
func (c *Canaries) Tend(needless bool) {
	for i := range c.step.Inspected {
		if timing := &c.step.Inspected[i]; timing.Call == c.call && timing.Err == nil && timing.Duration < c.options.InspectTimeout {
			c.promptID = timing.Container.ID
		}
	}
	silence := c.inspections.Silence(c.call)
	if needless || silence.Pods == 0 {
		return
	}
	if c.step.Reached(c.nextRound(silence)) {
		c.sendRound(silence)
	}
	c.step.WakeAt(c.nextRound(silence))
}

func (c *Canaries) nextRound(silence inspections.Silence) time.Time {
	wait := min(longestWait, c.options.HealthThreshold/thresholdShare)
	if c.lastAt.After(silence.Since) {
		return c.lastAt.Add(wait / speedUp)
	}
	return silence.Since.Add(wait)
}

func (c *Canaries) sendRound(silence inspections.Silence) {
	size := 1
	if c.step.Now.Sub(silence.Since) > c.options.HealthThreshold/2 {
		size = max(1, min(2*c.lastSize, len(c.records.Pods())))
	}
	c.lastAt = c.step.Now
	c.lastSize = size

	// Only the first may pass a backlog.
	priority := limiter.Change
	for _, record := range c.choose(size) {
		c.inspections.Ask(record, priority)
		priority = limiter.Retry
	}
}

// choose returns up to count containers, each in a pod of its own. Pods that have a failure,
// or are being asked, give one between them, and last.
func (c *Canaries) choose(count int) []*records.Container {
	if prompt := c.records.Find(c.promptID); prompt != nil && c.canBeAsked(prompt) && !slices.ContainsFunc(prompt.Pod.Containers, c.fails) {
		return []*records.Container{prompt}
	}
	pods := c.records.Pods()
	c.position = (c.position + stride) % positions
	first := len(pods) * c.position / positions

	var chosen []*records.Container
	var lastResort *records.Container
	for _, pod := range slices.Concat(pods[first:], pods[:first]) {
		found := slices.IndexFunc(pod.Containers, c.canBeAsked)
		switch {
		case found < 0:
		case !slices.ContainsFunc(pod.Containers, c.failsOrIsAwaited):
			chosen = append(chosen, pod.Containers[found])
		case lastResort == nil:
			lastResort = pod.Containers[found]
		}
	}
	if lastResort != nil {
		chosen = append(chosen, lastResort)
	}
	return chosen[:min(count, len(chosen))]
}

func (c *Canaries) canBeAsked(record *records.Container) bool {
	return reply.StatusCall(record.Ref) == c.call && c.inspections.Progress(record).CanBeAsked
}

func (c *Canaries) fails(record *records.Container) bool {
	return reply.StatusCall(record.Ref) == c.call && c.inspections.Progress(record).Failing
}

func (c *Canaries) failsOrIsAwaited(record *records.Container) bool {
	return c.fails(record) || c.inspections.Progress(record).Awaited
}
