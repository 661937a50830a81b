// Command node-e2e runs Kubernetes' own node e2e suites under the stock kubelet and
// under both plegkit modes, and fails if a spec passes under the first alone. It
// needs root, and the programs from "hack/tools.sh node cluster node-e2e". Run it
// in the kubelet folder of a plegkit checkout:
//
//	go run ./cmd/node-e2e                  run every side, and compare them
//	go run ./cmd/node-e2e run SIDE...      run stock, relist or evented
//	go run ./cmd/node-e2e compare          compare the results of earlier runs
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
	"syscall"

	"github.com/plegkit/plegkit/kubelet/test/cluster"
)

// sides has the reference first.
var sides = []cluster.Variant{cluster.Stock, cluster.Relist, cluster.Evented}

type options struct {
	out   string
	focus string
	procs int
	// patched is set to run on the patched containerd.
	patched bool
	// run holds the sides to run.
	run     []cluster.Variant
	compare bool
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	var opts options
	flags := flag.NewFlagSet("node-e2e", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.Usage = func() {
		_, _ = fmt.Fprintln(stderr, "Usage: node-e2e [FLAG...] [run SIDE... | compare]")
		flags.PrintDefaults()
	}
	flags.StringVar(&opts.out, "out", "../bin/results/node-e2e", "keep each side's results and logs in this `folder`")
	flags.StringVar(&opts.focus, "focus", "", "run only the specs whose names match this `regexp`")
	flags.IntVar(&opts.procs, "procs", 10, "run this `many` specs at a time")
	flags.BoolVar(&opts.patched, "patched-containerd", false, "run every side on the containerd that \"make containerd\" builds")
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		return 0
	case err != nil:
		return 2
	}

	progress := func(format string, args ...any) { _, _ = fmt.Fprintf(stderr, "node-e2e: "+format+"\n", args...) }
	if err := opts.complete(flags.Args()); err != nil {
		progress("%v", err)
		return 2
	}
	err := runSides(ctx, opts, progress)
	if err == nil && opts.compare {
		err = compareFiles(opts.out, stdout)
	}
	if err != nil {
		if ctx.Err() != nil {
			err = errors.New("interrupted")
		}
		progress("%v", err)
		return 1
	}
	return 0
}

// complete checks the flags, and reads what to do from the other arguments.
func (o *options) complete(args []string) error {
	if o.procs < 1 {
		return fmt.Errorf("-procs is %d: want at least 1", o.procs)
	}
	if _, err := regexp.Compile(o.focus); err != nil {
		return fmt.Errorf("-focus: %w", err)
	}
	switch {
	case len(args) == 0:
		o.run, o.compare = sides, true
	case len(args) == 1 && args[0] == "compare":
		o.compare = true
	case len(args) > 1 && args[0] == "run":
		for _, name := range args[1:] {
			if !slices.Contains(sides, cluster.Variant(name)) {
				return fmt.Errorf("unknown side %q: choose from %v", name, sides)
			}
			o.run = append(o.run, cluster.Variant(name))
		}
	default:
		return fmt.Errorf(`unexpected arguments %q: want none, "run SIDE..." or "compare"`, args)
	}
	return nil
}
