package suite

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/plegkit/plegkit/bench/internal/side"
)

// listsAt costs the PLEG 2 ms and the runtime 3 ms a list.
func listsAt(seconds ...float64) []side.List {
	lists := make([]side.List, len(seconds))
	for i, at := range seconds {
		lists[i] = side.List{
			Time:       time.Unix(0, int64(at*1e9)),
			Usage:      side.Usage{CPU: time.Duration(i) * 2 * time.Millisecond},
			RuntimeCPU: time.Duration(i) * 3 * time.Millisecond,
		}
	}
	return lists
}

func TestTheWindowOpensWhenThePeriodHasStoppedGrowing(t *testing.T) {
	w := steadyWindow(listsAt(0, 1, 3, 7, 15, 25, 35))
	assert.Equal(t, 2, w.periods())
	assert.Equal(t, 20*time.Second, w.span())
	assert.InDelta(t, 0.002, w.perList(plegCPU).Number, 1e-9)
	assert.InDelta(t, 0.0005, w.perSecond(totalCPU).Number, 1e-9)
}

func TestJitterDoesNotReopenTheWindow(t *testing.T) {
	assert.Equal(t, 4, steadyWindow(listsAt(0, 1.02, 2.03, 3.1, 4.1)).periods())
}

func TestAWindowIsLongEnoughOnlyAtTheFullPeriod(t *testing.T) {
	longEnough := func(seconds ...float64) bool { return steadyWindow(listsAt(seconds...)).longEnough(time.Second) }
	assert.False(t, longEnough(0, 1, 2, 3))
	assert.True(t, longEnough(0, 1, 2, 3, 4, 5, 6, 7, 8))
	assert.False(t, longEnough(0, 1, 3, 7, 15, 31, 63), "the period may grow again")
	assert.True(t, longEnough(31, 63, 123))
}
