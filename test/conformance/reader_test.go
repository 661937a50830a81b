package conformance

import (
	"context"
	"slices"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
)

// reading is the outcome of a read of the cache.
type reading struct {
	status *pleg.PodStatus
	err    error
	took   time.Duration
}

type readFunc func(ctx context.Context, podUID string, t time.Time) (*pleg.PodStatus, error)

// beginRead asks, in the background, for a status newer than this instant.
func (n *node) beginRead(read readFunc, uid string, limit time.Duration) <-chan reading {
	since, done := time.Now(), make(chan reading, 1)
	go func() {
		ctx, cancel := context.WithTimeout(n.t.Context(), limit)
		defer cancel()
		status, err := read(ctx, uid, since)
		done <- reading{status: status, err: err, took: time.Since(since)}
	}()
	synctest.Wait()
	return done
}

// readNow is GetNewerThan as of this instant.
func (n *node) readNow(uid string, limit time.Duration) reading {
	return <-n.beginRead(n.gen.Cache().GetNewerThan, uid, limit)
}

// fresh requires GetNewerThan to succeed without waiting for the period.
func (n *node) fresh(uid string) *pleg.PodStatus {
	n.t.Helper()
	got := n.readNow(uid, pacedRead)
	require.NoError(n.t, got.err)
	return got.status
}

// cached requires Get to succeed.
func (n *node) cached(uid string) *pleg.PodStatus {
	n.t.Helper()
	status, err := n.gen.Cache().Get(uid)
	require.NoError(n.t, err)
	return status
}

// in returns a container as a pod's status has it.
func (n *node) in(status *pleg.PodStatus, container *fake.Container) pleg.Container {
	n.t.Helper()
	i := slices.IndexFunc(status.Containers, func(c pleg.Container) bool { return c.ID == container.ID() })
	require.GreaterOrEqual(n.t, i, 0, "the status lacks container %s", container.Name())
	return status.Containers[i]
}

// requireBlames requires that err says which call on which container of the pod is at
// fault, and returns for how long.
func (n *node) requireBlames(err error, pod *fake.Pod, item identified) time.Duration {
	n.t.Helper()
	var inspect *pleg.InspectError
	require.ErrorAs(n.t, err, &inspect)
	call, ref := pleg.CallPodSandboxStatus, pleg.ContainerRef{ID: item.ID(), Sandbox: true}
	if container, ok := item.(*fake.Container); ok {
		call, ref = pleg.CallContainerStatus, pleg.ContainerRef{ID: item.ID(), Name: container.Name()}
	}
	require.Equal(n.t, pod.Ref(), inspect.Pod)
	require.Equal(n.t, ref, inspect.Container)
	require.Equal(n.t, call, inspect.Call)
	return inspect.Age
}
