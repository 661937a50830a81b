package patchbuild

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
)

// The exit codes of a builder.
const (
	exitOK     = 0
	exitFailed = 1
	exitUsage  = 2
)

// Progress prints one line for the user.
type Progress func(format string, args ...any)

// CLI is a builder's command line.
type CLI struct {
	// Flags are the builder's own. Their name starts each line of progress.
	Flags *flag.FlagSet
	// Output is the default of -o, which every builder has.
	Output string
	// Check judges the builder's own flags once they are parsed.
	Check func() error
	// Build writes the program to output.
	Build func(ctx context.Context, output string, progress Progress) error
}

// Run parses args, builds, and returns the exit code.
func (c CLI) Run(ctx context.Context, args []string, stderr io.Writer) int {
	c.Flags.SetOutput(stderr)
	output := c.Flags.String("o", c.Output, "write the program to this `file`")
	switch err := c.Flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		return exitOK
	case err != nil:
		return exitUsage
	}

	progress := func(format string, args ...any) {
		_, _ = fmt.Fprintf(stderr, "%s: %s\n", c.Flags.Name(), fmt.Sprintf(format, args...))
	}
	if err := c.checkUsage(*output); err != nil {
		progress("%v", err)
		return exitUsage
	}
	if err := c.Build(ctx, *output, progress); err != nil {
		if ctx.Err() != nil {
			err = errors.New("interrupted")
		}
		progress("%v", err)
		return exitFailed
	}
	return exitOK
}

func (c CLI) checkUsage(output string) error {
	switch {
	case c.Flags.NArg() > 0:
		return fmt.Errorf("unexpected argument %q", c.Flags.Arg(0))
	case output == "":
		return errors.New("-o is empty: want the file to write")
	}
	return c.Check()
}

// Main calls run with a context that a signal ends, and exits with its code.
func Main(run func(ctx context.Context, args []string, stderr io.Writer) int) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := run(ctx, os.Args[1:], os.Stderr)
	stop()
	os.Exit(code)
}
