package simulation

import "time"

// calmFaultyItems is few enough that their calls cannot fill the narrowest window.
const calmFaultyItems = 3

// fault is what is wrong with one item's status.
type fault struct {
	until time.Time
	fails bool
	// deaf calls ignore cancellation.
	deaf bool
}

func (s *sim) planFaults() {
	s.often(pick(s, []time.Duration{3 * time.Second, 12 * time.Second}), s.faultItem)
	if !s.calm {
		s.often(pick(s, []time.Duration{6 * time.Second, 25 * time.Second}), s.faultRuntime)
	}
	if s.config.Evented {
		s.planStreamFaults()
	}
}

// faultEnd picks when a fault ends. All have by the time the node settles.
func (s *sim) faultEnd() time.Time {
	length := s.upTo(pick(s, []time.Duration{time.Second, 4 * time.Second, 20 * time.Second}))
	return s.now.Add(min(length, activeFor-s.now.Sub(s.start)))
}

func (s *sim) faultItem() {
	var prone []*item
	faulty := 0
	for _, item := range s.node.items {
		if item.fault != nil && item.fault.until.After(s.now) {
			faulty++
		} else if item.prone && item.stage != gone {
			prone = append(prone, item)
		}
	}
	if len(prone) == 0 || s.calm && faulty >= calmFaultyItems {
		return
	}
	item := pick(s, prone)
	item.fault = &fault{until: s.faultEnd(), fails: s.chance(0.25), deaf: s.chance(0.3)}
	s.log(item.pod.uid, "%s has a fault for %v (fails %t, deaf %t)", item.id, item.fault.until.Sub(s.now), item.fault.fails, item.fault.deaf)
}

func (s *sim) faultRuntime() {
	r, until := &s.runtime, s.faultEnd()
	switch s.rand.IntN(5) {
	case 0:
		s.log("", "the runtime is down for %v", until.Sub(s.now))
		s.tally["restarts"]++
		r.downUntil = until
		s.breakStream(errUnavailable)
	case 1:
		s.log("", "container lists are blocked for %v", until.Sub(s.now))
		r.blockedUntil = until
		if item := pick(s, s.node.items); !item.sandbox {
			item.fault = &fault{until: until}
		}
	case 2:
		s.log("", "every container status hangs for %v", until.Sub(s.now))
		r.statusesHangUntil = until
	default:
		s.log("", "every call is slow for %v", until.Sub(s.now))
		r.slowUntil, r.slowest = until, pick(s, []time.Duration{300 * time.Millisecond, 4 * time.Second})
	}
}
