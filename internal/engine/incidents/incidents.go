// Package incidents follows each problem to its end, logs that, and remembers the latest.
package incidents

import (
	"cmp"
	"slices"
	"strings"

	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/pleg"
)

// The newest are all kept, and of the earlier ones the longest. So a run of hiccups does not
// push out the stall that somebody will come looking for.
const (
	newestKept  = 32
	longestKept = 32
)

// Incidents is the problems that last, and those that have ended.
type Incidents struct {
	step *step.Step
	// open is in the report's order.
	open []*history
	// ended is in the order of their ends.
	ended []pleg.Incident
}

// key stays the same when a status that hangs turns into one that fails.
type key struct {
	reason      pleg.Reason
	call        pleg.Call
	containerID string
}

func keyOf(problem pleg.Problem) key {
	switch {
	case !view.OfOneContainer(problem):
		return key{reason: problem.Reason}
	case problem.Call != "":
		return key{call: problem.Call, containerID: problem.Container.ID}
	default:
		return key{reason: problem.Reason, containerID: problem.Container.ID}
	}
}

// New returns a record of no problems.
func New(s *step.Step) *Incidents { return &Incidents{step: s} }

// Follow takes the present problems.
func (i *Incidents) Follow(problems []pleg.Problem) {
	earlier := make(map[key]*history, len(i.open))
	for _, h := range i.open {
		earlier[h.key] = h
	}
	present := make([]*history, len(problems))
	for position, problem := range problems {
		h := cmp.Or(earlier[keyOf(problem)], &history{key: keyOf(problem)})
		delete(earlier, h.key)
		h.update(problem, i.step.Now)
		present[position] = h
	}
	for _, h := range i.open {
		if earlier[h.key] != nil {
			i.end(h.outcome(i.step.Now))
		}
	}
	i.open = present
}

func (i *Incidents) end(problem pleg.Problem) {
	incident := pleg.Incident{Problem: problem, Duration: i.step.Now.Sub(problem.Since)}
	i.step.Log(step.Log{Message: "PLEG problem ended", Keys: logKeys(incident)})
	// One fault of the node can have hundreds of victims.
	if problem.Cause != "" && view.OfOneContainer(problem) {
		return
	}
	i.ended = append(i.ended, incident)
	if len(i.ended) <= newestKept+longestKept {
		return
	}
	shortest := 0
	for position, earlier := range i.ended[:len(i.ended)-newestKept] {
		if earlier.Duration < i.ended[shortest].Duration {
			shortest = position
		}
	}
	i.ended = slices.Delete(i.ended, shortest, shortest+1)
}

func logKeys(incident pleg.Incident) []any {
	keys := []any{"reason", incident.Reason, "since", incident.Since, "duration", incident.Duration}
	if view.HasSubject(incident.Problem) {
		keys = append(keys, "pod", view.PodName(incident.Pod), "podUID", incident.Pod.UID,
			"containerID", incident.Container.ID, "containerName", incident.Container.Name)
	}
	if incident.Call != "" {
		keys = append(keys, "call", incident.Call)
	}
	keys = append(keys, "cause", cmp.Or(string(incident.Cause), view.Cause(incident.Err)))
	if clues := view.Clues(incident.Evidence); len(clues) > 0 {
		keys = append(keys, "evidence", strings.Join(clues, "; "))
	}
	return keys
}

// Ended returns the incidents, in a new slice.
func (i *Incidents) Ended() []pleg.Incident { return slices.Clone(i.ended) }
