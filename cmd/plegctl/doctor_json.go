package main

import (
	"time"

	"github.com/plegkit/plegkit/health"
	"github.com/plegkit/plegkit/internal/diagnose/evidence"
	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/pleg"
)

// The keys in this file are public: add to them, but never rename or drop one.

type findingsJSON struct {
	Verdict         string            `json:"verdict"`
	OK              bool              `json:"ok"`
	Time            time.Time         `json:"time"`
	DurationSeconds float64           `json:"durationSeconds"`
	Endpoint        string            `json:"endpoint,omitempty"`
	RuntimeName     string            `json:"runtimeName,omitempty"`
	RuntimeVersion  string            `json:"runtimeVersion,omitempty"`
	Problems        []view.Problem    `json:"problems"`
	Advice          []string          `json:"advice"`
	Lists           []listJSON        `json:"lists"`
	Stream          pleg.StreamState  `json:"stream"`
	StreamError     string            `json:"streamError,omitempty"`
	Backlog         int               `json:"backlog"`
	Inspections     []view.Inspection `json:"inspections"`
	Shims           int               `json:"shims"`
	Processes       *view.Processes   `json:"processes,omitempty"`
	Evidence        []evidenceJSON    `json:"evidence"`
}

type evidenceJSON struct {
	view.Pod
	Visible    bool          `json:"visible"`
	Incomplete bool          `json:"incomplete"`
	Processes  []processJSON `json:"processes"`
	Mounts     []mountJSON   `json:"mounts"`
}

type processJSON struct {
	PID        int            `json:"pid"`
	Name       string         `json:"name"`
	Role       evidence.Role  `json:"role"`
	Verb       string         `json:"verb,omitempty"`
	AgeSeconds float64        `json:"ageSeconds"`
	State      evidence.State `json:"state,omitempty"`
	WaitsIn    string         `json:"waitsIn,omitempty"`
}

type mountJSON struct {
	Type   string `json:"type"`
	Source string `json:"source"`
	Path   string `json:"path"`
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
		Stream:      found.Stream,
		StreamError: view.Message(found.StreamErr),
		Backlog:     found.Backlog,
		Inspections: view.Map(found.Inspections, view.NewInspection),
		Shims:       found.Shims,
		Processes:   view.NewProcesses(found.Processes),
		Evidence:    view.Map(found.evidence, newEvidenceJSON),
	}
}

func newEvidenceJSON(found evidence.Findings) evidenceJSON {
	return evidenceJSON{
		Pod:        view.Pod(found.Pod),
		Visible:    found.Visible,
		Incomplete: found.Incomplete,
		Processes: view.Map(found.Processes, func(p evidence.Process) processJSON {
			return processJSON{PID: p.PID, Name: p.Name, Role: p.Role, Verb: p.Verb, AgeSeconds: p.Age.Seconds(), State: p.State, WaitsIn: p.WaitsIn}
		}),
		Mounts: view.Map(found.Mounts, func(m evidence.Mount) mountJSON {
			return mountJSON{Type: m.Type, Source: m.Source, Path: m.Path}
		}),
	}
}

func (f findings) lists() []health.ListResult {
	if !f.reached {
		return nil
	}
	return []health.ListResult{f.SandboxList, f.ContainerList}
}
