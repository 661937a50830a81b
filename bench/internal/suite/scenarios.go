// Package suite holds the scenarios, and runs them on each side in turn.
package suite

// Scenario is one situation in which the sides are measured.
type Scenario struct {
	Name    string
	Summary string
	// Real says that it can run on containerd too.
	Real bool

	// A trial that yields overlaps the later trials of its group, and no others.
	group string
	// readOnly trials may overlap even on the one real node.
	readOnly bool
	// faults has a proxy put in front of a real runtime.
	faults bool
	// costly scenarios replace so many real containers that they get a third of the rounds.
	costly bool
	run    func(*trial) error
}

// Scenarios returns them all, in the order in which they run.
func Scenarios() []Scenario {
	return []Scenario{
		{Name: "idle", Summary: "a node on which nothing changes", Real: true, run: idle},
		{Name: "scale", Summary: "first and unchanged relists and the heap, at 1, 4 and 10 times the pods", run: scale},
		{Name: "latency", Summary: "containers exit and start, one at a time", Real: true, run: latency},
		{Name: "burst", Summary: "all the pods arrive at once", run: burst},
		{Name: "hung", Summary: "other pods exit while the status of 1, then 25, containers hangs", Real: true, group: "hung", faults: true, costly: true, run: hung},
		{Name: "blocked", Summary: "a container exits while another's lock blocks every list and the stream", group: "slow", run: blocked},
		{Name: "slow", Summary: "the PLEG starts on a full node whose status calls are slow", Real: true, group: "slow", readOnly: true, faults: true, run: slow},
		{Name: "slow-burst", Summary: "all the pods arrive at once, and status calls are slow", group: "slow", run: slowBurst},
		{Name: "saturated", Summary: "the PLEG starts on a full node whose calls, lists too, share one slow queue", group: "long", run: saturated},
		{Name: "scaling", Summary: "the node goes to 50, 0, 200 and 0 pods, a step every 20 s", group: "long", run: scaling},
		{Name: "jobs", Summary: "ten one-minute jobs a minute", group: "long", run: jobs},
	}
}
