package verdict

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/plegkit/plegkit/internal/diagnose/blame"
	"github.com/plegkit/plegkit/pleg"
)

// describe words one of nodeReasons.
func (v *Verdict) describe(s *Snapshot, reason pleg.Reason) pleg.Problem {
	age := func(since time.Time) time.Duration { return s.Now.Sub(since).Round(time.Millisecond) }
	threshold := v.options.HealthThreshold

	switch reason {
	case pleg.ReasonListStale:
		problem := listProblem(s)
		problem.Reason = reason
		problem.Since = v.threshold(s.Lists.LastGood)
		// The kubelet's wording, which alerts match on.
		problem.Err = fmt.Errorf("pleg was last seen active %v ago; threshold is %v: %w", age(s.Lists.LastGood), threshold, problem.Err)
		return problem
	case pleg.ReasonNoStatusAnswers:
		silent := silence(s)
		if silent.Pods == 0 {
			return pleg.Problem{Reason: reason, Since: v.threshold(silent.Since), Err: fmt.Errorf(
				"no status call has been sent for %v: all %d of MaxCalls are out, and the Runtime or the StatusHook has ignored the cancellation of %d; threshold is %v",
				age(silent.Since), s.Calls.Out, s.Calls.Abandoned, threshold)}
		}
		failures := s.Failures(s.Now)
		example := failures[slices.IndexFunc(failures, func(p pleg.Problem) bool { return p.Call == silent.Call })]
		return pleg.Problem{Reason: reason, Since: v.threshold(silent.Since), Call: silent.Call, Err: fmt.Errorf(
			"no %s call has succeeded for %v, though %d pods were tried; threshold is %v: %w", silent.Call, age(silent.Since), silent.Pods, threshold, example.Err)}
	case pleg.ReasonListSlow:
		return pleg.Problem{Reason: reason, Since: s.Lists.SlowSince, Err: fmt.Errorf("lists are slow: %w", lastList(s))}
	case pleg.ReasonBacklog:
		return pleg.Problem{Reason: reason, Since: v.backlogSince, Err: fmt.Errorf(
			"%d status calls wait to be sent, the oldest for %v; %d are out, of at most %d", s.Calls.Backlog, age(s.Calls.WaitingSince), s.Calls.Out, v.options.MaxCalls)}
	case pleg.ReasonStreamLost:
		return pleg.Problem{Reason: reason, Since: s.Stream.Since, Call: pleg.CallGetContainerEvents, Err: s.Stream.Err}
	case s.Lists.Failure.Reason:
		return listProblem(s)
	default:
		return s.Host.NodeFaults[0]
	}
}

func lastList(s *Snapshot) error {
	if s.Lists.LastGood.IsZero() {
		return errors.New("no list has finished")
	}
	return fmt.Errorf("the last good list of the node took %v, and ended %v ago",
		s.Lists.Took.Round(time.Millisecond), (s.Now.Sub(s.Lists.LastGood) - s.Lists.Took).Round(time.Millisecond))
}

// listProblem describes why lists do not succeed, with the culprit if there is one.
func listProblem(s *Snapshot) pleg.Problem {
	problem := s.Lists.Failure
	switch {
	case !s.Started:
		problem.Err = errors.New("it has not been started")
	case problem.Err == nil:
		problem.Err = lastList(s)
	case len(s.Host.NodeFaults) > 0 && problem.Reason == pleg.ReasonListBlocked:
		problem.Err = fmt.Errorf("%w; %w", problem.Err, s.Host.NodeFaults[0].Err)
	default:
		if culprit, found := culpritOf(s); found {
			problem.Pod = culprit.Pod
			problem.Container = culprit.Container
			problem.Err = fmt.Errorf("%w; likely held by %w", problem.Err, culprit.Err)
		}
	}
	return problem
}

// culpritOf returns the container whose status hangs beside the blocked container list.
func culpritOf(s *Snapshot) (culprit pleg.Problem, found bool) {
	if !s.Lists.ContainersBlocked {
		return culprit, false
	}
	stall := blame.Stall{Traits: s.Traits, NodeFaults: s.Host.NodeFaults, LastGoodList: s.Lists.LastGood, NewestAnswered: s.Calls.NewestAnswered}
	return blame.Culprit(stall, s.ofContainers())
}
