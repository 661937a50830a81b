// Soak runs the generators for a long time on a node that churns and fails.
//
//	go run ./test/soak -duration 20m
//	go run ./test/soak -runtime containerd -duration 10m
//
// The second needs root and "make node-tools". Soak exits with 1 unless, once the
// faults stop, every cache, subscriber and informer comes to equal the runtime's
// state unaided, and heap and goroutines have stayed flat.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"github.com/plegkit/plegkit/evented"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/relist"
)

// config is one run.
type config struct {
	startNode func(ctx context.Context, pods int) (node, error)
	modes     []mode
	pods      int
	duration  time.Duration
	seed      uint64
	// patience is how long the generators get to catch up with a quiet node.
	patience time.Duration
}

// mode is one kind of generator.
type mode struct {
	name  string
	build func(pleg.EventRuntime, pleg.Options) (pleg.Generator, error)
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	config, err := parseFlags(args, stderr)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	}
	if err != nil {
		fmt.Fprintln(stderr, "soak:", err)
		return 2
	}
	// The generators would log every fault.
	if err := soak(klog.NewContext(ctx, logr.Discard()), config, stdout); err != nil {
		fmt.Fprintf(stderr, "FAIL (seed %d): %v\n", config.seed, err)
		return 1
	}
	fmt.Fprintln(stdout, "PASS")
	return 0
}

func parseFlags(args []string, stderr io.Writer) (config, error) {
	// Patience covers the longest back-off and the longest period, twice.
	c := config{patience: 80 * time.Second}
	flags := flag.NewFlagSet("soak", flag.ContinueOnError)
	flags.SetOutput(stderr)
	runtime := flags.String("runtime", "fake", "fake or containerd")
	modeName := flags.String("mode", "both", "evented, relist, or both side by side")
	flags.IntVar(&c.pods, "pods", 0, "pods of two containers (default 500 on the fake, 20 on containerd)")
	flags.DurationVar(&c.duration, "duration", time.Minute, "how long churn and faults last")
	flags.Uint64Var(&c.seed, "seed", 1, "seeds the choice of changes and faults, but not their interleaving")
	if err := flags.Parse(args); err != nil {
		return config{}, err
	}

	defaultPods := 500
	switch *runtime {
	case "fake":
		c.startNode = startFakeNode
	case "containerd":
		c.startNode, defaultPods = startContainerdNode, 20
	default:
		return config{}, fmt.Errorf("-runtime is %q, and must be fake or containerd", *runtime)
	}
	if c.pods == 0 {
		c.pods = defaultPods
	}
	for _, m := range []mode{
		{"evented", evented.New},
		{"relist", func(r pleg.EventRuntime, o pleg.Options) (pleg.Generator, error) { return relist.New(r, o) }},
	} {
		if *modeName == m.name || *modeName == "both" {
			c.modes = append(c.modes, m)
		}
	}
	switch {
	case len(c.modes) == 0:
		return config{}, fmt.Errorf("-mode is %q, and must be evented, relist or both", *modeName)
	case c.pods < 0:
		return config{}, errors.New("-pods must be positive")
	case c.duration < time.Second:
		return config{}, errors.New("-duration must be at least 1s")
	case flags.NArg() > 0:
		return config{}, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	return c, nil
}
