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

// PIDClient is an informer that wants PIDs. Its calls must pass its generator's limiter, and
// [pleg.Generator] has no method for that, so it goes along in the context of Observe.
type PIDClient struct {
	Reader ProcessReader
	// Attach is called within Observe, with the function that asks for a container's process.
	Attach func(request func(containerID string))
	// Take is called like an observer's functions. The process is zero if the call is slow or
	// has failed, and it may then come later. It may also be one that another client asked for.
	Take func(containerID string, process pleg.Process)
}

type pidClientKey struct{}

// WithPIDClient returns the context to pass to Observe.
func WithPIDClient(ctx context.Context, client *PIDClient) context.Context {
	return context.WithValue(ctx, pidClientKey{}, client)
}

// PIDClientOf returns the client in the context, or nil.
func PIDClientOf(ctx context.Context) *PIDClient {
	client, _ := ctx.Value(pidClientKey{}).(*PIDClient)
	return client
}
