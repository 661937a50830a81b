// Command plegctl watches the pods of a container runtime, and says what is
// wrong with one that stalls.
//
//	plegctl watch [--mode evented|relist] [-o table|json] [-n NAMESPACE] [--pod NAME] [-l SELECTOR] [--listen ADDR]
//	plegctl doctor [-o table|json] [--events]
//	plegctl version
//
// It finds the runtime as crictl does. With --demo it needs none.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/plegkit/plegkit/cmd/plegctl/internal/endpoint"
)

func main() {
	// A closed stdout is then an error to handle, and not the end of the process.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second Ctrl-C does not wait for the cleaning up.
	context.AfterFunc(ctx, stop)

	os.Exit(run(ctx, os.Args[1:], system{stdout: os.Stdout, stderr: os.Stderr, finder: endpoint.SystemFinder()}))
}
