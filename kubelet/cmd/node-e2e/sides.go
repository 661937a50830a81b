package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/plegkit/plegkit/kubelet/test/cluster"
)

type progressFunc func(format string, args ...any)

func runSides(ctx context.Context, opts options, progress progressFunc) (err error) {
	if len(opts.run) == 0 {
		return nil
	}
	scratch, err := os.MkdirTemp("", "plegkit-node-e2e-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	kubelets, err := cluster.BuildKubelets(ctx, scratch)
	if err != nil {
		return err
	}
	for _, exclusion := range exclusions {
		progress("leaving out %q: %s", exclusion.pattern, exclusion.reason)
	}
	for _, side := range opts.run {
		if err := runSide(ctx, opts, kubelets, side, progress); err != nil {
			return fmt.Errorf("%s: %w", side, err)
		}
	}
	return nil
}

// runSide runs the specs side by side, and then each that failed alone. Many specs
// have time limits, which a crowded node can miss whatever its PLEG.
func runSide(ctx context.Context, opts options, kubelets cluster.Kubelets, side cluster.Variant, progress progressFunc) error {
	file, logs := resultsFile(opts.out, side), filepath.Join(opts.out, string(side)+"-logs")
	// An earlier result must not pass for that of a run which fails.
	if err := errors.Join(os.RemoveAll(file), os.RemoveAll(logs)); err != nil {
		return err
	}
	began := time.Now()
	progress("%s: running %d specs at a time", side, opts.procs)
	together := suiteRun{kubelets: kubelets, side: side, patched: opts.patched, procs: opts.procs, logDir: filepath.Join(logs, "together")}
	if opts.focus != "" {
		together.focus = []string{opts.focus}
	}
	all, err := together.run(ctx)
	if err != nil {
		return err
	}
	if err := all.write(file); err != nil {
		return err
	}
	failed := all.with(failedOutcome)
	progress("%s: %d of %d specs passed in %v", side, len(all.with(passedOutcome)), len(all), time.Since(began).Round(time.Second))
	if len(failed) == 0 {
		return nil
	}

	progress("%s: running %d failed specs again, one at a time", side, len(failed))
	alone := suiteRun{kubelets: kubelets, side: side, patched: opts.patched, procs: 1, logDir: filepath.Join(logs, "alone")}
	for _, name := range failed {
		alone.focus = append(alone.focus, regexp.QuoteMeta(name)+"$")
	}
	again, err := alone.run(ctx)
	if err != nil {
		return err
	}
	all.addRerun(again)
	progress("%s: %d of them passed alone", side, len(all.with(passedAloneOutcome)))
	return all.write(file)
}
