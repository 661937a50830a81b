package view

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/plegkit/plegkit/internal/view/printable"
	"github.com/plegkit/plegkit/pleg"
)

// The keys in this file are public: add to them, but never rename or drop one.

// Evidence is a [pleg.Evidence].
type Evidence struct {
	Time       time.Time     `json:"time,omitzero"`
	Visible    bool          `json:"visible"`
	Incomplete bool          `json:"incomplete"`
	Processes  []HostProcess `json:"processes"`
	Mounts     []Mount       `json:"mounts"`
	Shortage   *Shortage     `json:"shortage,omitempty"`
}

// HostProcess is a [pleg.HostProcess].
type HostProcess struct {
	PID         int               `json:"pid"`
	Name        string            `json:"name"`
	Role        pleg.ProcessRole  `json:"role"`
	Verb        string            `json:"verb,omitempty"`
	AgeSeconds  float64           `json:"ageSeconds"`
	State       pleg.ProcessState `json:"state,omitempty"`
	WaitsIn     string            `json:"waitsIn,omitempty"`
	WaitsOn     Mount             `json:"waitsOn,omitzero"`
	WaitsFor    string            `json:"waitsFor,omitempty"`
	WaitsForPID int               `json:"waitsForPID,omitempty"`
}

// Mount is a [pleg.Mount].
type Mount struct {
	Type   string `json:"type"`
	Source string `json:"source"`
	Path   string `json:"path"`
}

// Shortage is a [pleg.Shortage].
type Shortage struct {
	Resource  pleg.Resource `json:"resource"`
	Stalled   float64       `json:"stalled"`
	LimitedBy string        `json:"limitedBy,omitempty"`
	TopPods   []PodUsage    `json:"topPods"`
}

// PodUsage is a [pleg.PodUsage].
type PodUsage struct {
	Pod
	Amount float64 `json:"amount"`
}

// NewEvidence converts evidence, and returns nil if there is none yet.
func NewEvidence(evidence *pleg.Evidence) *Evidence {
	if !Gathered(evidence) {
		return nil
	}
	out := &Evidence{
		Time:       evidence.Time.UTC(),
		Visible:    evidence.Visible,
		Incomplete: evidence.Incomplete,
		Processes: Map(evidence.Processes, func(p pleg.HostProcess) HostProcess {
			return HostProcess{
				PID: p.PID, Name: p.Name, Role: p.Role, Verb: p.Verb, AgeSeconds: p.Age.Seconds(), State: p.State,
				WaitsIn: p.WaitsIn, WaitsOn: Mount(p.WaitsOn), WaitsFor: p.WaitsFor, WaitsForPID: p.WaitsForPID,
			}
		}),
		Mounts: Map(evidence.Mounts, func(m pleg.Mount) Mount { return Mount(m) }),
	}
	if s := evidence.Shortage; s != nil {
		pods := Map(s.TopPods, func(usage pleg.PodUsage) PodUsage { return PodUsage{Pod: Pod(usage.Pod), Amount: usage.Amount} })
		out.Shortage = &Shortage{Resource: s.Resource, Stalled: s.Stalled, LimitedBy: s.LimitedBy, TopPods: pods}
	}
	return out
}

// Gathered reports whether the host has been looked at.
func Gathered(evidence *pleg.Evidence) bool { return evidence != nil && !evidence.Time.IsZero() }

// Clues returns a printable line for each thing that the evidence shows, the likeliest cause first.
func Clues(evidence *pleg.Evidence) (lines []string) {
	if !Gathered(evidence) {
		return nil
	}
	lines = Map(evidence.Processes, processLine)
	for _, m := range evidence.Mounts {
		lines = append(lines, mountName(m))
	}
	if s := evidence.Shortage; s != nil {
		lines = append(lines, "the node is "+Short(s))
		for _, usage := range s.TopPods {
			lines = append(lines, PodName(usage.Pod)+" uses "+amount(s.Resource, usage.Amount))
		}
	}
	return Map(lines, printable.Text)
}

func processLine(p pleg.HostProcess) string {
	facts := []string{fmt.Sprintf("PID %d: %s", p.PID, command(p)), Duration(p.Age) + " old"}
	if p.State == pleg.ProcessDiskSleep {
		facts = append(facts, "in state D")
	} else {
		facts = append(facts, cmp.Or(string(p.State), "not blocked"))
	}
	if p.WaitsIn != "" {
		facts = append(facts, "waits in "+p.WaitsIn)
	}
	if p.WaitsOn != (pleg.Mount{}) {
		facts = append(facts, "on the "+mountName(p.WaitsOn))
	}
	if p.WaitsForPID != 0 {
		facts = append(facts, strings.TrimSpace(fmt.Sprintf("waits for PID %d %s", p.WaitsForPID, p.WaitsFor)))
	}
	return strings.Join(facts, ", ")
}

func command(p pleg.HostProcess) string { return strings.TrimSuffix(p.Name+" "+p.Verb, " ") }

func processName(p pleg.HostProcess) string { return fmt.Sprintf("%s (PID %d)", command(p), p.PID) }

func mountName(m pleg.Mount) string {
	if m.Type == "" {
		return "disk under " + m.Path
	}
	return fmt.Sprintf("%s mount of %s at %s", m.Type, m.Source, m.Path)
}

// Plight says in few words what is wrong with a process. It is not yet printable.
func Plight(p pleg.HostProcess) string {
	who := processName(p)
	switch {
	case p.WaitsOn != pleg.Mount{} && p.Role == pleg.RoleRuntime:
		return fmt.Sprintf("%s waits for %s at %s", p.Name, cmp.Or(p.WaitsOn.Source, "the disk"), p.WaitsOn.Path)
	case p.WaitsOn != pleg.Mount{}:
		return fmt.Sprintf("%s waits for %s (%s, %s)", command(p), p.WaitsOn.Path, p.WaitsOn.Type, p.WaitsOn.Source)
	case p.Role == pleg.RoleClient:
		return who + " is stopped, with replies unread"
	case p.State == pleg.ProcessExiting:
		return who + " cannot finish exiting"
	case p.State == pleg.ProcessDiskSleep || p.State == pleg.ProcessWaiting:
		return who + " waits in " + cmp.Or(p.WaitsIn, "the kernel")
	case p.State != "":
		return who + " is " + string(p.State)
	default:
		return who + " has run for " + Duration(p.Age.Round(time.Second/10))
	}
}

// Short says what is short, to follow "is".
func Short(s *pleg.Shortage) string {
	if s.LimitedBy != "" {
		return "short of CPU: throttled by the limit of " + s.LimitedBy
	}
	return fmt.Sprintf("short of %s: tasks wait for it %.0f%% of the time", s.Resource, 100*s.Stalled)
}

func amount(resource pleg.Resource, amount float64) string {
	switch resource {
	case pleg.ResourceCPU:
		return fmt.Sprintf("%.2f cores", amount)
	case pleg.ResourceIO:
		return printable.Size(int(amount)) + " of I/O a second"
	default:
		return printable.Size(int(amount)) + " of memory"
	}
}
