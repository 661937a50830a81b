package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/plegkit/plegkit/health"
	"github.com/plegkit/plegkit/internal/diagnose/evidence"
	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/internal/view/printable"
	"github.com/plegkit/plegkit/pleg"
)

const (
	// maxCulprits is how many pods there is time to look into.
	maxCulprits = 10
	// shownClues caps one pod's processes, and its mounts. The JSON has them all.
	shownClues = 5
)

// culpritsOf returns the pods that the problems name, the gravest first.
func culpritsOf(diagnosis health.Diagnosis) (culprits []evidence.Culprit) {
	for _, problem := range diagnosis.Problems {
		if problem.Container.ID == "" {
			continue
		}
		i := slices.IndexFunc(culprits, func(c evidence.Culprit) bool { return slices.Contains(c.IDs, problem.Container.ID) })
		if i < 0 {
			if len(culprits) == maxCulprits {
				continue
			}
			i = len(culprits)
			culprits = append(culprits, evidence.Culprit{Pod: problem.Pod, IDs: idsInPod(diagnosis, problem)})
		}
		culprits[i].ShimSuspected = culprits[i].ShimSuspected || problem.Reason == pleg.ReasonShimStuck
	}
	return culprits
}

func idsInPod(diagnosis health.Diagnosis, problem pleg.Problem) []string {
	ids := []string{problem.Container.ID}
	for _, call := range diagnosis.Inspections {
		if call.Pod == problem.Pod && call.Pod != (pleg.PodRef{}) && call.Container != problem.Container {
			ids = append(ids, call.Container.ID)
		}
	}
	return ids
}

// adviceFor says what to do about what was found. Only where doctor could not look
// does it say what to look for.
func adviceFor(problems []pleg.Problem, found []evidence.Findings) []string {
	advice := []string{}
	problems = slices.Clone(problems)
	for _, pod := range found {
		// The advice for a status that fails is in its error, and not on the host.
		hangs := func(p pleg.Problem) bool {
			return view.HasSubject(p) && p.Pod == pod.Pod && p.Reason != pleg.ReasonStatusFailing
		}
		if lines := pod.Advice(); len(lines) > 0 && slices.ContainsFunc(problems, hangs) {
			advice = append(advice, lines...)
			problems = slices.DeleteFunc(problems, hangs)
		}
	}
	return append(advice, view.Advice(problems)...)
}

func evidenceLines(found []evidence.Findings) (lines []string) {
	for _, pod := range found {
		lines = append(lines, "On the host, for "+view.PodName(pod.Pod)+":")
		clues := append(capped(view.Map(pod.Processes, processLine)), capped(view.Map(pod.Mounts, mountLine))...)
		switch {
		case pod.Incomplete:
			clues = append(clues, "there may be more: not all of /proc could be read in time")
		case !pod.Visible && len(pod.Processes) == 0:
			clues = append(clues, "none of its processes can be seen: it has none, or doctor lacks root or the host's PIDs")
		case len(clues) == 0:
			clues = append(clues, "no blocked process, no helper that hangs, and no network or FUSE mount")
		}
		lines = append(lines, view.Map(clues, indent)...)
	}
	return lines
}

func capped(lines []string) []string {
	if len(lines) <= shownClues {
		return lines
	}
	return append(lines[:shownClues], fmt.Sprintf("and %d more, which -o json lists", len(lines)-shownClues))
}

func processLine(p evidence.Process) string {
	facts := []string{fmt.Sprintf("PID %d: %s", p.PID, p.Command()), view.Duration(p.Age) + " old"}
	if p.State == evidence.StateDiskSleep {
		facts = append(facts, "in state D")
	} else {
		facts = append(facts, cmp.Or(string(p.State), "not blocked"))
	}
	if p.WaitsIn != "" {
		facts = append(facts, "waits in "+p.WaitsIn)
	}
	return printable.Text(strings.Join(facts, ", "))
}

func mountLine(m evidence.Mount) string {
	return printable.Text(fmt.Sprintf("%s mount of %s at %s", m.Type, m.Source, m.Path))
}
