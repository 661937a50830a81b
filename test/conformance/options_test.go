package conformance

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/plegkit/plegkit/cri"
	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
)

func TestSenselessOptionIsNamed(t *testing.T) {
	type senseless struct {
		options pleg.Options
		named   string
	}
	onBothForEach(t, map[string]senseless{
		"negative period":       {pleg.Options{Period: -1}, "Period"},
		"negative max period":   {pleg.Options{MaxPeriod: -1}, "MaxPeriod"},
		"max period too short":  {pleg.Options{Period: 5 * time.Second, MaxPeriod: time.Second}, "MaxPeriod"},
		"negative inspect":      {pleg.Options{InspectTimeout: -1}, "InspectTimeout"},
		"negative call timeout": {pleg.Options{CallTimeout: -1}, "CallTimeout"},
		"negative threshold":    {pleg.Options{HealthThreshold: -1}, "HealthThreshold"},
		"negative window":       {pleg.Options{Window: -1}, "Window"},
		"negative max calls":    {pleg.Options{MaxCalls: -1}, "MaxCalls"},
		"max calls too few":     {pleg.Options{Window: 8, MaxCalls: 4}, "MaxCalls"},
		"overflowing timeout":   {pleg.Options{CallTimeout: math.MaxInt64}, "CallTimeout"},
		"overflowing window":    {pleg.Options{Window: math.MaxInt}, "Window"},
		"negative buffer":       {pleg.Options{SubscriberBuffer: -1}, "SubscriberBuffer"},
	}, func(t *testing.T, n *node, c senseless) {
		gen, err := n.newGenerator(n.watched, c.options)
		var optionErr *pleg.OptionError
		require.ErrorAs(t, err, &optionErr)
		assert.Equal(t, c.named, optionErr.Option)
		assert.Nil(t, gen)
	})
}

func TestNilRuntimeIsRefused(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		for _, runtime := range []pleg.EventRuntime{nil, (*cri.Client)(nil)} {
			_, err := n.newGenerator(runtime, pleg.Options{})
			assert.ErrorContains(t, err, "the runtime is nil")
		}
	})
}

func TestGenerousOptionsWork(t *testing.T) {
	onBoth(t, func(_ *testing.T, n *node) {
		pod, _, _ := n.addPod()
		n.settleWith(pleg.Options{
			InspectTimeout: time.Hour, CallTimeout: 24 * time.Hour, HealthThreshold: 30 * 24 * time.Hour,
			Window: 100_000, SubscriberBuffer: 1_000_000,
		})
		n.requireOnTime(pod)
		n.requireState(pleg.HealthHealthy)
	})
}

func TestPeriodIsThePauseBetweenLists(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		n.inject(containerList, fake.Fault{Delay: time.Second})
		n.start(pleg.Options{Period: 4 * time.Second, MaxPeriod: 4 * time.Second})
		n.pass(49 * time.Second)
		assert.Equal(t, 10, n.Calls(pleg.CallListContainers).Total)
	})
}

func TestTimeoutOptions(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, app, _ := n.addPod()
		n.settleWith(pleg.Options{InspectTimeout: 500 * time.Millisecond, CallTimeout: 5 * time.Second, HealthThreshold: 20 * time.Second})
		n.inject(fake.Match{ID: app.ID()}, fake.Fault{Hang: true, Times: 1})
		app.Exit(1)
		got := n.readNow(pod.UID(), time.Minute)
		require.ErrorIs(t, got.err, pleg.ErrStuck)
		assert.InDelta(t, 500*time.Millisecond, got.took, float64(slack))
		assert.Equal(t, types{died}, n.after(7*time.Second).of(app))

		n.Down()
		n.pass(21 * time.Second)
		n.requireState(pleg.HealthUnhealthy)
	})
}

func TestClockOptionIsTheOnlySourceOfTime(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		clock := clocktesting.NewFakeClock(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))
		_, app, _ := n.addPod()
		n.InjectStream(fake.StreamFault{Drop: 1})
		n.Restart() // Forgets the events so far.
		n.settleWith(pleg.Options{Clock: clock})

		app.Exit(1)
		require.Empty(t, n.after(time.Hour))
		n.requireState(pleg.HealthHealthy)

		clock.Step(period + slack)
		got := n.after(0)
		require.Equal(t, types{died}, got.types())
		assert.WithinDuration(t, clock.Now(), got[0].Time, time.Millisecond)
	})
}
