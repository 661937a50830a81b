package extras

import (
	"context"
	"time"

	"github.com/plegkit/plegkit/internal/runtimes"
	"github.com/plegkit/plegkit/pleg"
)

// Informer is how an informer leaves its calls and timers to its generator.
// [pleg.Generator] has no method for that, so it goes along in the context of Observe.
type Informer struct {
	// Reader is nil unless it wants PIDs.
	Reader ProcessReader
	// ResyncPeriod is how often it wants each running container's status, and zero for never.
	ResyncPeriod time.Duration

	// Attach is called within Observe.
	Attach func(Engine)
	// TakeProcess is called like an observer's functions. The process is zero if the call is slow
	// or has failed, and it may then come later. It may also be one that another asked for.
	TakeProcess func(containerID string, process pleg.Process)
	// Expire is called after each step's observers. It returns how soon it must be called
	// again, or zero.
	Expire func() time.Duration
	// Backlog describes the calls that wait for its handler.
	Backlog func() pleg.SubscriberReport
}

// Engine is what an informer may ask of its generator.
type Engine struct {
	RequestProcess func(containerID string)
	Traits         func() runtimes.Traits
}

type informerKey struct{}

// WithInformer returns the context to pass to Observe.
func WithInformer(ctx context.Context, informer *Informer) context.Context {
	return context.WithValue(ctx, informerKey{}, informer)
}

// InformerOf returns the informer in the context, or nil.
func InformerOf(ctx context.Context) *Informer {
	informer, _ := ctx.Value(informerKey{}).(*Informer)
	return informer
}
