// Command build-containerd builds a containerd in which one container's update
// stalls no other. It vendors containerd in a scratch folder, applies the patch for
// that release and compiles the daemon. Run it at the top of a plegkit checkout:
//
//	go run ./containerd/cmd/build-containerd -containerd-version 2.3
//
// It needs go and git on PATH.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/plegkit/plegkit/internal/patchbuild"
)

func main() { patchbuild.Main(run) }

func run(ctx context.Context, args []string, stderr io.Writer) int {
	minors := strings.Join(slices.Sorted(maps.Keys(releases())), ", ")
	flags := flag.NewFlagSet("build-containerd", flag.ContinueOnError)
	minor := flags.String("containerd-version", defaultMinor, "build this minor `release` of containerd: one of "+minors)
	cli := patchbuild.CLI{
		Flags:  flags,
		Output: "bin/containerd-patched",
		Check: func() error {
			if _, ok := releases()[*minor]; !ok {
				return fmt.Errorf("-containerd-version is %q: want one of %s", *minor, minors)
			}
			return nil
		},
		Build: func(ctx context.Context, output string, progress patchbuild.Progress) error {
			build, err := plan(ctx, *minor, progress)
			if err != nil {
				return err
			}
			return build.Run(ctx, output)
		},
	}
	return cli.Run(ctx, args, stderr)
}
