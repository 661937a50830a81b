package health

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/pleg"
)

// ReasonStarved is given only by [Diagnose], in place of the calls that seemed
// late, when its own process was kept from running. It says nothing of the runtime.
const ReasonStarved = view.ReasonStarved

// pulsesPerTick is how often the diagnosis checks that it is running. Once a tick would
// fall in step with the 100ms period of a CPU limit, and miss it.
const pulsesPerTick = 3

// noteDelay counts the time from a timer's firing to its being noticed. A CPU limit
// stops the whole process for long spells, so the short waits of a busy machine are left out.
func (d *diagnoser) noteDelay(fired time.Time) {
	if delay := d.options.Clock.Since(fired); delay > d.tickLength()/4 {
		d.delayed += delay
	}
}

// excuseIfStarved takes back each problem that rests on a time, if the diagnosis
// could not run for a third of its own.
func (d *diagnoser) excuseIfStarved(found Diagnosis) []pleg.Problem {
	if d.delayed < d.options.Timeout/3 || !slices.ContainsFunc(found.Problems, restsOnTime) {
		return found.Problems
	}
	err := fmt.Errorf("the check had no CPU for %s of %s, and blames nobody", view.Duration(min(d.delayed, found.Duration)), view.Duration(found.Duration))
	return append(slices.DeleteFunc(found.Problems, restsOnTime), pleg.Problem{Reason: ReasonStarved, Since: found.Start, Err: err})
}

func restsOnTime(problem pleg.Problem) bool {
	slowness := []pleg.Reason{pleg.ReasonBacklog, pleg.ReasonOverloaded, pleg.ReasonNoStatusAnswers}
	return errors.Is(problem.Err, pleg.ErrStuck) || slices.Contains(slowness, problem.Reason) || problem.Cause == pleg.ReasonOverloaded
}
