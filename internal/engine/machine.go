// Package engine is the logic of both PLEGs, as a state machine that does no I/O,
// starts no goroutine and reads no clock. The same inputs at the same times give the
// same outputs. Package driver runs it against a runtime.
//
// Each piece of state has one owner, in a package below this one, and the Machine
// passes work between them. The transcripts in testdata show the main paths.
package engine

import (
	"time"

	"github.com/plegkit/plegkit/internal/engine/inspections"
	"github.com/plegkit/plegkit/internal/engine/lists"
	"github.com/plegkit/plegkit/internal/engine/records"
	"github.com/plegkit/plegkit/internal/engine/signals"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/engine/verdict"
	"github.com/plegkit/plegkit/pleg"
)

// Machine wires the owners together. It is not safe for concurrent use.
type Machine struct {
	step        *step.Step
	records     *records.Records
	lists       *lists.Lists
	inspections *inspections.Inspections
	signals     *signals.Signals
	verdict     *verdict.Verdict
	history     history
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
		signals: signals.New(s, options, config.Evented), verdict: verdict.New(options),
	}
}

// Step takes in all that has happened up to now, and returns what is to be done.
func (m *Machine) Step(now time.Time, in *Inputs) *step.Ready {
	m.step.Begin(now)

	// Requests come before lists, so that no list proves a pod fresh whose
	// reinspection was asked for before that list began.
	for _, request := range in.Requests {
		m.inspections.Request(request.PodUID, request.Reinspect)
		if request.Relist || request.Reinspect || !m.lists.CoveredSince(request.PodUID, request.NewerThan) {
			m.lists.Request(request.PodUID, request.ReaderWaits)
		}
	}
	signalsLost := m.signals.Take(&in.News)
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

	m.inspections.Expire()
	m.lists.Expire()
	if len(m.step.TimedOut) > 0 {
		m.lists.StatusTimedOut()
	}
	m.inspections.Publish()

	listing := m.lists.Status()
	if listing.Failure.Err != nil {
		m.signals.ResetPeriod()
	}
	if m.signals.Tend() || signalsLost {
		m.lists.Want("")
	}
	m.inspections.Sweep(listing.ContainersBlocked)
	// While lists end in errors, they decide the node's health.
	if listing.Failure.Err == nil || listing.Failure.Reason == pleg.ReasonListBlocked {
		m.inspections.SendCanaries()
	}
	m.inspections.Dispatch()
	m.lists.StartIfDue(m.signals.Period())

	snapshot := m.snapshot(now)
	m.verdict.Announce(m.step, &snapshot)
	m.history.add(&m.step.Ready)
	return &m.step.Ready
}

func (m *Machine) takeSignal(signal signals.Signal) {
	record, deleted := m.records.Find(signal.ContainerID), signal.Kinds&signals.Deleted != 0
	switch {
	case record == nil && deleted && m.lists.Status().RunningSince.IsZero():
		// It came and went unseen, or a list has removed it already.
	case record == nil:
		m.lists.ExpectContainer(signal.PodUID, signal.ContainerID)
	case deleted:
		m.inspections.ExpectRemoval(record)
		m.lists.ExpectRemoval(record)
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
	// The first list finds what was there before the stream.
	if !m.lists.Status().LastGood.IsZero() {
		for _, record := range changes.Changed {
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

// Stop ends the machine's work. It must not be stepped again.
func (m *Machine) Stop(now time.Time) { m.stoppedAt = now }
