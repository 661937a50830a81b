package command

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/plegkit/plegkit/bench/internal/result"
	"github.com/plegkit/plegkit/bench/internal/suite"
)

const (
	runtimeFake       = "fake"
	runtimeContainerd = "containerd"
)

type settings struct {
	runtime    string
	scenarios  []suite.Scenario
	sides      []result.Side
	rounds     int
	seed       uint64
	brief      bool
	noOverlap  bool
	outDir     string
	profileDir string
}

// parse returns pflag.ErrHelp once it has written the help.
func parse(program string, args []string, sides []result.Side, help io.Writer) (settings, error) {
	var s settings
	sideName := func(side result.Side) string { return side.Name }
	flags := pflag.NewFlagSet(program, pflag.ContinueOnError)
	flags.SortFlags = false
	flags.StringVar(&s.runtime, "runtime", runtimeFake, `"fake", or "containerd" (Linux, root, and "make node-tools" in plegkit's checkout)`)
	scenarioNames := flags.StringSlice("scenarios", nil, "the scenarios to run (default: all that the runtime can)")
	sideNames := flags.StringSlice("sides", nil, "the PLEGs to run (default: "+strings.Join(names(sides, sideName), ",")+")")
	flags.IntVar(&s.rounds, "rounds", 3, "how often each side runs each scenario; 1 with --brief")
	flags.BoolVar(&s.brief, "brief", false, "a quick run on a small node, to see that the suite works; judges nothing")
	flags.StringVar(&s.outDir, "out", "", "a `folder` for results.json, results.md and the SVG charts")
	flags.StringVar(&s.profileDir, "profile", "", "a `folder` for each side's CPU and heap profiles of the first round; judges nothing")
	flags.Uint64Var(&s.seed, "seed", 1, "the seed of the moments at which things happen")
	flags.BoolVar(&s.noOverlap, "no-overlap", false, "never start a trial while another still waits; much slower")
	flags.Usage = func() { usage(help, program, flags) }
	if err := flags.Parse(args); err != nil {
		return s, err
	}

	switch {
	case flags.NArg() > 0:
		return s, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case s.runtime != runtimeFake && s.runtime != runtimeContainerd:
		return s, fmt.Errorf("--runtime is %q, and must be %s or %s", s.runtime, runtimeFake, runtimeContainerd)
	case s.rounds < 1:
		return s, fmt.Errorf("--rounds is %d, and must be at least 1", s.rounds)
	case s.brief && !flags.Changed("rounds"):
		s.rounds = 1
	}

	containerd := s.runtime == runtimeContainerd
	possible := slices.DeleteFunc(suite.Scenarios(), func(scenario suite.Scenario) bool { return !scenario.RunsOn(containerd) })
	var err error
	if s.scenarios, err = pick(possible, *scenarioNames, func(scenario suite.Scenario) string { return scenario.Name }); err != nil {
		return s, fmt.Errorf("--scenarios, with --runtime %s: %w", s.runtime, err)
	}
	s.sides, err = pick(sides, *sideNames, sideName)
	if err != nil {
		return s, fmt.Errorf("--sides: %w", err)
	}
	chosen := strings.Join(names(s.sides, sideName), ", ")
	s.sides = slices.DeleteFunc(s.sides, func(side result.Side) bool {
		return !slices.ContainsFunc(s.scenarios, func(scenario suite.Scenario) bool { return scenario.Takes(side, containerd) })
	})
	if len(s.sides) == 0 {
		return s, fmt.Errorf("with --runtime %s, none of the chosen scenarios runs %s", s.runtime, chosen)
	}
	return s, nil
}

// pick keeps the wanted choices in their own order, and all if none is wanted.
func pick[T any](choices []T, wanted []string, name func(T) string) ([]T, error) {
	known := names(choices, name)
	for _, want := range wanted {
		if !slices.Contains(known, want) {
			return nil, fmt.Errorf("%q is not one of %s", want, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(choices), func(choice T) bool {
		return len(wanted) > 0 && !slices.Contains(wanted, name(choice))
	}), nil
}

func names[T any](choices []T, name func(T) string) []string {
	all := make([]string, len(choices))
	for i, choice := range choices {
		all[i] = name(choice)
	}
	return all
}

func usage(out io.Writer, program string, flags *pflag.FlagSet) {
	fmt.Fprintf(out, "Usage: %s [flags]\n\nMeasures PLEGs side by side, each in a process of its own. Run it on an idle machine.\n\n", program)
	fmt.Fprintf(out, "Flags:\n%s\nScenarios (* on containerd too, ** only there):\n", flags.FlagUsages())
	for _, scenario := range suite.Scenarios() {
		switch {
		case scenario.RealOnly:
			scenario.Name += " **"
		case scenario.Real:
			scenario.Name += " *"
		}
		fmt.Fprintf(out, "  %-12s %s\n", scenario.Name, scenario.Summary)
	}
}
