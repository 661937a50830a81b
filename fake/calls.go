package fake

import (
	"slices"

	"github.com/plegkit/plegkit/pleg"
)

// Match selects CRI calls. The zero value selects all but GetContainerEvents,
// and each field that is set narrows that.
type Match struct {
	// Calls are the calls' names. Package pleg has constants for those that a
	// generator makes, and the others are named as in CRI: "StartContainer". A
	// streamed list goes by the name of the unary one.
	Calls []pleg.Call
	// ID selects the calls that name this container or sandbox. No list does.
	ID string
	// PodUID selects the calls that name a container or sandbox of this pod.
	PodUID string
	// Verbose selects the verbose statuses, which tell a PID.
	Verbose bool
}

func (m Match) clone() Match {
	m.Calls = slices.Clone(m.Calls)
	return m
}

func (m Match) selects(req *request) bool {
	if len(m.Calls) == 0 && req.call == pleg.CallGetContainerEvents {
		return false
	}
	return (len(m.Calls) == 0 || slices.Contains(m.Calls, req.call)) &&
		(m.ID == "" || m.ID == req.id) &&
		(m.PodUID == "" || m.PodUID == req.podUID) &&
		(!m.Verbose || req.verbose)
}

// Counts tallies calls as they arrive, however they end.
type Counts struct {
	Total int
	// Filtered is how many of them were lists with a filter.
	Filtered int
	// Streamed is how many were streamed lists.
	Streamed int
	// Verbose is how many were verbose container statuses.
	Verbose int
	// InFlight is how many have not returned. An open event stream is one.
	InFlight int
	// Peak is the most that were in flight at once.
	Peak int
}

type counter struct {
	match  Match
	counts Counts
}

// Calls tallies all calls of that name since the runtime was made.
func (r *Runtime) Calls(call pleg.Call) Counts {
	r.mu.Lock()
	defer r.mu.Unlock()
	if counts := r.totals[call]; counts != nil {
		return *counts
	}
	return Counts{}
}

// Count starts a tally of the matching calls that arrive from now on, and
// returns a function that reads it.
func (r *Runtime) Count(match Match) func() Counts {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := &counter{match: match.clone()}
	r.counters = append(r.counters, c)
	return func() Counts {
		r.mu.Lock()
		defer r.mu.Unlock()
		return c.counts
	}
}

// tallies is every count that one call is part of.
type tallies []*Counts

func (r *Runtime) countArrival(req *request) tallies {
	if r.totals[req.call] == nil {
		r.totals[req.call] = &Counts{}
	}
	all := tallies{r.totals[req.call]}
	for _, c := range r.counters {
		if c.match.selects(req) {
			all = append(all, &c.counts)
		}
	}
	for _, counts := range all {
		counts.Total++
		counts.InFlight++
		counts.Peak = max(counts.Peak, counts.InFlight)
		if req.filtered {
			counts.Filtered++
		}
		if req.streamed {
			counts.Streamed++
		}
		if req.verbose {
			counts.Verbose++
		}
	}
	return all
}

func (t tallies) countReturn() {
	for _, counts := range t {
		counts.InFlight--
	}
}
