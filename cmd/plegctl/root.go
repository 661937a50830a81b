package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/plegkit/plegkit/cmd/plegctl/internal/endpoint"
	"github.com/plegkit/plegkit/internal/view/printable"
)

// The exit codes are those of a node-problem-detector plugin.
const (
	exitOK      = 0
	exitProblem = 1
	exitUsage   = 2
)

// system is all that plegctl takes from the machine, so that tests supply it.
type system struct {
	stdout, stderr io.Writer
	finder         endpoint.Finder
}

// usageError is a mistake of the user's, and names its own remedy.
type usageError struct{ error }

// errReported ends a command that has printed its problem already.
var errReported = errors.New("problem reported")

func run(ctx context.Context, args []string, sys system) int {
	root := newRootCommand(sys)
	root.SetArgs(append([]string{}, args...)) // Given nil, cobra reads os.Args.
	parsed := false
	root.PersistentPreRun = func(*cobra.Command, []string) { parsed = true }

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitOK
	}
	if errors.Is(err, errReported) {
		return exitProblem
	}
	if !parsed {
		err = usageError{fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())}
	}
	_, _ = fmt.Fprintln(sys.stderr, "plegctl:", printable.Text(err.Error()))
	if errors.As(err, new(usageError)) {
		return exitUsage
	}
	return exitProblem
}

func newRootCommand(sys system) *cobra.Command {
	root := &cobra.Command{
		Use:   "plegctl",
		Short: "Watch the pods of a container runtime, and find what stalls it",
		Long: `plegctl watches the pods of a CRI container runtime, and finds what stalls it.
It only reads.

It finds the runtime as crictl does: --runtime-endpoint, then
CONTAINER_RUNTIME_ENDPOINT, then crictl's config file, then the usual sockets.`,
		Example: "  plegctl watch --demo\n  sudo plegctl doctor",
		Version: thisBuild().Version,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return cmd.Help()
		},
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetOut(sys.stdout)
	root.SetErr(sys.stderr)

	target := &target{finder: sys.finder}
	target.addFlags(root.PersistentFlags())
	root.AddCommand(newWatchCommand(sys, target), newDoctorCommand(sys, target), newVersionCommand(sys))
	return root
}

// choice is a flag that takes one of a few words.
type choice struct {
	value   string
	allowed []string
}

// addChoice adds a flag whose default is the first of the allowed words.
func addChoice(cmd *cobra.Command, name, shorthand, usage string, allowed ...string) *choice {
	c := &choice{value: allowed[0], allowed: allowed}
	cmd.Flags().VarP(c, name, shorthand, usage)
	// It fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp))
	return c
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return strings.Join(c.allowed, "|") }

func (c *choice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		return errors.New("use " + strings.Join(c.allowed, " or "))
	}
	c.value = value
	return nil
}

const outputJSON = "json"

func addOutputFlag(cmd *cobra.Command) *choice {
	return addChoice(cmd, "output", "o", "output format", "table", outputJSON)
}
