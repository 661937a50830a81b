// Package simulation runs the engine, its cache and its fan-out against a random node in
// simulated time, on one goroutine, so that a seed always gives the same run.
//
// The node (node.go) changes and misbehaves (faults.go, storm.go) behind a runtime
// (traits.go, runtime.go, extras.go, stream.go) and a kernel (kernel.go). Subscribers and
// readers (users.go), model pod workers (worker.go) and an informer (agent.go) use the engine.
// The oracle (oracle*.go) knows the node's
// true history and nothing of the engine's records, and checks each guarantee.
package simulation

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/cache"
	"github.com/plegkit/plegkit/internal/driver"
	"github.com/plegkit/plegkit/internal/engine"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/fanout"
	"github.com/plegkit/plegkit/internal/options/defaults"
	"github.com/plegkit/plegkit/pleg"
)

const (
	// The node changes and misbehaves for this long, and then is left to settle.
	activeFor   = 30 * time.Second
	traceLength = 40

	period          = time.Second
	maxPeriod       = 10 * time.Second
	inspectTimeout  = 2 * time.Second
	callTimeout     = 7 * time.Second
	healthThreshold = 12 * time.Second
	longestBackoff  = 30 * time.Second
	// One seed in this many is a storm.
	stormEvery = 20
	// engineLag is the most that a step may come late, which batches its inputs.
	engineLag = 2 * time.Millisecond
)

// violationError is a broken guarantee.
type violationError struct {
	Seed      uint64
	Guarantee string
	Problem   string
	// Trace holds what last happened to the node and to the pod at fault.
	Trace []string
}

func (v *violationError) Error() string {
	return fmt.Sprintf("seed %d breaks %q: %s\n%s", v.Seed, v.Guarantee, v.Problem, strings.Join(v.Trace, "\n"))
}

// Tally counts what happened in runs, to show that they reach the hard cases.
type Tally map[string]int

// Run simulates one seed and returns its first violation, or nil.
func Run(seed uint64, tally Tally) error {
	if newSim(seed, tally, false).run() == nil {
		return nil
	}
	// Tracing is slow, so only a run that fails is repeated with it.
	if violation := newSim(seed, Tally{}, true).run(); violation != nil {
		return violation
	}
	return fmt.Errorf("seed %d broke a guarantee once and not again: the engine is not deterministic", seed)
}

type sim struct {
	clock.RealClock // Only Now and Since are used, and they are the simulation's.

	seed  uint64
	rand  *rand.Rand
	tally Tally
	start time.Time
	now   time.Time
	// tick orders what happens at the same time.
	tick   int
	agenda []appointment

	config engine.Config
	// calm runs have faults of single containers only, so that delays have a bound.
	calm bool
	// faultless runs are calm ones without even those, so that calls have a bound too.
	faultless   bool
	storm       *storm
	activeUntil time.Time
	machine     *engine.Machine
	inputs      engine.Inputs
	stepAt      time.Time
	cache       pleg.Cache
	writer      *cache.Writer
	hub         *fanout.Hub

	node    node
	runtime runtime
	stream  stream
	kernel  kernel
	users   users
	// agent is nil in some runs.
	agent  *agent
	oracle oracle

	tracing   bool
	trace     []traceLine
	violation *violationError
}

type appointment struct {
	at  time.Time
	run func()
}

type traceLine struct {
	podUID, text string
}

func newSim(seed uint64, tally Tally, tracing bool) *sim {
	s := &sim{seed: seed, rand: rand.New(rand.NewPCG(seed, 0)), tally: tally, tracing: tracing}
	s.start = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)
	s.now = s.start
	s.stepAt = s.start
	s.activeUntil = s.start.Add(activeFor)
	s.calm = s.chance(0.4)

	window := 16
	if !s.calm {
		window = pick(s, []int{1, 2, 4, 32})
	}
	s.config = engine.Config{Evented: s.chance(0.6), Options: pleg.Options{
		Period: period, MaxPeriod: maxPeriod, InspectTimeout: inspectTimeout, CallTimeout: callTimeout,
		HealthThreshold: healthThreshold, Window: window, MaxCalls: defaults.MaxCalls(window), SubscriberBuffer: pick(s, []int{2, 8, 64}),
		Critical: func(pod *pleg.PodStatus) bool { return strings.HasSuffix(pod.UID, "1") },
	}}
	if seed%stormEvery == 0 {
		s.configureStorm()
	}
	s.faultless = s.calm && s.chance(0.25)
	s.drawRuntime()
	s.configureKernel()
	s.cache, s.writer = cache.New(cache.Options{Clock: s, OnWait: func(podUID string, t time.Time) {
		s.request(engine.Request{PodUID: podUID, ReaderWaits: true, NewerThan: t})
	}})
	s.hub = fanout.NewHub(s.config.SubscriberBuffer)
	s.machine = engine.New(s.config)
	s.runtime.calls = map[step.CallID]*call{}
	s.node = node{byID: map[string]*item{}, byUID: map[string]*pod{}}
	s.oracle = oracle{origins: map[any]origin{}, bestKnown: map[*pleg.PodStatus]*reader{}}
	return s
}

func (s *sim) run() *violationError {
	if s.storm != nil {
		s.runStorm()
		return s.violation
	}
	if s.chance(0.4) {
		s.startAgent()
	}
	s.populate()
	s.planFaults()
	s.startUsers()
	s.runUntil(s.start.Add(activeFor))

	// Workers may still restart what had exited, and a failed status may be at the
	// end of its back-off. Beyond that, one relist must do.
	settling := maxPeriod + 2*inspectTimeout
	if s.runtime.callFailed {
		settling += longestBackoff
	}
	s.runUntil(s.now.Add(settling))
	s.checkConverged()
	s.checkPIDsKnown()
	s.expectQuickAgain()
	s.runUntil(s.now.Add(maxPeriod + inspectTimeout))
	s.checkWorkersAwake()

	s.removeEverything()
	s.runUntil(s.now.Add(maxPeriod + time.Second))
	s.checkConverged()
	s.checkNothingLeft()
	s.checkHandled()
	return s.violation
}

