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
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
)

type options struct {
	output string
	// version is empty for the one in go.mod.
	version string
	// module, if set, is a folder to write the module to instead of compiling.
	module string
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := run(ctx, os.Args[1:], os.Stderr)
	stop()
	os.Exit(code)
}

func run(ctx context.Context, args []string, stderr io.Writer) int {
	var opts options
	flags := flag.NewFlagSet("build-kubelet", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.StringVar(&opts.output, "o", "../bin/kubelet", "write the kubelet to this `file`")
	flags.StringVar(&opts.version, "kubernetes-version", "", "build this Kubernetes `release` instead of the one in go.mod: a minor such as v1.36 means its tested release")
	flags.StringVar(&opts.module, "write-module", "", "compile nothing, but write the kubelet module for that release to this new `folder`")
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		return 0
	case err != nil:
		return 2
	}

	progress := func(format string, args ...any) { _, _ = fmt.Fprintf(stderr, "build-kubelet: "+format+"\n", args...) }
	switch {
	case flags.NArg() > 0:
		progress("unexpected argument %q", flags.Arg(0))
		return 2
	case opts.output == "":
		progress("-o is empty: want the file to write")
		return 2
	case opts.version != "" && !releasePattern.MatchString(opts.version):
		progress("-kubernetes-version is %q: want a release such as v1.37.2", opts.version)
		return 2
	}
	if err := build(ctx, opts, progress); err != nil {
		if ctx.Err() != nil {
			err = errors.New("interrupted")
		}
		progress("%v", err)
		return 1
	}
	return 0
}
