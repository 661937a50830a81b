// Package engine is the logic of both PLEGs, as a state machine that does no I/O,
// starts no goroutine and reads no clock. The same inputs at the same times give the
// same outputs. Package driver runs it against a runtime.
//
// Each piece of state has one owner, in a package below this one, and the Machine
// passes work between them. The transcripts in testdata show the main paths.
package engine

import (
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/engine/inspections"
	"github.com/plegkit/plegkit/internal/engine/lists"
	"github.com/plegkit/plegkit/internal/engine/processes"
	"github.com/plegkit/plegkit/internal/engine/records"
	"github.com/plegkit/plegkit/internal/engine/signals"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/engine/survey"
	"github.com/plegkit/plegkit/internal/engine/verdict"
	"github.com/plegkit/plegkit/internal/fanout"
	"github.com/plegkit/plegkit/internal/runtimes"
	"github.com/plegkit/plegkit/pleg"
)

const slowestShown = 10

// Machine wires the owners together. It is not safe for concurrent use.
type Machine struct {
	step        *step.Step
	records     *records.Records
	lists       *lists.Lists
	inspections *inspections.Inspections
	signals     *signals.Signals
	processes   *processes.Processes
	survey      *survey.Survey
	verdict     *verdict.Verdict
	version     *runtimeapi.VersionResponse
	traits      runtimes.Traits
	stoppedAt   time.Time
}

// Inputs is all that has happened since the last step.
type Inputs struct {
	Requests []Request
	News     signals.News
	Answers  []inspections.Answer
	// SandboxesListed holds the lists that have gone on to their second call.
	SandboxesListed []step.CallID
	Lists           []lists.Result
	Watches         []processes.Result
	Surveys         []survey.Result
	// Version is set when the runtime has been asked for it again.
	Version *runtimeapi.VersionResponse
}

// Request is what users have asked of one pod.
type Request struct {
	PodUID            string
	Relist, Reinspect bool
	// ReaderWaits is set when a reader needs a list that begins after NewerThan.
	ReaderWaits bool
	NewerThan   time.Time
}

// New returns a machine that will list on its first step.
func New(config Config) *Machine {
	s, options, known := &step.Step{}, &config.Options, records.New()
	return &Machine{
		step: s, records: known, lists: lists.New(s, options, known), inspections: inspections.New(s, options, known),
		signals: signals.New(s, options, config.Evented), processes: processes.New(s, options), survey: survey.New(s, known),
		verdict: verdict.New(options), traits: runtimes.Of(nil),
	}
}

// Step takes in all that has happened up to now, and returns what is to be done.
func (m *Machine) Step(now time.Time, in *Inputs) *step.Ready {
	m.step.Begin(now)
	signalsLost := m.take(in)

	m.inspections.Expire()
	m.lists.Expire(len(m.step.TimedOut) > 0)
	listing := m.lists.Status()
	listsFail := listing.Failure.Err != nil && listing.Failure.Reason != pleg.ReasonListBlocked
	m.inspections.ResolveDoubts(listing.Failure.Reason == pleg.ReasonListFailing)
	m.inspections.Publish()
	m.processes.Follow()

	if listing.Failure.Err != nil {
		m.signals.ResetPeriod()
	}
	if m.signals.Tend() || signalsLost {
		m.lists.Want("")
	}
	m.processes.Chase(m.inspections, m.signals.Stream().State == pleg.StreamConnected)
	lockHeld := listing.ContainersBlocked && m.traits.LockBlocksLists
	m.inspections.Sweep(lockHeld)
	m.survey.Tend(lockHeld && m.traits.StatsCallShims)
	// While lists end in errors, they decide the node's health.
	if !listsFail {
		m.inspections.SendCanaries()
	}
	m.inspections.Dispatch()
	m.lists.StartIfDue(m.signals.Period())
	m.processes.StartWatches(listsFail || m.inspections.Status().Backlog > 0)

	snapshot := m.snapshot(now)
	m.verdict.Announce(m.step, &snapshot)
	return &m.step.Ready
}

// take hands each input to its owner. It returns true if signals may have been lost.
func (m *Machine) take(in *Inputs) (signalsLost bool) {
	if in.Version != nil {
		m.version, m.traits = in.Version, runtimes.Of(in.Version)
		m.signals.SetTraits(m.traits)
	}
	// Requests come before lists, so that no list proves a pod fresh whose
	// reinspection was asked for before that list began.
	for _, request := range in.Requests {
		m.inspections.Request(request.PodUID, request.Reinspect)
		m.lists.Request(request.PodUID, request.Relist || request.Reinspect, request.ReaderWaits, request.NewerThan)
	}
	signalsLost = m.signals.Take(&in.News)
	for _, signal := range in.News.Signals {
		m.takeSignal(signal)
	}
	for i := range in.Answers {
		if podUID, relist := m.inspections.Take(&in.Answers[i]); relist {
			m.lists.Want(podUID)
		}
	}
	for _, id := range in.SandboxesListed {
		m.lists.SandboxesListed(id)
	}
	for i := range in.Lists {
		m.takeList(&in.Lists[i])
	}
	for _, result := range in.Watches {
		m.processes.Take(result)
	}
	for _, result := range in.Surveys {
		m.survey.Take(result)
	}
	return signalsLost
}

