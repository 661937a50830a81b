package extras

import "context"

// PodWorkers is how a kubelet tells its generator which pods are being synced. Like an
// [Informer], it goes along in the context of Observe, which fills it in.
type PodWorkers struct {
	SetSyncing func(podUID string, syncing bool)
}

type podWorkersKey struct{}

// WithPodWorkers returns the context to pass to Observe.
func WithPodWorkers(ctx context.Context, workers *PodWorkers) context.Context {
	return context.WithValue(ctx, podWorkersKey{}, workers)
}

// PodWorkersOf returns the workers in the context, or nil.
func PodWorkersOf(ctx context.Context) *PodWorkers {
	workers, _ := ctx.Value(podWorkersKey{}).(*PodWorkers)
	return workers
}
