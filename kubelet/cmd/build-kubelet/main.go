// Command build-kubelet builds a kubelet that runs on plegkit. It vendors
// k8s.io/kubernetes in a scratch folder, applies the patch for that release and
// compiles the result. Run it in the kubelet folder of a plegkit checkout:
//
//	go run ./cmd/build-kubelet -o ../bin/kubelet
//
// It needs go and git on PATH.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"

	"github.com/plegkit/plegkit/internal/patchbuild"
)

type options struct {
	// version is empty for the one in go.mod.
	version string
	// module, if set, is a folder to write the module to instead of compiling.
	module string
}

func main() { patchbuild.Main(run) }

func run(ctx context.Context, args []string, stderr io.Writer) int {
	var opts options
	flags := flag.NewFlagSet("build-kubelet", flag.ContinueOnError)
	flags.StringVar(&opts.version, "kubernetes-version", "", "build this Kubernetes `release` instead of the one in go.mod: a minor such as v1.36 means its tested release")
	flags.StringVar(&opts.module, "write-module", "", "compile nothing, but write the kubelet module for that release to this new `folder`")
	cli := patchbuild.CLI{Flags: flags, Output: "../bin/kubelet", Check: opts.check, Build: opts.build}
	return cli.Run(ctx, args, stderr)
}

func (o *options) check() error {
	if o.version != "" && !releasePattern.MatchString(o.version) {
		return fmt.Errorf("-kubernetes-version is %q: want a release such as v1.37.2", o.version)
	}
	return nil
}
