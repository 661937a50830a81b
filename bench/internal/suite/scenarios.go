// Package suite holds the scenarios, and runs them on each side in turn.
package suite

import (
	"slices"

	"github.com/plegkit/plegkit/bench/internal/node"
	"github.com/plegkit/plegkit/bench/internal/result"
)

// Scenario is one situation in which the sides are measured.
type Scenario struct {
	Name    string
	Summary string
	// Real says that it can run on containerd too, and RealOnly that it needs to.
	Real, RealOnly bool

	// roles are those of the sides that run it beside the ordinary ones.
	roles []result.Role
	// generatorsOnly leaves out the sides that can only dial a socket.
	generatorsOnly bool
	// A trial that yields overlaps the later trials of its group, and no others.
	group string
	// readOnly trials may overlap even on the one real node.
	readOnly bool
	// route is how a side reaches a real runtime.
	route node.Route
	// costly scenarios wait long or replace many real containers, and vary little
	// between rounds. They get a third of the rounds.
	costly bool
	run    func(*trial) error
}

// Scenarios returns them all, in the order in which they run.
func Scenarios() []Scenario {
	floorsAndMinute := []result.Role{result.NoClient, result.ListsOnly, result.MinutePeriod}
	watcher := []result.Role{result.Watcher}
	return []Scenario{
		{Name: "idle", Summary: "a node on which nothing has changed since the PLEG started", Real: true, roles: floorsAndMinute, run: idle},
		{Name: "scale", Summary: "first and unchanged relists and the heap, at 1, 4 and 10 times the pods", run: scale},
		{Name: "in-process", Summary: "the same with no socket, at 10 and 100 times the pods", generatorsOnly: true, run: inProcess},
		{Name: "latency", Summary: "containers exit and start, one at a time", Real: true, roles: watcher, run: latency},
		{Name: "no-stream", Summary: "processes die, and the runtime has no event stream", Real: true, RealOnly: true, roles: watcher, route: node.StreamlessProxy, costly: true, run: noStream},
		{Name: "burst", Summary: "all the pods arrive at once", run: burst},
		{Name: "hung", Summary: "other pods exit while the status of 1, then 25, containers hangs", Real: true, group: "hung", route: node.Proxy, costly: true, run: hung},
		{Name: "blocked", Summary: "containers exit while another's lock blocks every list and the stream", Real: true, roles: watcher, group: "slow", costly: true, run: blocked},
		{Name: "slow", Summary: "the PLEG starts on a full node whose status calls are slow", Real: true, group: "slow", readOnly: true, route: node.Proxy, costly: true, run: slow},
		{Name: "slow-burst", Summary: "all the pods arrive at once, and status calls are slow", group: "slow", run: slowBurst},
		{Name: "saturated", Summary: "the PLEG starts on a full node whose calls, lists too, share one slow queue", group: "long", run: saturated},
		{Name: "scaling", Summary: "the node goes to 50, 0, 200 and 0 pods, a step every 20 s", group: "long", run: scaling},
		{Name: "jobs", Summary: "ten one-minute jobs a minute", group: "long", run: jobs},
	}
}

// RunsOn reports whether the scenario can use containerd, or else the fake.
func (s Scenario) RunsOn(containerd bool) bool {
	if containerd {
		return s.Real
	}
	return !s.RealOnly
}

// Takes reports whether the scenario says anything about a side.
func (s Scenario) Takes(side result.Side, containerd bool) bool {
	switch {
	case s.generatorsOnly && !side.Generator:
		return false
	case side.Role == "":
		return true
	default:
		return slices.Contains(s.roles, side.Role) && (containerd || side.Role.IsFloor())
	}
}

// rounds is how many of the run's rounds a side takes part in.
func (s Scenario) rounds(side result.Side, all int) int {
	// One round of a minute's period takes two minutes.
	if s.costly || side.Role == result.MinutePeriod {
		return (all + 2) / 3
	}
	return all
}
