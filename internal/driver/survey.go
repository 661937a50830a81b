package driver

import (
	"github.com/plegkit/plegkit/internal/engine"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/engine/survey"
	"github.com/plegkit/plegkit/internal/extras"
	"github.com/plegkit/plegkit/internal/shims"
)

func (c *caller) startSurvey(id step.CallID, known map[string]bool) {
	ctx := c.callContext(id)
	c.spawn(func() {
		result := survey.Result{ID: id}
		if stats, ok := extras.Find[extras.StatsLister](c.finder); ok {
			result.Problems = shims.Survey(ctx, c.runtime, stats, shims.SurveyOptions{
				Timeout: c.config.InspectTimeout, Clock: c.config.Clock, Known: func(id string) bool { return known[id] },
			})
		}
		c.mailbox.post(func(in *engine.Inputs) { in.Surveys = append(in.Surveys, result) })
	})
}
