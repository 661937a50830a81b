package main

import (
	"slices"
	"time"

	"github.com/plegkit/plegkit/health"
	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/pleg"
)

// The keys in this file are public: add to them, but never rename or drop one.

type findingsJSON struct {
	Verdict            string            `json:"verdict"`
	OK                 bool              `json:"ok"`
	Time               time.Time         `json:"time"`
	DurationSeconds    float64           `json:"durationSeconds"`
	Endpoint           string            `json:"endpoint,omitempty"`
	RuntimeName        string            `json:"runtimeName,omitempty"`
	RuntimeVersion     string            `json:"runtimeVersion,omitempty"`
	Problems           []view.Problem    `json:"problems"`
	Advice             []string          `json:"advice"`
	Lists              []listJSON        `json:"lists"`
	Stream             pleg.StreamState  `json:"stream"`
	StreamError        string            `json:"streamError,omitempty"`
	Backlog            int               `json:"backlog"`
	Inspections        []view.Inspection `json:"inspections"`
	Shims              int               `json:"shims"`
	Processes          *view.Processes   `json:"processes,omitempty"`
	Evidence           []evidenceJSON    `json:"evidence"`
	Unchecked          []string          `json:"unchecked"`
	StockRelistSeconds float64           `json:"stockRelistSeconds,omitempty"`
}

type evidenceJSON struct {
	view.Pod
	*view.Evidence
}

type listJSON struct {
	Call pleg.Call `json:"call"`
	view.Timing
	Items      int `json:"items"`
	Bytes      int `json:"bytes"`
	LimitBytes int `json:"limitBytes"`
}

func newFindingsJSON(found findings) findingsJSON {
	return findingsJSON{
		Verdict:         found.verdict(),
		OK:              len(found.Problems) == 0,
		Time:            found.Start.UTC(),
		DurationSeconds: found.Duration.Seconds(),
		Endpoint:        found.endpoint,
		RuntimeName:     found.RuntimeName,
		RuntimeVersion:  found.RuntimeVersion,
		Problems:        view.NewProblems(found.Problems, found.Start.Add(found.Duration)),
		Advice:          found.advice(),
		Lists: view.Map(found.lists(), func(list health.ListResult) listJSON {
			return listJSON{
				Call:       list.Call,
				Timing:     view.NewTiming(found.Start, list.Duration, list.Err),
				Items:      list.Items,
				Bytes:      list.Bytes,
				LimitBytes: health.ListSizeLimit,
			}
		}),
		Stream:             found.Stream,
		StreamError:        view.Message(found.StreamErr),
		Backlog:            found.Backlog,
		Inspections:        view.Map(found.Inspections, view.NewInspection),
		Shims:              found.Shims,
		Processes:          view.NewProcesses(found.Processes),
		Evidence:           newEvidenceJSON(found.Problems),
		Unchecked:          append([]string{}, found.Unchecked...),
		StockRelistSeconds: found.StockRelist.Seconds(),
	}
}

func newEvidenceJSON(problems []pleg.Problem) []evidenceJSON {
	ofPods := slices.DeleteFunc(withEvidence(problems), func(problem pleg.Problem) bool { return !view.HasSubject(problem) })
	return view.Map(ofPods, func(problem pleg.Problem) evidenceJSON {
		return evidenceJSON{Pod: view.Pod(problem.Pod), Evidence: view.NewEvidence(problem.Evidence)}
	})
}

func (f findings) lists() []health.ListResult {
	if !f.reached {
		return nil
	}
	return []health.ListResult{f.SandboxList, f.ContainerList}
}
