package simulation

import (
	"slices"
	"time"

	"github.com/plegkit/plegkit/internal/engine"
	"github.com/plegkit/plegkit/internal/options/defaults"
	"github.com/plegkit/plegkit/internal/times"
)

// A storm is a long run on a large node, with the default timings. One kind of
// weather hits many pods at once, while the bystanders go on changing.

const (
	slowOutlier = 2500 * time.Millisecond
	stormBegins = 15 * time.Second
	// The node is left unchanged for this long at the end. No status may be read after quietAfter.
	quietFor, quietAfter = 45 * time.Second, 15 * time.Second
)

type weather uint8

const (
	hangs weather = iota
	slowFailures
	slowAnswers
	groupQueue
	wholeQueue
	repeatedStalls
	slowLists
	unevenLists
	unevenCalls
	weathers
)

func (w weather) String() string {
	return [...]string{"hangs", "slow failures", "slow answers", "group queue", "whole queue", "repeated stalls", "slow lists", "uneven lists", "uneven calls"}[w]
}

type storm struct {
	weather weather
	// perCall is how long the weather holds a call, and queueEnd when its queue will be empty.
	perCall        time.Duration
	ends, queueEnd time.Time
	// losesCalls keeps a hung call from answering even after its pod has recovered.
	losesCalls bool
	// mixed has some of the pods that hang fail instead, after up to CallTimeout.
	mixed bool
	// proneChanges holds when each of the weather's pods changed.
	proneChanges        []time.Time
	calls, callsAllowed int
	quietFrom           time.Time
}

func (s *sim) configureStorm() {
	s.storm = &storm{weather: weather(s.rand.IntN(int(weathers)))}
	s.calm = false
	s.config.CallTimeout = defaults.CallTimeout
	s.config.HealthThreshold = defaults.HealthThreshold
	s.config.Window = pick(s, []int{16, 32})
	s.config.MaxCalls = defaults.MaxCalls(defaults.Window)
}

func (s *sim) runStorm() {
	st := s.storm
	s.tally["storms of "+st.weather.String()]++
	pods := 10 + s.rand.IntN(40)
	share := pick(s, []float64{0.3, 0.7, 0.9, 1})
	if s.chance(0.1) {
		pods = 100 + s.rand.IntN(200)
		s.tally["storms on 100 pods or more"]++
	}
	for range pods {
		pod := s.newPod(s.chance(share))
		for n := range 2 + s.rand.IntN(2) {
			s.addItem(pod, n == 0, running)
		}
	}
	s.subscribe("prompt")
	s.runUntil(s.start.Add(stormBegins + s.upTo(period)))

	s.beginWeather()
	s.activeUntil = st.ends
	// Bystanders begin once a list has shown the burst, or they would be part of it.
	if st.weather != wholeQueue && st.weather != unevenLists && st.weather != unevenCalls {
		s.after(period+slack, func() { s.often(20*time.Second, s.changeBystander) })
	}
	if st.weather == slowFailures || st.weather == slowAnswers {
		s.after(period+slack, func() { s.often(10*time.Second, func() { s.restartContainer(pick(s, s.node.pods)) }) })
	}
	s.runUntil(st.ends)
	s.checkQueueDrained()

	s.runUntil(s.now.Add(s.recoveryTime()))
	s.checkConverged()
	s.checkBurstIsQuick()
	st.quietFrom = s.now.Add(quietAfter)
	s.activeUntil = s.now.Add(quietFor)
	s.often(2*time.Second, func() { s.request(engine.Request{PodUID: pick(s, s.node.pods).uid, Relist: true}) })
	s.runUntil(s.activeUntil)
}

func (s *sim) beginWeather() {
	st := s.storm
	r := &s.runtime
	st.ends = s.now.Add(10*time.Second + s.upTo(time.Minute))
	between := func(least, most time.Duration) time.Duration { return least + s.upTo(most-least) }
	switch st.weather {
	case hangs:
		s.planPartialRecovery()
	case slowFailures, slowAnswers:
		st.perCall = between(inspectTimeout/2+usualLatency, 3*inspectTimeout)
	case groupQueue, wholeQueue:
		st.perCall = between(100*time.Millisecond, pick(s, []time.Duration{500 * time.Millisecond, 2 * time.Second}))
		if st.weather == wholeQueue && len(s.node.pods) < 50 && s.chance(0.3) {
			st.perCall = between(2*time.Second, 10*time.Second)
		}
		st.callsAllowed = s.callsAllowed()
		st.ends = s.now.Add(st.perCall*time.Duration(st.callsAllowed) + 2*maxPeriod)
	case repeatedStalls:
		st.ends = s.planStalls()
		return
	case slowLists:
		// They stay slow to the end. The first is a stall, for all that anybody can know.
		st.perCall = between(4*time.Second, 12*time.Second)
		r.nodeListTakes = func() time.Duration { return st.perCall }
		return
	case unevenLists:
		st.ends = s.now.Add(5 * time.Minute)
		r.nodeListTakes = func() time.Duration { return between(time.Second, 6200*time.Millisecond) }
		s.after(st.ends.Sub(s.now), func() { r.nodeListTakes = nil })
		s.after(time.Minute, s.expectFewSweeps)
		return
	case unevenCalls:
		s.planUnevenCalls()
		return
	}
	s.log("", "%v until %v, at %v a call", st.weather, st.ends.Sub(s.start), st.perCall)
	for _, pod := range s.node.pods {
		if pod.prone {
			s.restartContainer(pod)
		}
	}
}

