// Package fakenode helps to test with a generator on the fake runtime, in the fake
// time of a testing/synctest bubble.
package fakenode

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/klog/v2"

	"github.com/plegkit/plegkit/fake"
)

const (
	// stopLimit is how long a function may run on after its context has ended.
	stopLimit = 5 * time.Second
	// untilSteps is how many times Until asks before its limit.
	untilSteps = 500
)

// Quiet returns a context that ends with the test, and discards logs.
func Quiet(t *testing.T) context.Context { return klog.NewContext(t.Context(), logr.Discard()) }

// Run runs the functions side by side until stop is called, or the test ends. The
// test fails if one returns an error, or is slow to stop.
func Run(t *testing.T, ctx context.Context, runs ...func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	for _, run := range runs {
		running.Go(func() { assert.NoError(t, run(ctx)) })
	}
	returned := make(chan struct{})
	go func() {
		running.Wait()
		close(returned)
	}()
	stop = func() {
		cancel()
		select {
		case <-returned:
		case <-time.After(stopLimit):
			assert.Fail(t, "Run has not returned")
		}
	}
	t.Cleanup(stop)
	return stop
}

// Pass lets fake time go by, and all that is due by then happen.
func Pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// Until lets fake time pass until done is true, and returns how long that took.
func Until(t *testing.T, limit time.Duration, what string, done func() bool) time.Duration {
	t.Helper()
	begin := time.Now()
	synctest.Wait()
	for !done() {
		require.Less(t, time.Since(begin), limit, "still waiting for %s", what)
		Pass(limit / untilSteps)
	}
	return time.Since(begin)
}

// Inject is [fake.Runtime.Inject] for a fault that must not outlive the test.
func Inject(t *testing.T, runtime *fake.Runtime, match fake.Match, fault fake.Fault) (lift func()) {
	lift = runtime.Inject(match, fault)
	t.Cleanup(lift)
	return lift
}
