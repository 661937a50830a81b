package driver

import (
	"time"

	"github.com/plegkit/plegkit/internal/diagnose/shims"
	"github.com/plegkit/plegkit/internal/engine"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/engine/survey"
	"github.com/plegkit/plegkit/internal/runtimes/extras"
)

// surveySpacing leaves containerd the time to notice exits: a sandbox's statistics
// cost it and the shim about 8 ms of CPU.
const surveySpacing = 25 * time.Millisecond

func (c *caller) startSurvey(id step.CallID, known map[string]bool) {
	ctx := c.callContext(id)
	options := shims.SurveyOptions{Timeout: c.config.InspectTimeout, Clock: c.config.Clock, Known: func(id string) bool { return known[id] }}
	// After a start during the stall there is no exit to delay, and no other way to the culprit.
	if len(known) > 0 {
		options.Spacing = surveySpacing
	}
	c.spawn(func() {
		result := survey.Result{ID: id}
		if stats, ok := extras.Find[extras.StatsLister](c.finder); ok {
			result.Problems = shims.Survey(ctx, c.runtime, stats, options)
		}
		c.mailbox.post(func(in *engine.Inputs) { in.Surveys = append(in.Surveys, result) })
	})
}
