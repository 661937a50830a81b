package suite

import (
	"slices"
	"time"

	"github.com/plegkit/plegkit/bench/internal/node"
	"github.com/plegkit/plegkit/bench/internal/result"
	"github.com/plegkit/plegkit/pleg"
)

// A churn starts and ends with an empty node, and keeps score in between.
type churn struct {
	*trial
	pods      []*node.Pod
	unhealthy int
}

// A step removes the oldest pods, adds new ones, and lasts some periods.
type step struct{ remove, add, periods int }

func scaling(t *trial) error {
	return runChurn(t, "Scaling up and down", []step{
		{add: 50, periods: 20}, {remove: 50, periods: 20}, {add: 200, periods: 20}, {remove: 200},
	})
}

func jobs(t *trial) error {
	return runChurn(t, "One-minute jobs", slices.Concat(
		[]step{{add: 10, periods: 6}},
		slices.Repeat([]step{{remove: 1, add: 1, periods: 6}}, 10),
		[]step{{remove: 10}},
	))
}

func runChurn(t *trial, title string, steps []step) error {
	if err := t.openAndStart(0); err != nil {
		return err
	}
	t.yield()
	t.sleepToRandomPhase()
	c := &churn{trial: t}
	for _, step := range steps {
		if err := c.take(step); err != nil {
			return err
		}
	}
	missing, err := c.missingEvents()
	if err != nil {
		return err
	}

	name := t.scenario.Name
	t.record(name+".missing-events", title+", events missing", result.Count, count(missing))
	t.record(name+".unhealthy", title+", health checks failed", result.Count, count(c.unhealthy))
	t.record(name+".calls", title+", calls to the runtime", result.Count, count(t.fake.Calls()))
	t.sleep(t.Period)
	return t.recordHeap(name+".heap", title+", live heap left")
}

func (c *churn) take(step step) error {
	c.fake.RemoveOldestPods(step.remove)
	c.pods = append(c.pods, c.fake.AddPods(step.add)...)

	for range step.periods {
		c.sleep(c.Period)
		healthy, err := c.process.Healthy()
		if err != nil {
			return err
		}
		if !healthy {
			c.unhealthy++
		}
	}
	return nil
}

// missingEvents expects every sandbox and container to have started, died and gone.
func (c *churn) missingEvents() (int, error) {
	ids, deadline, missing := node.IDs(c.pods), time.Now().Add(c.Patience), 0
	for _, eventType := range []pleg.EventType{pleg.ContainerRemoved, pleg.ContainerDied, pleg.ContainerStarted} {
		if _, err := c.process.AwaitEvents(eventType, ids, time.Until(deadline)); err != nil {
			return 0, err
		}
		for _, id := range ids {
			if _, arrived := c.process.Arrival(eventType, id); !arrived {
				missing++
			}
		}
	}
	return missing, nil
}
