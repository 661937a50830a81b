// Package engine is the logic of both PLEGs, as a state machine that does no
// I/O, starts no goroutine and reads no clock. The same inputs at the same times
// give the same outputs, which is what lets package sim test it. Package driver
// runs it against a runtime.
//
// The way from a list to an event:
//
//	schedule.go  when to list, and whether the node or one pod
//	list.go      the list that is out, and how it ends
//	diff.go      what differs from the previous list
//	dispatch.go  which status calls go out, within window.go's bounds
//	answer.go    what an answer, an error or a timeout means
//	publish.go   the cache write, then the events
//
// Stream events (stream.go, hints.go, period.go), second looks (recheck.go),
// the sweep and the probe only add to what is listed or inspected.
package engine

import (
	"time"

	"k8s.io/klog/v2"

	"github.com/plegkit/plegkit/pleg"
)

// Machine owns the pod records. It is not safe for concurrent use.
type Machine struct {
	config Config
	out    Outputs
	logger klog.Logger

	now    time.Time
	wake   time.Time
	timers timers
	// nextID numbers calls in the order sent. Time cannot tell whether a call
	// followed a demand, as both may fall in one step.
	nextID CallID

	records  records
	schedule schedule
	lists    lists
	backlog  backlog
	window   window
	calls    []*call // status calls in flight, by id
	touched  []*pod  // pods to weigh for publishing in this step
	stream   stream
	period   period
	sweep    sweep
	probe    probe
	troubles troubles
	health   health
	history  history
}

// New returns a machine that will list on its first step.
func New(config Config, out Outputs) *Machine {
	m := &Machine{
		config:   config,
		out:      out,
		nextID:   1,
		records:  newRecords(),
		schedule: schedule{fruitless: map[string]time.Time{}},
		window:   newWindow(config),
		period:   period{current: config.Period, heard: map[string]heardHints{}},
		troubles: troubles{parts: map[*part]struct{}{}},
		health:   health{state: pleg.HealthStarting},
	}
	m.stream.State = pleg.StreamOff
	if config.Evented {
		m.stream.State = pleg.StreamConnecting
	}
	return m
}

// SetLogger says where problems and transitions are logged.
func (m *Machine) SetLogger(logger klog.Logger) { m.logger = logger }

// Step takes in all that has happened up to now, acts on it, and returns when it
// must run again if nothing else happens. A zero time means never.
func (m *Machine) Step(now time.Time, in *Inputs) time.Time {
	m.now, m.wake = now, time.Time{}

	// Requests come before lists, so that no list vouches for a pod whose
	// reinspection was asked for before that list began.
	for _, request := range in.Requests {
		m.takeRequest(request)
	}
	m.takeStreamNews(in.Stream)
	m.takeAnswers(in.Answers)
	for _, id := range in.SandboxesListed {
		m.takeSandboxesListed(id)
	}
	for i := range in.Lists {
		m.takeList(&in.Lists[i])
	}

	m.timers.fire(now)
	m.expireCalls()
	m.expireList()
	m.publishReadyPods()

	m.tendStream()
	m.continueSweep()
	m.dispatch()
	m.probeRuntime()
	m.probeSaturation()
	m.listIfDue()
	m.judgeHealth()

	if next, ok := m.timers.next(); ok {
		m.wakeAt(next)
	}
	return m.wake
}

// due reports whether the deadline has come, and otherwise books a step for it.
func (m *Machine) due(deadline time.Time) bool {
	m.wakeAt(deadline)
	return !m.now.Before(deadline)
}

// wakeAt books a step, unless its time has come.
func (m *Machine) wakeAt(t time.Time) {
	if t.After(m.now) {
		m.wake = earlier(m.wake, t)
	}
}

func (m *Machine) newCallID() CallID {
	m.nextID++
	return m.nextID - 1
}

func notify[T any](observe func(T), value T) {
	if observe != nil {
		observe(value)
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// earlier returns the earlier of two times, of which a zero one does not count.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
