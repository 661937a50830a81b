//go:build linux

// Command fault-matrix shows that a plegkit kubelet is never worse than the stock one.
// It has each real fault meet each thing that a node does, on a node for each side,
// and fails if an outcome is wrong where stock's is right, or later by more than the
// noise. It also checks that doctor names each lasting fault, and that nobody blames
// an innocent pod. It needs root, and the programs from "hack/tools.sh node cluster
// patched-containerd". Run it in the kubelet folder of a plegkit checkout:
//
//	go run ./cmd/fault-matrix
//
// It builds both kubelets, unless PLEGKIT_STOCK_KUBELET and PLEGKIT_KUBELET give
// the absolute paths of ones that are built already.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"sync"
	"syscall"

	"github.com/plegkit/plegkit/kubelet/test/cluster"
	"github.com/plegkit/plegkit/test/realnode"
)

// shortForm picks the scenarios that run on every change.
const shortForm = `^(slow update|another client's update)/20s/pods$`

type options struct {
	out       string
	parallel  int
	scenarios []scenario
}

type progressFunc func(format string, args ...any)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	var opts options
	flags := flag.NewFlagSet("fault-matrix", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.StringVar(&opts.out, "out", "../bin/results/matrix", "keep the results, and the logs of what fails, in this `folder`")
	flags.IntVar(&opts.parallel, "parallel", 6, "run this `many` scenarios at a time, each on four nodes")
	focus := flags.String("focus", "", "run only the scenarios whose names match this `regexp`")
	short := flags.Bool("short", false, "run only the few scenarios that guard every change")
	list := flags.Bool("list", false, "print the scenarios' names, and run nothing")
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		return 0
	case err != nil:
		return 2
	}

	var printing sync.Mutex
	progress := func(format string, args ...any) {
		printing.Lock()
		defer printing.Unlock()
		_, _ = fmt.Fprintf(stderr, "fault-matrix: "+format+"\n", args...)
	}
	if err := opts.complete(flags.Args(), *focus, *short); err != nil {
		progress("%v", err)
		return 2
	}
	if *list {
		for _, s := range opts.scenarios {
			_, _ = fmt.Fprintln(stdout, s.name())
		}
		return 0
	}
	if err := buildAndRun(ctx, opts, stdout, progress); err != nil {
		if ctx.Err() != nil {
			err = errors.New("interrupted")
		}
		progress("%v", err)
		return 1
	}
	return 0
}

// complete checks the flags, and picks the scenarios.
func (o *options) complete(args []string, focus string, short bool) error {
	if len(args) > 0 {
		return fmt.Errorf("unexpected argument %q", args[0])
	}
	if o.parallel < 1 {
		return fmt.Errorf("-parallel is %d: want at least 1", o.parallel)
	}
	wanted, err := regexp.Compile(focus)
	if err != nil {
		return fmt.Errorf("-focus: %w", err)
	}
	inShortForm := regexp.MustCompile(shortForm)
	o.scenarios = slices.DeleteFunc(scenarios(), func(s scenario) bool {
		return !wanted.MatchString(s.name()) || short && !inShortForm.MatchString(s.name())
	})
	if len(o.scenarios) == 0 {
		return fmt.Errorf("-focus %q matches no scenario: -list prints them", focus)
	}
	return nil
}

func buildAndRun(ctx context.Context, opts options, stdout io.Writer, progress progressFunc) (err error) {
	if err := os.MkdirAll(opts.out, 0o755); err != nil {
		return fmt.Errorf("-out: %w", err)
	}
	scratch, err := os.MkdirTemp("", "plegkit-matrix-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	kubelets, err := cluster.BuildKubelets(ctx, scratch)
	if err != nil {
		return err
	}
	plegctl, err := cluster.BuildPlegctl(ctx, scratch)
	if err != nil {
		return err
	}
	// One API server for all nodes takes far less of the CPUs than one for each.
	control, err := realnode.Start(ctx, realnode.Options{NoStatsCollection: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, control.Close()) }()
	plane, err := cluster.StartControlPlane(ctx, control)
	if err != nil {
		return err
	}
	m := &matrix{options: opts, kubelets: kubelets, plegctl: plegctl, plane: plane, progress: progress}
	verdicts := m.run(ctx)
	if err := ctx.Err(); err != nil {
		return err
	}
	return report(verdicts, opts.out, stdout)
}
