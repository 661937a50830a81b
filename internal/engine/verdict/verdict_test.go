package verdict

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/internal/diagnose/blame"
	"github.com/plegkit/plegkit/internal/engine/inspections"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/pleg"
)

const threshold = 3 * time.Minute

func healthy() (*Verdict, *Snapshot) {
	s := &Snapshot{Now: time.Unix(1000, 0), Started: true, Failures: func(time.Time) []pleg.Problem { return nil }}
	s.Lists.LastGood = s.Now
	s.Traits.LockBlocksLists = true
	s.Host = &blame.Findings{}
	return New(&pleg.Options{HealthThreshold: threshold, InspectTimeout: 2 * time.Second}), s
}

// fail adds a stuck call of that age. The oldest must come first.
func fail(s *Snapshot, id string, call pleg.Call, age time.Duration) {
	problems := append(s.Failures(s.Now), pleg.Problem{
		Reason: pleg.ReasonStatusStuck, Since: s.Now.Add(-age), Call: call, Err: errors.New(id + " hangs"),
		Container: pleg.ContainerRef{ID: id, Sandbox: call == pleg.CallPodSandboxStatus},
	})
	s.Statuses.Failures, s.Failures = len(problems), func(time.Time) []pleg.Problem { return append([]pleg.Problem{}, problems...) }
}

func blockList(s *Snapshot, age time.Duration) {
	s.Calls.NewestAnswered = s.Now
	s.Lists.LastGood, s.Lists.ContainersBlocked = s.Now.Add(-age), true
	s.Lists.Failure = pleg.Problem{Reason: pleg.ReasonListBlocked, Since: s.Lists.LastGood, Err: errors.New("the list hangs")}
}

func silent(call pleg.Call, pods int, age time.Duration) func(*Snapshot) {
	return func(s *Snapshot) {
		fail(s, "c", call, age)
		s.Statuses.Silences[1] = inspections.Silence{Call: call, Pods: pods, Since: s.Now.Add(-age)}
	}
}

func TestStateAndFirstProblem(t *testing.T) {
	for name, test := range map[string]struct {
		arrange func(*Snapshot)
		state   pleg.HealthState
		reason  pleg.Reason
		text    string
	}{
		"nothing is wrong": {func(*Snapshot) {}, pleg.HealthHealthy, "", ""},
		"not started":      {func(s *Snapshot) { s.Started, s.Lists.LastGood = false, time.Time{} }, pleg.HealthStarting, "", "has not been started"},
		"no list yet":      {func(s *Snapshot) { s.Lists.LastGood = time.Time{} }, pleg.HealthStarting, "", "no list has finished"},
		"stopped":          {func(s *Snapshot) { s.Stopped = true }, pleg.HealthStopped, "", "stopped"},
		"a lost stream": {
			func(s *Snapshot) {
				s.Stream = pleg.StreamReport{State: pleg.StreamLost, Since: s.Now, Err: errors.New("broken")}
			},
			pleg.HealthDegraded, pleg.ReasonStreamLost, "broken",
		},
		"two silent pods":          {silent(pleg.CallContainerStatus, 2, threshold), pleg.HealthDegraded, pleg.ReasonStatusStuck, "c hangs"},
		"three, not long enough":   {silent(pleg.CallContainerStatus, 3, threshold-1), pleg.HealthDegraded, pleg.ReasonStatusStuck, "c hangs"},
		"three, for the threshold": {silent(pleg.CallPodSandboxStatus, 3, threshold), pleg.HealthUnhealthy, pleg.ReasonNoStatusAnswers, "no PodSandboxStatus call"},
		"no call can be sent": {
			func(s *Snapshot) { s.Calls.FullSince = s.Now.Add(-threshold) }, pleg.HealthUnhealthy, pleg.ReasonNoStatusAnswers, "MaxCalls",
		},
		"slow lists": {
			func(s *Snapshot) { s.Lists.SlowSince, s.Lists.Took = s.Now, time.Minute }, pleg.HealthDegraded, pleg.ReasonListSlow, "took 1m0s",
		},
		"a list that has just ended, too late": {
			func(s *Snapshot) { s.Lists.LastGood, s.Lists.Took = s.Now.Add(-threshold), threshold },
			pleg.HealthUnhealthy, pleg.ReasonListStale, "took 3m0s, and ended 0s ago",
		},
		"the culprit is what hung with the list": {func(s *Snapshot) {
			blockList(s, time.Minute)
			fail(s, "older", pleg.CallContainerStatus, time.Hour)
			fail(s, "sandbox", pleg.CallPodSandboxStatus, 50*time.Second)
			fail(s, "newer", pleg.CallContainerStatus, 40*time.Second)
		}, pleg.HealthDegraded, pleg.ReasonListBlocked, "likely held by newer"},
		"or else what hung before": {func(s *Snapshot) {
			blockList(s, threshold)
			fail(s, "older", pleg.CallContainerStatus, time.Hour)
		}, pleg.HealthUnhealthy, pleg.ReasonListStale, "threshold is 3m0s: the list hangs; likely held by older"},
	} {
		t.Run(name, func(t *testing.T) {
			v, s := healthy()
			test.arrange(s)

			state, err := v.State(s)

			require.Equal(t, test.state, state)
			assert.Equal(t, state == pleg.HealthHealthy || state == pleg.HealthDegraded, err == nil)
			if problems := v.Problems(s); test.reason != "" {
				assert.Equal(t, test.reason, problems[0].Reason)
				err = problems[0].Err
			} else {
				assert.Empty(t, problems)
			}
			if test.text != "" {
				assert.ErrorContains(t, err, test.text)
			}
		})
	}
}

func announce(v *Verdict, s *Snapshot, after time.Duration) *step.Step {
	s.Now = s.Now.Add(after)
	to := &step.Step{Now: s.Now}
	v.Announce(to, s)
	return to
}

func TestABacklogDoesNotFlap(t *testing.T) {
	v, s := healthy()
	for _, turn := range []struct {
		waited time.Duration
		told   pleg.HealthState
		logs   int
	}{
		{1900 * time.Millisecond, pleg.HealthHealthy, 0},
		{2 * time.Second, pleg.HealthDegraded, 1},
		{1100 * time.Millisecond, "", 0},
		{2 * time.Second, "", 0},
		{900 * time.Millisecond, pleg.HealthHealthy, 0},
	} {
		s.Calls.WaitingSince = s.Now.Add(-turn.waited)
		to := announce(v, s, 0)
		assert.Equal(t, turn.told, to.Health, "after %v", turn.waited)
		assert.Len(t, to.Logs, turn.logs)
	}
}

func TestManyFailuresAreToldLessOften(t *testing.T) {
	for failures, pause := range map[int]time.Duration{15: 0, 1600: 1600 * time.Millisecond} {
		v, s := healthy()
		s.Statuses.Failures, s.Statuses.FailureChanges = failures, 1
		assert.Equal(t, pleg.HealthDegraded, announce(v, s, 0).Health)

		if s.Statuses.FailureChanges++; pause > 0 {
			to := announce(v, s, 0)
			assert.Empty(t, to.Health)
			assert.Equal(t, s.Now.Add(pause), to.Wake)
		}
		assert.Equal(t, pleg.HealthDegraded, announce(v, s, pause).Health)
		assert.Empty(t, announce(v, s, pause).Health)
	}
}
