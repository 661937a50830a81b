package metrics_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/fakenode"
)

// scriptedWatcher refuses some PIDs, and hands over the callbacks of the others.
type scriptedWatcher struct {
	refusals map[int]pleg.UnwatchedReason
	watches  chan func(pleg.ProcessExit)
}

func (w scriptedWatcher) Watch(_ context.Context, _ string, process pleg.Process, exited func(pleg.ProcessExit)) error {
	if reason, refused := w.refusals[process.PID]; refused {
		return &pleg.UnwatchedError{Reason: reason, Err: errors.New("refused")}
	}
	w.watches <- exited
	return nil
}

func TestFollowsTheProcessWatcher(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		watcher := scriptedWatcher{
			refusals: map[int]pleg.UnwatchedReason{1: pleg.UnwatchedNotVisible, 2: pleg.UnwatchedNotVisible, 3: "MadeUp"},
			watches:  make(chan func(pleg.ProcessExit), 3),
		}
		r := newRigWith(t, fake.Options{}, pleg.Options{ProcessWatcher: watcher})
		for pid, pod := range r.AddPods(7, 1) {
			pod.Container("app").SetProcess(pleg.Process{PID: pid})
		}
		r.start()
		assertSeries(t, r.scrape(), map[string]float64{
			"plegkit_process_watcher_enabled":            1,
			"plegkit_watched_containers":                 3,
			"plegkit_unwatched_containers/NoPID":         1,
			"plegkit_unwatched_containers/NotVisible":    2,
			"plegkit_unwatched_containers/Unsupported":   1,
			"plegkit_unwatched_containers/Denied":        0,
			"plegkit_unwatched_containers/NoDescriptors": 0,
			"plegkit_problems/ProcessGone":               0,
			"plegkit_problems/ShimStuck":                 0,
		})

		(<-watcher.watches)(pleg.ProcessExit{})
		fakenode.Pass(15 * time.Second)
		assertSeries(t, r.scrape(), map[string]float64{"plegkit_problems/ProcessGone": 1, "plegkit_health_state/Degraded": 1})
	})
}

func TestWithoutAProcessWatcherNothingCountsAsUnwatched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.AddPods(2, 1)
		r.start()
		assertSeries(t, r.scrape(), map[string]float64{
			"plegkit_process_watcher_enabled": 0, "plegkit_watched_containers": 0, "plegkit_unwatched_containers/NoPID": 0,
		})
	})
}

func TestTheRuntimesVersionStaysShortText(t *testing.T) {
	for version, want := range map[string]string{
		"v2.1.4-k3s2":             "v2.1.4-k3s2",
		"v2\xff\x1b[2J\n":         `v2\xff\x1b[2J\n`,
		strings.Repeat("9", 5000): strings.Repeat("9", 61) + "...",
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRigWith(t, fake.Options{Version: version}, pleg.Options{})
			require.NotContains(t, r.families(), "plegkit_runtime_info", "the runtime has not been asked yet")
			r.start()
			assert.Equal(t, 1.0, r.scrape()["plegkit_runtime_info/containerd/"+want], want)
		})
	}
}
