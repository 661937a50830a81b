package adapter

import (
	"context"
	"time"

	statsapi "k8s.io/kubelet/pkg/apis/stats/v1alpha1"
	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"
	serverstats "k8s.io/kubernetes/pkg/kubelet/server/stats"

	"github.com/plegkit/plegkit/kubelet/adapter/internal/service"
)

// ForHousekeeping returns the kubelet's runtime cache with lists that fail at once in
// a stall. Housekeeping reads it on the sync loop's goroutine, and after an error does
// nothing until its next turn. Its only other reader is the page /runningpods.
// Without [Adapter.WrapRuntimeService] it changes nothing.
func ForHousekeeping(cache kubecontainer.RuntimeCache) kubecontainer.RuntimeCache {
	return housekeepingCache{cache: cache}
}

// housekeepingCache marks only these two calls, as housekeeping also hands its context
// to pod workers.
type housekeepingCache struct{ cache kubecontainer.RuntimeCache }

func (h housekeepingCache) GetPods(ctx context.Context) ([]*kubecontainer.Pod, error) {
	return h.cache.GetPods(service.Droppable(ctx))
}

func (h housekeepingCache) ForceUpdateIfOlder(ctx context.Context, t time.Time) error {
	return h.cache.ForceUpdateIfOlder(service.Droppable(ctx), t)
}

// ForScrapes returns the statistics for the collectors of /metrics, with a ListPodStats
// that fails at once in a stall. The page then lacks those series, but answers. Without
// [Adapter.WrapRuntimeService] it changes nothing.
func ForScrapes(stats serverstats.Provider) serverstats.Provider { return scrapedStats{stats} }

type scrapedStats struct{ serverstats.Provider }

func (s scrapedStats) ListPodStats(ctx context.Context) ([]statsapi.PodStats, error) {
	return s.Provider.ListPodStats(service.Droppable(ctx))
}
