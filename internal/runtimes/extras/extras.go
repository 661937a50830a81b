// Package extras finds the calls that a runtime has beyond [pleg.Runtime].
//
// A type assertion would miss them behind a wrapper, but a wrapper passes its context
// on. So a client calls [Offer] in its ListPodSandbox and [StreamContext] in its
// GetContainerEvents, and is found through any number of wrappers.
package extras

import (
	"context"
	"reflect"
	"sync/atomic"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/pleg"
)

// Versioner names the runtime.
type Versioner interface {
	Version(ctx context.Context) (*runtimeapi.VersionResponse, error)
}

// StatsLister lists containers' statistics.
type StatsLister interface {
	ListContainerStats(ctx context.Context, filter *runtimeapi.ContainerStatsFilter) ([]*runtimeapi.ContainerStats, error)
}

// ProcessReader reads a container's verbose status.
type ProcessReader interface {
	ContainerProcess(ctx context.Context, containerID string) (pleg.Process, error)
}

// SandboxProcessReader reads a verbose sandbox status, which calls that sandbox's
// shim and no other.
type SandboxProcessReader interface {
	SandboxProcess(ctx context.Context, sandboxID string) (pleg.Process, error)
}

// StatusReader reads the runtime's own conditions.
type StatusReader interface {
	Status(ctx context.Context) (*runtimeapi.RuntimeStatus, error)
}

// RealClient is a client that embeds [OnThisHost].
type RealClient interface{ isOnThisHost() }

// OnThisHost is embedded by a client of a real runtime, whose processes /proc may show.
type OnThisHost struct{}

func (OnThisHost) isOnThisHost() {}

// Finder knows a runtime, and the client behind it once that has offered itself.
type Finder struct {
	runtime pleg.Runtime
	offered atomic.Pointer[pleg.Runtime]
}

type finderKey struct{}

// NewFinder returns a finder that so far knows the runtime's own methods, and those of the
// client behind it unless that is nil.
func NewFinder(runtime, client pleg.Runtime) *Finder {
	f := &Finder{runtime: runtime}
	if client != nil {
		f.offered.Store(&client)
	}
	return f
}

// OnThisHost reports whether the runtime is a real one, and no fake in this process.
func (f *Finder) OnThisHost() bool {
	_, found := Find[RealClient](f)
	return found
}

// Context returns the context in which to call the runtime's ListPodSandbox.
func (f *Finder) Context(ctx context.Context) context.Context {
	return context.WithValue(ctx, finderKey{}, f)
}

// Offer makes the client's methods known to the caller's finder, if it has one.
func Offer(ctx context.Context, client pleg.Runtime) {
	if f, ok := ctx.Value(finderKey{}).(*Finder); ok {
		f.offered.Store(&client)
	}
}

// IsClient reports whether the reader is the runtime, or the client behind it.
func (f *Finder) IsClient(reader ProcessReader) bool {
	if !reflect.ValueOf(reader).Comparable() {
		return false
	}
	client, found := Find[ProcessReader](f)
	return found && client == reader
}

// Find returns the runtime as a T or, failing that, the client behind it.
func Find[T any](f *Finder) (found T, ok bool) {
	found, ok = f.runtime.(T)
	if ok {
		return found, true
	}
	if client := f.offered.Load(); client != nil {
		found, ok = (*client).(T)
	}
	return found, ok
}
