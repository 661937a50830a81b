package driver

import (
	"context"
	"time"

	"github.com/plegkit/plegkit/internal/diagnose/evidence"
	"github.com/plegkit/plegkit/internal/engine"
	"github.com/plegkit/plegkit/internal/engine/host"
	"github.com/plegkit/plegkit/internal/engine/step"
)

const (
	// hold is how long a process must stay as it is to be blamed.
	hold = 2 * time.Second
	// concludeWithin is the time for the last reads.
	concludeWithin = 2 * time.Second
)

// examine runs on a goroutine of its own. It asks for the problems only at the end, as a
// stall's culprit is often found in the meantime.
func (c *caller) examine(ctx context.Context, call step.Call) {
	examination := c.host.Begin(ctx, hold)
	examination.FollowForHold(ctx)
	containers, problems := c.subjects()
	findings := examination.Conclude(ctx, concludeWithin, evidence.Known{Containers: containers, Problems: problems})
	c.mailbox.post(func(in *engine.Inputs) { in.Examination = &host.Result{ID: call.ID, Findings: findings} })
}
