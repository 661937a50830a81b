package announce

import (
	"maps"
	"time"
)

// The kubelet's recorder drops an object's warnings past a burst of 25 and one in
// five minutes, whoever sent them. Ours must leave room for the kubelet's own.
const (
	burst       = 10
	refillEvery = 10 * time.Minute
)

// limiter is a token bucket for each object. It holds when each will be full.
type limiter map[objectKey]time.Time

func (l limiter) allow(object objectKey, now time.Time) bool {
	untilFull := max(l[object].Sub(now), 0) + refillEvery
	if untilFull > burst*refillEvery {
		return false
	}
	l[object] = now.Add(untilFull)
	return true
}

func (l limiter) forget(now time.Time) {
	maps.DeleteFunc(l, func(_ objectKey, fullAt time.Time) bool { return fullAt.Before(now) })
}
