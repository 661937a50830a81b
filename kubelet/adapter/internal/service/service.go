// Package service stands between a kubelet and its CRI client, and keeps one
// locked container from freezing the kubelet. It imports nothing of
// k8s.io/kubernetes, so it fits any release.
package service

import (
	internalapi "k8s.io/cri-api/pkg/apis"
	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/kubelet/adapter/internal/stall"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/updateguard"
)

// Options is what a wrapped service works with.
type Options struct {
	// Generator watches the same runtime, and Stall that generator.
	Generator pleg.Generator
	Stall     *stall.Watcher
	// Guard is nil if updates go unguarded.
	Guard *updateguard.Guard
	Clock clock.Clock
}

// Wrap returns the runtime service for the kubelet to use in runtime's place.
func Wrap(runtime internalapi.RuntimeService, options Options) internalapi.RuntimeService {
	if options.Guard != nil {
		runtime = guarded{RuntimeService: runtime, guard: options.Guard}
	}
	return lists{RuntimeService: runtime, options: options}
}