func (m *Machine) takeSignal(signal signals.Signal) {
	record := m.records.Find(signal.ContainerID)
	if signal.Notice != nil {
		m.noticeExit(*signal.Notice, record)
	}
	switch gone := signal.Kinds&signals.Deleted != 0; {
	case signal.Source == signals.FromKernel:
		m.processes.Exited(signal.ContainerID, signal.Notice.Exit)
	case record == nil:
		m.lists.Expect(signal.PodUID, signal.ContainerID, gone)
	case gone:
		m.lists.Expect(record.Pod.Ref.UID, signal.ContainerID, gone)
	default:
		m.inspections.Signal(record, signal.Kinds.ShownBy)
	}
}

func (m *Machine) takeList(result *lists.Result) {
	listing := m.lists.Listing(result)
	if listing == nil {
		return
	}
	changes := m.records.Apply(listing)
	m.inspections.Apply(changes)
	for _, record := range changes.Changed {
		if record.State == pleg.StateExited {
			m.noticeExit(pleg.ExitNotice{Source: pleg.ExitSeenByList}, record)
		}
		// The first list finds what was there before the stream.
		if !m.lists.Status().LastGood.IsZero() && m.streamAnnounces(record) {
			m.signals.ListFound(record.Ref.ID, record.State)
		}
	}
	if listing.PodUID == "" {
		m.signals.NodeListed(listing.Start)
	}
	if m.lists.Applied(changes) {
		// The runtime is back, so whatever backs off from it need not wait.
		m.inspections.RetryFailures()
		m.signals.ReopenNow()
	}
}

// streamAnnounces reports whether a working stream would tell of the record's change.
func (m *Machine) streamAnnounces(record *records.Container) bool {
	withSandbox := func() bool {
		return record.Ref.Sandbox || m.records.Find(record.ListedContainer.GetPodSandboxId()) == nil
	}
	return !m.traits.SilentPodRemoval || record.State != fanout.Absent || !withSandbox()
}

// Stop ends the machine's work. It must not be stepped again.
func (m *Machine) Stop(now time.Time) { m.stoppedAt = now }

func (m *Machine) snapshot(now time.Time) verdict.Snapshot {
	return verdict.Snapshot{
		Now: now, Started: !m.step.Now.IsZero(), Stopped: !m.stoppedAt.IsZero(),
		Lists: m.lists.Status(), Calls: m.inspections.Status(), Stream: m.signals.Stream(), Failures: m.inspections.Problems,
		MissedExits: m.processes.Problems(), Surveyed: m.survey.Problems(),
	}
}

// Verdict returns the state, and an error in those that are not healthy. It
// takes the time, so that a machine that is no longer stepped turns unhealthy.
func (m *Machine) Verdict(now time.Time) (pleg.HealthState, error) {
	snapshot := m.snapshot(now)
	return m.verdict.State(&snapshot)
}

// Report describes the machine at the given time. Its history and subscribers are the caller's.
func (m *Machine) Report(now time.Time) pleg.Report {
	s := m.snapshot(now)
	report := pleg.Report{Time: now, Census: s.Lists.Census, Stream: s.Stream}
	report.RuntimeName, report.RuntimeVersion = m.version.GetRuntimeName(), m.version.GetRuntimeVersion()
	report.Lists.Period, report.Lists.LastGood, report.Inspections.Window = m.signals.Period(), s.Lists.LastGood, s.Calls.Window
	if report.State, report.Err = m.verdict.State(&s); s.Stopped {
		report.Stream.State, report.Stream.Since, report.Stream.Err = pleg.StreamOff, m.stoppedAt, nil
		return report
	}
	report.Problems, report.Inspections.Slowest = m.verdict.Problems(&s), m.inspections.Slowest(now, slowestShown)
	report.Lists.RunningSince, report.Lists.RunningCall = s.Lists.RunningSince, s.Lists.RunningCall
	report.Processes = m.processes.Report()
	calls := &report.Inspections
	calls.Backlog, calls.InFlight, calls.Abandoned = s.Calls.Backlog, s.Calls.Out, s.Calls.Abandoned+s.Lists.Abandoned
	return report
}
