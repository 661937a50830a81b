// Package engine is the logic of both PLEGs, as a state machine that does no I/O,
// starts no goroutine and reads no clock. The same inputs at the same times give the
// same outputs. Package driver runs it against a runtime.
//
// Each piece of state has one owner, in a package below this one, and the Machine
// passes work between them. The transcripts in testdata show the main paths.
package engine

import (
	"time"

	"github.com/plegkit/plegkit/internal/diagnose/blame"
	"github.com/plegkit/plegkit/internal/engine/canary"
	"github.com/plegkit/plegkit/internal/engine/chase"
	"github.com/plegkit/plegkit/internal/engine/dispatch"
	"github.com/plegkit/plegkit/internal/engine/host"
	"github.com/plegkit/plegkit/internal/engine/incidents"
	"github.com/plegkit/plegkit/internal/engine/inspections"
	"github.com/plegkit/plegkit/internal/engine/lists"
	"github.com/plegkit/plegkit/internal/engine/pids"
	"github.com/plegkit/plegkit/internal/engine/processes"
	"github.com/plegkit/plegkit/internal/engine/records"
	"github.com/plegkit/plegkit/internal/engine/resync"
	"github.com/plegkit/plegkit/internal/engine/signals"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/engine/survey"
	"github.com/plegkit/plegkit/internal/engine/sweep"
	"github.com/plegkit/plegkit/internal/engine/verdict"
	"github.com/plegkit/plegkit/internal/engine/version"
	"github.com/plegkit/plegkit/internal/runtimes"
	"github.com/plegkit/plegkit/pleg"
)

const slowestShown = 10

// Machine wires the owners together. It is not safe for concurrent use.
type Machine struct {
	config Config
	step   *step.Step

	records     *records.Records
	lists       *lists.Lists
	dispatcher  *dispatch.Dispatcher
	inspections *inspections.Inspections
	signals     *signals.Signals
	version     *version.Version
	pids        *pids.PIDs
	processes   *processes.Processes
	chase       *chase.Chase
	sweep       *sweep.Sweep
	survey      *survey.Survey
	resync      *resync.Resync
	canaries    []*canary.Canaries
	host        *host.Host
	verdict     *verdict.Verdict
	incidents   *incidents.Incidents

	// stoppedAt is zero until Stop.
	stoppedAt time.Time
}

// New returns a machine that will list on its first step.
func New(config Config) *Machine {
	m := &Machine{config: config, step: &step.Step{}, records: records.New()}
	options := &m.config.Options
	m.lists = lists.New(m.step, options, m.records)
	m.dispatcher = dispatch.New(m.step, options)
	m.pids = pids.New(m.step, m.records, m.dispatcher)
	m.signals = signals.New(m.step, options, config.Evented)
	m.version = version.New(m.step, m.dispatcher, m.signals.SetTraits)
	m.inspections = inspections.New(m.step, options, inspections.Owners{
		Records: m.records, Dispatcher: m.dispatcher, Lists: m.lists, PIDs: m.pids, Traits: m.version.Traits,
	})
	m.processes = processes.New(m.step, options, m.pids, m.inspections)
	m.chase = chase.New(m.step, m.inspections, m.signals.Connected)
	m.sweep = sweep.New(m.step, m.records, m.inspections)
	m.survey = survey.New(m.step, m.dispatcher)
	m.resync = resync.New(m.step, m.records, m.inspections)
	for _, call := range []pleg.Call{pleg.CallContainerStatus, pleg.CallPodSandboxStatus} {
		m.canaries = append(m.canaries, canary.New(m.step, options, m.records, m.inspections, call))
	}
	m.host = host.New(m.step)
	m.verdict = verdict.New(options)
	m.incidents = incidents.New(m.step)
	return m
}

