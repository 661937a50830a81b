//go:build unix

package suspend

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// HandleCtrlZ has SIGTSTP close the socket before it stops the process, until
// ctx ends. The generator opens the stream again when the process goes on.
func (r *Runtime) HandleCtrlZ(ctx context.Context) {
	stops, resumes := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(stops, syscall.SIGTSTP)
	signal.Notify(resumes, syscall.SIGCONT)
	go func() {
		defer signal.Stop(stops)
		defer signal.Stop(resumes)
		for {
			select {
			case <-ctx.Done():
				return
			case <-resumes: // Discard the SIGCONT that ends someone else's SIGSTOP.
			case <-stops:
				r.conn.WhileDisconnected(errSuspended, func() { stopProcess(ctx, stops, resumes) })
			}
		}
	}()
}

// stopProcess returns once the process has been stopped and resumed.
func stopProcess(ctx context.Context, stops, resumes <-chan os.Signal) {
	// A second Ctrl-Z, typed while the socket was closing, asks for the same stop.
	select {
	case <-stops:
	default:
	}
	// Once caught, SIGTSTP cannot be given its default action back in Go.
	if len(resumes) == 0 && syscall.Kill(os.Getpid(), syscall.SIGSTOP) != nil {
		return
	}
	select {
	case <-resumes:
	case <-ctx.Done():
	}
}
