package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"

	"google.golang.org/grpc/grpclog"

	"github.com/plegkit/plegkit/bench/internal/command"
	"github.com/plegkit/plegkit/bench/internal/result"
	"github.com/plegkit/plegkit/bench/internal/side"
)

// Main runs the suite on the sides as the command line asks (see --help), and
// exits: with 0 if every trial ran, whatever it measured, with 1 if one failed,
// and with 2 on wrong usage.
//
// Main starts the program again, without arguments, for each trial. Call it
// first thing in main, and always with the same sides.
func Main(sides ...Side) {
	if name, isChild := side.ChildName(); isChild {
		os.Exit(serveChild(name, sides))
	}
	// The fake's server would log each call that a killed side leaves unanswered.
	grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, os.Stderr))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := runSuite(ctx, os.Args, sides, os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

func runSuite(ctx context.Context, args []string, sides []Side, stdout, stderr io.Writer) int {
	described, err := describe(sides)
	if err != nil {
		fmt.Fprintln(stderr, "bench.Main:", err)
		return command.ExitUsage
	}
	return command.Run(ctx, args, described, stdout, stderr)
}

func describe(sides []Side) ([]result.Side, error) {
	if len(sides) == 0 {
		return nil, errors.New("no side was given")
	}
	validName := regexp.MustCompile(`^[\w.-]+$`)
	described := make([]result.Side, len(sides))
	for i, s := range sides {
		switch {
		case !validName.MatchString(s.Name):
			return nil, fmt.Errorf("the side name %q is not made of letters, digits, '.', '_' and '-'", s.Name)
		case indexOf(s.Name, sides) != i:
			return nil, fmt.Errorf("two sides are named %q", s.Name)
		case s.Run == nil:
			return nil, fmt.Errorf("the side %q has no Run", s.Name)
		}
		described[i] = result.Side{Name: s.Name, Baseline: s.Baseline, Evented: s.Evented, Role: s.role, Generator: s.generator}
	}
	return described, nil
}

func serveChild(name string, sides []Side) int {
	// Ctrl-C reaches the whole process group. It is the suite that ends its children.
	signal.Ignore(os.Interrupt)
	err := fmt.Errorf("no side is named %q this time", name)
	if i := indexOf(name, sides); i >= 0 {
		err = side.Serve(context.Background(), func(ctx context.Context, host *side.Host) error {
			return sides[i].Run(ctx, &Host{child: host})
		})
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return command.ExitFailed
	}
	return command.ExitOK
}

func indexOf(name string, sides []Side) int {
	return slices.IndexFunc(sides, func(s Side) bool { return s.Name == name })
}
