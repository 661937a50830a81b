// Package survey owns what containerd's shims say while its container list is blocked.
// They know containers that no list has shown, of which one may be the culprit. A survey
// only names problems: it makes no record and no event.
package survey

import (
	"time"

	"github.com/plegkit/plegkit/internal/engine/records"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/pleg"
)

// pause is long, as each survey leaves a handler behind in whatever hangs.
const pause = 30 * time.Second

// Survey is the survey that is out, and what the last one found.
type Survey struct {
	step    *step.Step
	records *records.Records

	running  step.CallID
	nextAt   time.Time
	problems []pleg.Problem
}

// Result is the end of a survey.
type Result struct {
	ID       step.CallID
	Problems []pleg.Problem
}

// New returns a survey that has found nothing.
func New(s *step.Step, known *records.Records) *Survey { return &Survey{step: s, records: known} }

// Take takes a result in. A problem that goes on keeps its age.
func (s *Survey) Take(result Result) {
	if result.ID != s.running {
		return
	}
	since := map[pleg.ContainerRef]time.Time{}
	for _, problem := range s.problems {
		since[problem.Container] = problem.Since
	}
	for n := range result.Problems {
		problem := &result.Problems[n]
		if since[problem.Container].IsZero() {
			s.step.Log(step.Log{Err: problem.Err, Message: "The shims show a problem", Keys: []any{"reason", problem.Reason, "containerID", problem.Container.ID}})
		}
		problem.Since = step.Earlier(problem.Since, since[problem.Container])
	}
	s.running, s.nextAt = 0, s.step.Now.Add(pause)
	s.setProblems(result.Problems)
}

// Tend surveys while the list is blocked, and forgets all once it is not.
func (s *Survey) Tend(blocked bool) {
	switch {
	case !blocked:
		if s.running != 0 {
			s.step.Cancel(s.running)
		}
		s.running, s.nextAt = 0, time.Time{}
		s.setProblems(nil)
	case s.running == 0 && s.step.Due(s.nextAt):
		s.running = s.step.Start(step.Call{Kind: step.Survey, Known: s.records.ContainerIDs()})
	}
}

func (s *Survey) setProblems(problems []pleg.Problem) {
	s.step.ProblemsChanged = s.step.ProblemsChanged || len(problems)+len(s.problems) > 0
	s.problems = problems
}

// Problems returns what the last survey found. The caller must not change it.
func (s *Survey) Problems() []pleg.Problem { return s.problems }