// Step takes in all that has happened up to now, and returns what is to be done.
func (m *Machine) Step(now time.Time, in *Inputs) *step.Ready {
	m.step.Begin(now)
	m.take(in)

	m.dispatcher.Expire()
	m.lists.Expire(len(m.step.TimedOut) > 0)
	listing := m.lists.Status()
	m.inspections.Tend(listing.Failure.Reason)
	for _, write := range m.step.Pods {
		if len(write.Update.Changes) > 0 {
			m.lists.PodChanged(write.Update.Pod.UID)
		}
	}
	m.pids.Follow()
	m.processes.Follow()

	if listing.Failure.Err != nil {
		m.signals.ResetPeriod()
	}
	m.signals.Tend()
	if m.signals.TakeGap() {
		m.lists.Want("")
	}

	if listing.ContainersBlocked && len(m.step.TimedOut) > 0 {
		// Its answer shows that the runtime as a whole works, so that the container can be blamed.
		m.version.Expire()
		m.version.AskIfDue()
	}
	m.chase.Poll()
	traits := m.version.Traits()
	lockHeld := listing.ContainersBlocked && traits.LockBlocksLists
	m.sweep.Tend(lockHeld)
	m.survey.Tend(lockHeld && traits.StatsCallShims && listing.LastGood.IsZero())
	// Lists that end in errors decide the node's health, and calls that wait will show as much as a canary.
	listsFail := listing.Failure.Err != nil && listing.Failure.Reason != pleg.ReasonListBlocked
	calls := m.dispatcher.Status()
	callsWait := calls.Backlog+calls.Queued > 0
	for _, canaries := range m.canaries {
		canaries.Tend(listsFail || callsWait)
	}
	m.resync.Tend(in.ResyncPeriod, listing.Failure.Err != nil || callsWait)

	m.dispatcher.Send()
	m.lists.StartIfDue(m.signals.Period())

	snapshot := m.snapshot(now)
	problemsChanged := m.verdict.Announce(m.step, &snapshot)
	if m.step.Health != "" {
		m.incidents.Follow(m.verdict.Problems(&snapshot))
	}
	m.host.Tend(in.OnThisHost && !m.config.DisableEvidence && m.verdict.AnyProblem(), problemsChanged)
	return &m.step.Ready
}

// Traits returns those of the runtime, as far as they are known.
func (m *Machine) Traits() runtimes.Traits { return m.version.Traits() }

// Stop ends the machine's work. It must not be stepped again.
func (m *Machine) Stop(now time.Time) { m.stoppedAt = now }

func (m *Machine) snapshot(now time.Time) verdict.Snapshot {
	return verdict.Snapshot{
		Now:         now,
		Started:     !m.step.Now.IsZero(),
		Stopped:     !m.stoppedAt.IsZero(),
		Lists:       m.lists.Status(),
		Calls:       m.dispatcher.Status(),
		Statuses:    m.inspections.Status(),
		Stream:      m.signals.Stream(),
		Failures:    m.inspections.Problems,
		MissedExits: m.processes.Problems(),
		Surveyed:    m.survey.Problems(),
		Traits:      m.version.Traits(),
		Host:        m.host.Findings(),
	}
}

// Verdict returns the state, and an error in those that are not healthy. It
// takes the time, so that a machine that is no longer stepped turns unhealthy.
func (m *Machine) Verdict(now time.Time) (pleg.HealthState, error) {
	snapshot := m.snapshot(now)
	return m.verdict.State(&snapshot)
}

// Subjects returns what an examination of the host needs: every container and sandbox, and
// the problems that the runtime's own answers show.
func (m *Machine) Subjects(now time.Time) (containers []blame.Container, problems []pleg.Problem) {
	for _, pod := range m.records.Pods() {
		for _, record := range pod.Containers {
			containers = append(containers, blame.Container{Pod: pod.Ref, Ref: record.Ref})
		}
	}
	snapshot := m.snapshot(now)
	snapshot.Host = &blame.Findings{}
	return containers, m.verdict.Problems(&snapshot)
}

// Report describes the machine at the given time. Its history and subscribers are the caller's.
func (m *Machine) Report(now time.Time) pleg.Report {
	s := m.snapshot(now)
	report := pleg.Report{
		Time:           now,
		RuntimeName:    m.version.Reply().GetRuntimeName(),
		RuntimeVersion: m.version.Reply().GetRuntimeVersion(),
		Census:         s.Lists.Census,
		Stream:         s.Stream,
		Lists:          pleg.ListReport{Period: m.signals.Period(), LastGood: s.Lists.LastGood},
		Inspections:    pleg.InspectReport{Window: s.Calls.Window},
	}
	report.State, report.Err = m.verdict.State(&s)
	report.Incidents = m.incidents.Ended()
	if s.Stopped {
		report.Stream.State = pleg.StreamOff
		report.Stream.Since = m.stoppedAt
		report.Stream.Err = nil
		return report
	}
	report.Problems = m.verdict.Problems(&s)
	for i, problem := range report.Problems {
		if problem.Evidence == nil && problem.Cause == "" && m.host.Awaited() {
			report.Problems[i].Evidence = &pleg.Evidence{}
		}
	}
	report.Processes = m.processes.Report()
	report.Lists.RunningSince = s.Lists.RunningSince
	report.Lists.RunningCall = s.Lists.RunningCall
	report.Inspections.Backlog = s.Calls.Backlog
	report.Inspections.InFlight = s.Calls.Out
	report.Inspections.Abandoned = s.Calls.Abandoned + s.Lists.Abandoned
	report.Inspections.Slowest = m.inspections.Slowest(now, slowestShown)
	return report
}
