package extras

import (
	"context"
	"sync/atomic"

	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

// Verbose asks a client to make one ContainerStatus call verbose, and takes the process that
// it shows. So a PID costs no second call, and a wrapper still sees the status go by.
type Verbose struct {
	containerID string
	process     atomic.Pointer[pleg.Process]
}

type verboseKey struct{}

// WithVerbose returns the context in which to read that container's status.
func WithVerbose(ctx context.Context, containerID string) (context.Context, *Verbose) {
	verbose := &Verbose{containerID: containerID}
	return context.WithValue(ctx, verboseKey{}, verbose), verbose
}

// VerboseFor returns nil unless the client should make that container's status verbose.
func VerboseFor(ctx context.Context, containerID string) *Verbose {
	if verbose, ok := ctx.Value(verboseKey{}).(*Verbose); ok && verbose.containerID == containerID {
		return verbose
	}
	return nil
}

// Take keeps the process of a verbose reply, and nothing else of its info. It ignores info
// that makes no sense, for which the status must not fail.
func (v *Verbose) Take(info map[string]string) {
	if process, err := reply.ProcessOf(info); err == nil {
		v.process.Store(&process)
	}
}

// Process returns what was taken, or nil.
func (v *Verbose) Process() *pleg.Process { return v.process.Load() }
