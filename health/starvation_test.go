package health_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/health"
	"github.com/plegkit/plegkit/pleg"
)

// lateClock has each timer noticed some time after it fired, as under a CPU limit.
type lateClock struct {
	clock.RealClock
	delay time.Duration
}

type lateTimer struct {
	*time.Timer
	fired chan time.Time
	delay time.Duration
}

func (c lateClock) NewTimer(d time.Duration) clock.Timer {
	fired := make(chan time.Time, 1)
	return lateTimer{time.AfterFunc(d+c.delay, func() { fired <- time.Now().Add(-c.delay) }), fired, c.delay}
}

func (t lateTimer) C() <-chan time.Time        { return t.fired }
func (t lateTimer) Reset(d time.Duration) bool { return t.Timer.Reset(d + t.delay) }

func TestAStarvedDiagnosisBlamesNobody(t *testing.T) {
	for name, test := range map[string]struct {
		delay time.Duration
		fault fake.Fault
		want  []pleg.Reason
	}{
		"calls seem to hang":         {200 * time.Millisecond, fake.Fault{Hang: true}, []pleg.Reason{health.ReasonStarved}},
		"an error is still one":      {200 * time.Millisecond, fake.Fault{Delay: 2 * time.Second, Err: errors.New("broken")}, []pleg.Reason{pleg.ReasonStatusFailing}},
		"all answer in time":         {200 * time.Millisecond, fake.Fault{Delay: 1900 * time.Millisecond}, []pleg.Reason{}},
		"a machine that's just busy": {20 * time.Millisecond, fake.Fault{Hang: true}, []pleg.Reason{pleg.ReasonStatusStuck}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				runtime := fake.New(fake.Options{})
				runtime.Inject(fake.Match{ID: runtime.AddPods(110, 1)[0].Container("app").ID()}, test.fault)

				d, err := health.Diagnose(t.Context(), runtime, health.DiagnoseOptions{Clock: lateClock{delay: test.delay}})

				assert.NoError(t, err)
				assert.Equal(t, test.want, reasons(d.Problems))
			})
		})
	}
}
