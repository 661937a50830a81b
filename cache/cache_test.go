package cache_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/cache"
	"github.com/plegkit/plegkit/pleg"
)

func statusOf(uid string) *pleg.PodStatus {
	return &pleg.PodStatus{PodRef: pleg.PodRef{UID: uid, Name: "web"}}
}

type read struct {
	status *pleg.PodStatus
	err    error
}

type getter func(context.Context, string, time.Time) (*pleg.PodStatus, error)

// begin starts a read and lets it get as far as it can.
func begin(ctx context.Context, get getter, uid string, t time.Time) chan read {
	done := make(chan read, 1)
	go func() {
		status, err := get(ctx, uid, t)
		done <- read{status, err}
	}()
	synctest.Wait()
	return done
}

func TestAMissIsAnEmptyStatus(t *testing.T) {
	reader, writer := cache.New(cache.Options{})
	writer.Set("b", cache.Entry{})
	writer.Set("a", cache.Entry{Status: statusOf("a")})
	writer.Set("gone", cache.Entry{Status: statusOf("gone")})
	writer.Delete("gone")

	status, err := reader.Get("gone")

	require.NoError(t, err)
	assert.Equal(t, &pleg.PodStatus{PodRef: pleg.PodRef{UID: "gone"}}, status)
	assert.Equal(t, []*pleg.PodStatus{statusOf("a"), {PodRef: pleg.PodRef{UID: "b"}}}, reader.List())
}

func TestFreshnessIsPerPodAndStrictlyAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := cache.New(cache.Options{})
		asked := time.Now()
		writer.Set("a", cache.Entry{Status: statusOf("a"), FreshAsOf: asked})
		writer.Set("b", cache.Entry{Status: statusOf("b"), FreshAsOf: asked})
		a, b := begin(t.Context(), reader.GetNewerThan, "a", asked), begin(t.Context(), reader.GetNewerThan, "b", asked)
		absent := begin(t.Context(), reader.GetNewerThan, "absent", asked)
		assert.Empty(t, a)

		writer.Refresh([]string{"a", "absent"}, asked.Add(1))
		assert.Equal(t, read{status: statusOf("a")}, <-a)
		synctest.Wait()
		assert.Empty(t, absent)

		writer.RefreshAbsent(asked.Add(1))
		require.NoError(t, (<-absent).err)
		synctest.Wait()
		assert.Empty(t, b)
	})
}

func TestFreshnessNeverGoesBack(t *testing.T) {
	reader, writer := cache.New(cache.Options{})
	now := time.Now()
	writer.Set("a", cache.Entry{FreshAsOf: now})
	writer.RefreshAbsent(now)
	writer.Refresh([]string{"a"}, now.Add(-time.Hour))
	writer.RefreshAbsent(now.Add(-time.Hour))
	writer.Close()

	for _, uid := range []string{"a", "absent"} {
		_, err := reader.GetNewerThan(t.Context(), uid, now.Add(-time.Second))
		assert.NoError(t, err, uid)
	}
}

func TestAWaitAsksForAListOnceItsTimeHasPassed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		asks := make(chan time.Time, 10)
		reader, writer := cache.New(cache.Options{OnWait: func(_ string, t time.Time) { asks <- t }})
		future := time.Now().Add(time.Minute)
		begin(t.Context(), reader.GetNewerThan, "a", future)
		assert.Empty(t, asks)

		assert.Equal(t, future, <-asks)
		assert.True(t, time.Now().After(future))

		writer.Set("a", cache.Entry{})
		assert.Equal(t, future, <-asks, "a change that does not satisfy the reader makes it ask again")
	})
}

func TestAStuckPodAnswersUnlessTheReaderWaitsOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := cache.New(cache.Options{})
		ctx, cancel := context.WithCancel(t.Context())
		asked := time.Now()
		hasty := begin(ctx, reader.GetNewerThan, "a", asked)
		givesUp := begin(ctx, reader.WaitNewerThan, "a", asked)
		patient := begin(t.Context(), reader.WaitNewerThan, "a", asked)

		writer.Set("a", cache.Entry{Status: statusOf("a"), Err: &pleg.InspectError{Age: time.Second, Err: pleg.ErrStuck}})
		got := <-hasty
		assert.Equal(t, statusOf("a"), got.status)
		require.ErrorIs(t, got.err, pleg.ErrStuck)

		time.Sleep(time.Minute)
		cancel()
		got = <-givesUp
		require.ErrorIs(t, got.err, context.Canceled)
		var inspectErr *pleg.InspectError
		require.ErrorAs(t, got.err, &inspectErr)
		assert.Equal(t, time.Minute+time.Second, inspectErr.Age)

		writer.Set("a", cache.Entry{Status: statusOf("a"), FreshAsOf: time.Now()})
		assert.Equal(t, read{status: statusOf("a")}, <-patient)
	})
}

func TestCloseReleasesReaders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := cache.New(cache.Options{})
		writer.Set("a", cache.Entry{Status: statusOf("a")})
		before := begin(t.Context(), reader.GetNewerThan, "a", time.Now())

		writer.Close()

		for _, done := range []chan read{before, begin(t.Context(), reader.WaitNewerThan, "a", time.Now())} {
			got := <-done
			assert.Equal(t, statusOf("a"), got.status)
			assert.ErrorIs(t, got.err, pleg.ErrStopped)
		}
	})
}
