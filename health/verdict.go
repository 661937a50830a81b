package health

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/status"

	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/internal/view/printable"
	"github.com/plegkit/plegkit/pleg"
)

// Verdict sums the diagnosis up in one line of ASCII and at most 80 bytes, which
// is what node-problem-detector keeps. It begins with "OK", with the culprit's
// namespace/name, or else with the reason code:
//
//	shop/db-0: StatusStuck: ContainerStatus of postgres hangs
//
// The zero Diagnosis, which comes with an error from [Diagnose], is not "OK".
func (d Diagnosis) Verdict() string {
	if len(d.Problems) == 0 && d.ContainerList.Call == "" {
		return "no diagnosis was made"
	}
	if len(d.Problems) == 0 {
		return d.allIsWell()
	}
	lead := d.Problems[0]
	line := string(lead.Reason)
	if view.HasSubject(lead) {
		// Truncate the name only as far as the reason code needs. The detail gets what is left.
		line = printable.Truncate(printable.ASCII(culpritName(lead)), view.VerdictBytes-len(": "+line)) + ": " + line
	}
	detail := ": " + printable.ASCII(symptom(lead))
	var more string
	if others := otherCulprits(d.Problems); others > 0 && view.HasSubject(lead) {
		more = fmt.Sprintf(" (+%d more)", others)
	}
	const shortestUsefulDetail = 12
	if room := view.VerdictBytes - len(line) - len(more); room >= shortestUsefulDetail {
		line += printable.Truncate(detail, room) + more
	}
	return line
}

// allIsWell says what was checked, and what could not be.
func (d Diagnosis) allIsWell() string {
	line := fmt.Sprintf("OK: both lists and %d status calls answered", len(d.Inspections))
	var subjects []string
	for _, unchecked := range d.Unchecked {
		subject, _, _ := strings.Cut(unchecked, ":")
		subjects = append(subjects, subject)
	}
	switch {
	case len(subjects) > 0:
		line += "; not checked: " + strings.Join(subjects, ", ")
	case d.lookedAtHost:
		line += ", and nothing on the host is stuck"
	}
	return printable.Truncate(printable.ASCII(line), view.VerdictBytes)
}

func culpritName(problem pleg.Problem) string {
	if problem.Pod == (pleg.PodRef{}) {
		return printable.ShortID(problem.Container.ID)
	}
	return view.PodName(problem.Pod)
}

func symptom(problem pleg.Problem) string {
	call := string(problem.Call)
	switch problem.Reason {
	case pleg.ReasonListBlocked:
		if name := problem.Container.Name; name != "" {
			return call + " hangs behind " + name
		}
		return call + " hangs"
	case pleg.ReasonStatusStuck, pleg.ReasonStatusFailing:
		if name := problem.Container.Name; name != "" {
			call += " of " + name
		}
		if errors.Is(problem.Err, pleg.ErrStuck) {
			return call + " hangs"
		}
		return call + " fails"
	case pleg.ReasonProcessGone:
		var gone *pleg.ProcessGoneError
		if errors.As(problem.Err, &gone) && gone.Exit.CodeKnown {
			return fmt.Sprintf("%s exited %d, but is called running", problem.Container.Name, gone.Exit.Code)
		}
		return problem.Container.Name + " exited, but is called running"
	case pleg.ReasonOverloaded:
		if evidence := problem.Evidence; evidence != nil && evidence.Shortage != nil && !strings.Contains(problem.Err.Error(), "short of") {
			return problem.Err.Error() + "; short of " + string(evidence.Shortage.Resource)
		}
		return problem.Err.Error()
	case pleg.ReasonRuntimeStuck:
		if errors.Is(problem.Err, pleg.ErrStuck) {
			return call + " hangs"
		}
		return shortMessage(problem.Err)
	case pleg.ReasonShimStuck:
		if view.HasSubject(problem) {
			return "its shim does not answer"
		}
		return call + " hangs"
	case pleg.ReasonListTooLarge:
		return call + " is past the limit on its size"
	default:
		return shortMessage(problem.Err)
	}
}

// shortMessage keeps only the root cause of a connection error, which gRPC puts
// last, past the end of a verdict.
func shortMessage(err error) string {
	message := status.Convert(err).Message()
	description, ok := strings.CutPrefix(message, "connection error: desc = ")
	if !ok {
		return message
	}
	causes := strings.Split(strings.Trim(description, `"`), ": ")
	return "cannot connect: " + causes[len(causes)-1]
}

// otherCulprits counts the containers named, besides that of the first problem.
func otherCulprits(problems []pleg.Problem) int {
	return len(slices.DeleteFunc(slices.Clone(problems), func(p pleg.Problem) bool {
		return p.Container.ID == "" || p.Container == problems[0].Container || p.Cause != ""
	}))
}
