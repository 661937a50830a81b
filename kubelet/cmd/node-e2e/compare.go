package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/plegkit/plegkit/kubelet/test/cluster"
)

func compareFiles(dir string, out io.Writer) error {
	bySide := map[cluster.Variant]results{}
	for _, side := range sides {
		var err error
		bySide[side], err = readResults(resultsFile(dir, side))
		if err != nil {
			return fmt.Errorf(`no results for %s, which "run %[1]s" makes: %w`, side, err)
		}
	}
	_, err := io.WriteString(out, summary(bySide))
	return errors.Join(err, judge(bySide))
}

// summary gives the counts, and every spec that did not pass at once on every side.
func summary(bySide map[cluster.Variant]results) string {
	var text strings.Builder
	const row = "%-8v %6v %7v %13v %7v %8v\n"
	fmt.Fprintf(&text, row, "", "specs", passedOutcome, passedAloneOutcome, failedOutcome, skippedOutcome)
	notable := map[string]bool{}
	for _, side := range sides {
		r := bySide[side]
		fmt.Fprintf(&text, row, side, len(r), len(r.with(passedOutcome)), len(r.with(passedAloneOutcome)), len(r.with(failedOutcome)), len(r.with(skippedOutcome)))
		for name, result := range r {
			if result.Outcome != passedOutcome {
				notable[name] = true
			}
		}
	}
	fmt.Fprintf(&text, "\n%q: failed among other specs, then passed when it was run again alone.\n", passedAloneOutcome)
	for _, name := range slices.Sorted(maps.Keys(notable)) {
		fmt.Fprintf(&text, "\n%s\n", name)
		for _, side := range sides {
			fmt.Fprintf(&text, "  %-8s %s\n", side, bySide[side][name].line())
		}
	}
	return text.String()
}

func (r result) line() string {
	switch {
	case r.Outcome == "":
		return "did not run"
	case r.Why == "":
		return string(r.Outcome)
	default:
		return fmt.Sprintf("%s: %.160s", r.Outcome, strings.Join(strings.Fields(r.Why), " "))
	}
}

// judge fails for each spec that passes under the stock kubelet and not under ours,
// and if the sides ran different specs.
func judge(bySide map[cluster.Variant]results) error {
	stock := bySide[cluster.Stock]
	names := slices.Sorted(maps.Keys(stock))
	if !slices.ContainsFunc(names, func(name string) bool { return stock[name].Outcome.passes() }) {
		return errors.New("no spec passes under stock, so there is nothing to compare")
	}
	var errs []error
	for _, side := range sides[1:] {
		ours := bySide[side]
		if !slices.Equal(names, slices.Sorted(maps.Keys(ours))) {
			errs = append(errs, fmt.Errorf("stock and %s did not run the same specs", side))
			continue
		}
		for _, name := range names {
			if stock[name].Outcome.passes() && !ours[name].Outcome.passes() {
				errs = append(errs, fmt.Errorf("passes under stock but not under %s: %s", side, name))
			}
		}
	}
	return errors.Join(errs...)
}
