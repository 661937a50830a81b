// Package command is the suite's command line.
package command

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/spf13/pflag"

	"github.com/plegkit/plegkit/bench/internal/node"
	"github.com/plegkit/plegkit/bench/internal/render"
	"github.com/plegkit/plegkit/bench/internal/result"
	"github.com/plegkit/plegkit/bench/internal/suite"
)

// The exit codes.
const (
	ExitOK     = 0
	ExitFailed = 1
	ExitUsage  = 2
)

// Run runs the suite as args, the program's name first, ask. A missed target
// is a finding and not a failure.
func Run(ctx context.Context, args []string, sides []result.Side, stdout, stderr io.Writer) int {
	program := filepath.Base(args[0])
	s, err := parse(program, args[1:], sides, stdout)
	if errors.Is(err, pflag.ErrHelp) {
		return ExitOK
	}
	if err != nil {
		fmt.Fprintf(stderr, "%s: %v\n", program, err)
		return ExitUsage
	}

	run := &result.Run{
		Command: strings.Join(append([]string{program}, args[1:]...), " "),
		Started: time.Now().UTC(), Machine: result.ThisMachine(), Runtime: "The fake runtime",
		Real: s.runtime == runtimeContainerd, Rounds: s.rounds, Seed: s.seed, Sides: s.sides,
	}
	if err := execute(ctx, s, run, stdout, stderr); err != nil {
		fmt.Fprintf(stderr, "%s: %v\n", program, err)
		return ExitFailed
	}
	return ExitOK
}

func execute(ctx context.Context, s settings, run *result.Run, stdout, stderr io.Writer) (err error) {
	for _, dir := range []string{s.outDir, s.profileDir} {
		if dir == "" {
			continue
		}
		if err := os.MkdirAll(dir, 0o750); err != nil {
			return err
		}
	}

	runner := &suite.Runner{Plan: suite.FullPlan(), Scenarios: s.scenarios, NoOverlap: s.noOverlap, ProfileDir: s.profileDir, Progress: stderr}
	switch {
	case s.brief:
		runner.Plan, run.Unjudged = suite.BriefPlan(), "a brief run is too short to measure anything"
	case s.profileDir != "":
		run.Unjudged = "profiling costs CPU time and memory"
	}
	run.Pods = runner.Plan.Pods
	if run.Real {
		runner.Containerd, err = node.StartContainerd(ctx, run.Pods, podProgress(stderr, run.Pods))
		if err != nil {
			return fmt.Errorf("start containerd: %w", err)
		}
		defer func() { err = errors.Join(err, runner.Containerd.Close()) }()
		runner.Plan, run.Runtime = runner.Plan.ForContainerd(), runner.Containerd.Version()
	}

	runner.Run(ctx, run)
	if ctx.Err() != nil {
		run.Failures = append(run.Failures, "interrupted before all trials had run")
	}
	run.Seconds = time.Since(run.Started).Seconds()
	run.Judge()
	fmt.Fprint(stdout, render.Text(run))
	if s.outDir != "" {
		err = writeFiles(s.outDir, run)
	}
	for _, failure := range run.Failures {
		err = errors.Join(err, errors.New(failure))
	}
	return err
}

func podProgress(out io.Writer, pods int) func() {
	fmt.Fprintf(out, "starting containerd and %d pods\n", pods)
	var mu sync.Mutex
	started := 0
	return func() {
		mu.Lock()
		defer mu.Unlock()
		started++
		if started%50 == 0 {
			fmt.Fprintf(out, "%d of %d pods started\n", started, pods)
		}
	}
}

func writeFiles(dir string, run *result.Run) error {
	encoded, err := json.MarshalIndent(run, "", "  ")
	if err != nil {
		return err
	}
	files := render.Charts(run)
	files["results.json"], files["results.md"] = string(encoded)+"\n", render.Markdown(run)
	for name, content := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644)) //nolint:gosec // Results are for publishing.
	}
	return err
}
