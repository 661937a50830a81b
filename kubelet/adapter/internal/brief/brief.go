// Package brief spares those who want only a generator's problems the cost of its
// health report, which visits every container under the generator's lock. It
// imports nothing of k8s.io/kubernetes, so it fits any release.
package brief

import (
	"context"
	"sync/atomic"

	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/pleg"
)

// Wrap returns gen with a report that has only its time and state while gen is
// healthy, and so has no problems. It observes gen for as long as that lasts.
func Wrap(gen pleg.Generator, clock clock.PassiveClock) pleg.Generator {
	g := &generator{Generator: gen, clock: clock}
	gen.Observe(context.Background(), pleg.Observer{
		HealthChanged: func(state pleg.HealthState) { g.healthy.Store(state == pleg.HealthHealthy) },
	})
	return g
}

type generator struct {
	pleg.Generator
	clock   clock.PassiveClock
	healthy atomic.Bool
}

func (g *generator) Health() pleg.Report {
	if g.healthy.Load() {
		return pleg.Report{Time: g.clock.Now(), State: pleg.HealthHealthy}
	}
	return g.Generator.Health()
}