func (s *sim) runUntil(end time.Time) {
	for s.violation == nil {
		next := s.stepAt
		last := len(s.agenda) - 1
		appointed := last >= 0 && (next.IsZero() || !s.agenda[last].at.After(next))
		if appointed {
			next = s.agenda[last].at
		}
		if next.IsZero() || next.After(end) {
			s.now = end
			return
		}
		s.now = next
		s.tick++
		if !appointed {
			s.step()
			continue
		}
		run := s.agenda[last].run
		s.agenda = s.agenda[:last]
		run()
	}
}

func (s *sim) step() {
	inputs := s.inputs
	s.inputs = engine.Inputs{}
	s.stepAt = time.Time{}
	inputs.InformerWantsPIDs = s.agent != nil && s.agent.reader == 0
	s.noteDelivered(&inputs)
	ready := s.machine.Step(s.now, &inputs)
	driver.Publish(ready, watchedCache{s}, s.sendEvents)
	for _, call := range ready.Calls {
		s.do(call)
	}
	s.rank(ready.Ranks)
	if s.agent != nil {
		s.agent.tell(ready)
	}
	wake := ready.Wake
	if !wake.IsZero() && !wake.After(s.now) {
		s.fail(doNoHarm, "", "the engine asks to run again at once")
	}
	if !wake.IsZero() && (s.stepAt.IsZero() || wake.Before(s.stepAt)) {
		s.stepAt = wake
	}
	s.checkHealth()
	if ready.ProblemsChanged {
		s.checkMissedExits()
	}
}

func (s *sim) rank(ranks []step.Rank) {
	for _, rank := range ranks {
		if critical := s.config.Critical(rank.Pod); critical != rank.Critical {
			s.inputs.Ranks = append(s.inputs.Ranks, step.Rank{Pod: rank.Pod, Critical: critical})
			s.poke()
		}
	}
}

// poke books a step for the inputs that have just been added.
func (s *sim) poke() {
	at := s.now
	if s.chance(0.3) {
		at = at.Add(s.upTo(engineLag))
	}
	if s.stepAt.IsZero() || at.Before(s.stepAt) {
		s.stepAt = at
	}
}

func (s *sim) request(request engine.Request) {
	if pod := s.podByUID(request.PodUID); pod != nil && request.Reinspect {
		s.allowCalls(pod, callsPerChange*len(pod.live()))
	} else if pod != nil {
		s.allowCalls(pod, 0)
	}
	s.inputs.Requests = append(s.inputs.Requests, request)
	s.poke()
}

// after keeps the agenda latest first, so that the next appointment is its last.
func (s *sim) after(delay time.Duration, run func()) {
	at := s.now.Add(delay)
	position, _ := slices.BinarySearchFunc(s.agenda, at, func(a appointment, t time.Time) int { return t.Compare(a.at) })
	s.agenda = slices.Insert(s.agenda, position, appointment{at: at, run: run})
}

// often repeats an action at random gaps for as long as the node is active.
func (s *sim) often(longestGap time.Duration, action func()) {
	s.after(s.upTo(longestGap), func() {
		if s.active() {
			action()
			s.often(longestGap, action)
		}
	})
}

func (s *sim) active() bool { return s.now.Before(s.activeUntil) }

func (s *sim) Now() time.Time                  { return s.now }
func (s *sim) Since(t time.Time) time.Duration { return s.now.Sub(t) }

func (s *sim) chance(p float64) bool { return s.rand.Float64() < p }

// upTo is often zero, as coincidences are where orderings go wrong.
func (s *sim) upTo(longest time.Duration) time.Duration {
	if s.chance(0.1) {
		return 0
	}
	return time.Duration(s.rand.Int64N(int64(longest)))
}

func pick[T any](s *sim, choices []T) T { return choices[s.rand.IntN(len(choices))] }

func (s *sim) log(podUID, format string, args ...any) {
	if s.tracing {
		text := fmt.Sprintf("%10.6fs  %-5s %s", s.now.Sub(s.start).Seconds(), cmp.Or(podUID, "node"), fmt.Sprintf(format, args...))
		s.trace = append(s.trace, traceLine{podUID: podUID, text: text})
	}
}

func (s *sim) fail(guarantee, podUID, format string, args ...any) {
	if s.violation != nil {
		return
	}
	kind := fmt.Sprintf("calm %t", s.calm)
	if s.storm != nil {
		kind = fmt.Sprintf("%v on %d pods", s.storm.weather, len(s.node.pods))
	}
	problem := fmt.Sprintf("at %v (%s, evented %t, %s, window %d), %s: %s", s.now.Sub(s.start), s.runtimeName(),
		s.config.Evented, kind, s.config.Window, cmp.Or(podUID, "node"), fmt.Sprintf(format, args...))
	s.violation = &violationError{Seed: s.seed, Guarantee: guarantee, Problem: problem}
	for _, line := range s.trace {
		if podUID == "" || line.podUID == "" || line.podUID == podUID {
			s.violation.Trace = append(s.violation.Trace, line.text)
		}
	}
	s.violation.Trace = s.violation.Trace[max(0, len(s.violation.Trace)-traceLength):]
}