// planPartialRecovery has some pods answer again a health threshold before the rest.
func (s *sim) planPartialRecovery() {
	st := s.storm
	recovery := s.now.Add(s.upTo(pick(s, []time.Duration{20 * time.Second, 4 * time.Minute})))
	st.ends = recovery.Add(s.config.HealthThreshold + time.Second)
	st.losesCalls = s.chance(0.5)
	st.mixed = s.chance(0.3)
	share := pick(s, []float64{0, 0.05, 0.5})
	for _, pod := range s.node.pods {
		pod.recovers = st.ends
		if pod.prone && s.chance(share) {
			pod.recovers = recovery
			s.expectRecovery(pod)
		}
	}
	s.expectDeadRuntimeNoticed()
}

// planUnevenCalls adds pods at a pace that half the window can keep up with.
func (s *sim) planUnevenCalls() {
	st := s.storm
	st.perCall = inspectTimeout/4 + s.upTo(inspectTimeout/2)
	st.ends = s.now.Add(20 * time.Second)
	const callsPerPod = 4
	gap := 2 * callsPerPod * st.perCall / time.Duration(s.config.Window)
	for at := time.Duration(0); at < st.ends.Sub(s.now); at += gap {
		s.after(at, func() {
			pod := s.newPod(true)
			s.addItem(pod, true, running)
			s.expectStartAmongSlowCalls(s.addItem(pod, false, running))
		})
	}
}

// planStalls has one container's lock held again and again, and returns when that ends.
func (s *sim) planStalls() time.Time {
	culprit := pick(s, s.node.pods).runningContainer()
	at := time.Duration(0)
	for _, pod := range s.node.pods {
		pod.prone = pod == culprit.pod
	}
	for range 3 {
		length := 20*time.Second + s.upTo(pick(s, []time.Duration{20 * time.Second, 110 * time.Second}))
		s.after(at, func() {
			s.log("", "%s's lock is held for %v", culprit.id, length)
			s.runtime.blockedUntil = s.now.Add(length)
			culprit.fault = &fault{until: s.runtime.blockedUntil}
			s.expectCulpritNamed(culprit)
		})
		at += length + 50*time.Millisecond + s.upTo(500*time.Millisecond)
	}
	return s.now.Add(at)
}

func (s *sim) restartContainer(pod *pod) {
	if container := pod.runningContainer(); container != nil {
		if pod.prone {
			s.storm.proneChanges = append(s.storm.proneChanges, s.now)
		}
		s.advance(container, exited)
		s.addItem(pod, false, running)
	}
}

func (s *sim) changeBystander() {
	switch pod := pick(s, s.node.pods); {
	case s.storm.weather == repeatedStalls:
		// Nothing can be created behind the lock, and a sandbox can die like a container.
		if item := pick(s, pod.items); !pod.prone && item.stage == running && (item.sandbox || pod.runningContainer() != item) {
			s.advance(item, exited)
		}
	case s.storm.weather == hangs && !slices.ContainsFunc(s.node.pods, isBystander):
		// The runtime is dead.
	case pod.prone:
		s.addItem(s.newPod(false), true, running)
	default:
		s.restartContainer(pod)
	}
}

func isBystander(pod *pod) bool { return !pod.prone }

// hold says until when the weather holds a status call, and how it then fails.
func (st *storm) hold(s *sim, item *item) (until time.Time, err error) {
	if !s.now.Before(st.ends) || !item.pod.prone && st.weather != wholeQueue {
		return s.now, nil
	}
	st.calls++
	switch hung := st.weather == hangs && s.now.Before(item.pod.recovers); {
	case hung && st.mixed && item.pod.items[0].pid%2 == 0:
		return s.now.Add(inspectTimeout + s.upTo(s.config.CallTimeout)), errBroken
	case hung && st.losesCalls:
		return s.now.Add(2 * s.config.CallTimeout), nil
	case hung:
		return item.pod.recovers, nil
	case st.weather == groupQueue || st.weather == wholeQueue:
		return st.enqueue(s), nil
	case st.weather == slowFailures:
		return s.now.Add(st.perCall), errBroken
	case st.weather == slowAnswers:
		return s.now.Add(st.perCall), nil
	case st.weather == unevenCalls && s.chance(0.02):
		return s.now.Add(slowOutlier), nil
	case st.weather == unevenCalls:
		return s.now.Add(st.perCall), nil
	default:
		return s.now, nil
	}
}

// enqueue returns when a call will have been served. One that is cancelled keeps its place.
func (st *storm) enqueue(s *sim) time.Time {
	st.queueEnd = times.Later(st.queueEnd, s.now).Add(st.perCall)
	if depth := int(st.queueEnd.Sub(s.now) / st.perCall); depth > 3*s.config.Window {
		s.fail(doNoHarm, "", "%d calls bury the runtime's queue", depth)
	}
	return st.queueEnd
}

// recoveryTime is how long the node may take to converge once the weather is over.
func (s *sim) recoveryTime() time.Duration {
	switch st := s.storm; {
	case st.losesCalls || st.mixed:
		return s.config.HealthThreshold
	case st.weather == slowLists:
		return maxPeriod + 3*st.perCall
	default:
		return longestBackoff + maxPeriod
	}
}
