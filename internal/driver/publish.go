package driver

import (
	"time"

	"github.com/plegkit/plegkit/cache"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/fanout"
	"github.com/plegkit/plegkit/pleg"
)

// Cache is what Publish needs of a [cache.Writer].
type Cache interface {
	Set(podUID string, entry cache.Entry)
	Delete(podUID string)
	Refresh(podUIDs []string, t time.Time)
	RefreshAbsent(t time.Time)
}

// Publish writes each pod to the cache and then sends its events. Absence is
// refreshed last, so that a new pod never reads as absent.
func Publish(ready *step.Ready, to Cache, send func(fanout.Update, []pleg.Event)) {
	for _, write := range ready.Pods {
		if write.Update.Gone {
			to.Delete(write.Update.Pod.UID)
		} else {
			to.Set(write.Update.Pod.UID, write.Entry)
		}
		send(write.Update, write.Events)
	}
	if len(ready.Refreshed) > 0 {
		to.Refresh(ready.Refreshed, ready.ListedAt)
	}
	if ready.ListedNode {
		to.RefreshAbsent(ready.ListedAt)
	}
}
