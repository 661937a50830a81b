package main

import (
	"fmt"
	"slices"

	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/pleg"
)

// shownClues caps the lines of one pod's evidence. The JSON has them all.
const shownClues = 8

// withEvidence returns one problem for each piece of evidence, as a pod's problems share theirs.
func withEvidence(problems []pleg.Problem) (first []pleg.Problem) {
	for _, problem := range problems {
		seen := slices.ContainsFunc(first, func(earlier pleg.Problem) bool { return earlier.Evidence == problem.Evidence })
		if problem.Evidence != nil && problem.Cause == "" && !seen {
			first = append(first, problem)
		}
	}
	return first
}

func evidenceLines(problems []pleg.Problem) (lines []string) {
	for _, problem := range withEvidence(problems) {
		found := problem.Evidence
		heading := "On the host, for " + view.PodName(problem.Pod) + ":"
		clues := capped(view.Clues(found))
		switch {
		case found.Incomplete:
			clues = append(clues, "there may be more: not all of /proc could be read in time")
		case !view.HasSubject(problem):
		case !found.Visible && len(found.Processes) == 0:
			clues = append(clues, "none of its processes can be seen: it has none, or doctor lacks root or the host's PIDs")
		case len(clues) == 0:
			clues = append(clues, "no blocked process, no helper that hangs, and no network or FUSE mount")
		}
		if !view.HasSubject(problem) {
			heading = "On the host:"
		}
		if len(clues) > 0 {
			lines = append(lines, heading)
			lines = append(lines, view.Map(clues, indent)...)
		}
	}
	return lines
}

func capped(lines []string) []string {
	if len(lines) <= shownClues {
		return lines
	}
	return append(lines[:shownClues], fmt.Sprintf("and %d more, which -o json lists", len(lines)-shownClues))
}
