package conformance

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/pleg"
)

func TestHookResultIsCachedBesideTheStatus(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		pod, app, _ := n.addPod()
		n.settleWith(pleg.Options{StatusHook: func(_ context.Context, pod pleg.PodRef, s *runtimeapi.ContainerStatus) (any, error) {
			return fmt.Sprintf("%s/%s: %d", pod.Name, s.GetMetadata().GetName(), s.GetExitCode()), nil
		}})
		assert.Equal(t, "pod-1/app: 0", n.in(n.cached(pod.UID()), app).HookResult)

		app.Exit(4)
		got := n.after(n.prompt())
		require.Equal(t, types{died}, got.types())
		assert.Equal(t, "pod-1/app: 4", n.in(got[0].Pod, app).HookResult)
	})
}

func TestTroubleInTheHookIsTroubleInTheCall(t *testing.T) {
	type hookFault struct {
		act  func(context.Context) error
		want string
	}
	onBothForEach(t, map[string]hookFault{
		"error": {func(context.Context) error { return errBroken }, "broken"},
		"panic": {func(context.Context) error { panic("out of range") }, "out of range"},
		"hang":  {func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }, pleg.ErrStuck.Error()},
	}, func(t *testing.T, n *node, c hookFault) {
		pod, app, sibling := n.addPod()
		other, _, _ := n.addPod()
		var failing atomic.Bool
		n.settleWith(pleg.Options{StatusHook: func(ctx context.Context, _ pleg.PodRef, s *runtimeapi.ContainerStatus) (any, error) {
			if failing.Load() && s.GetId() == app.ID() {
				return nil, c.act(ctx)
			}
			return s.GetState(), nil
		}})

		failing.Store(true)
		app.Exit(1)
		sibling.Exit(1)
		got := n.after(n.prompt() + inspectTimeout)
		assert.Equal(t, types{died}, got.of(sibling))
		assert.Empty(t, got.of(app))
		status, err := n.gen.Cache().Get(pod.UID())
		n.requireBlames(err, pod, app)
		require.ErrorContains(t, err, c.want)
		assert.Equal(t, runtimeapi.ContainerState_CONTAINER_RUNNING, n.in(status, app).HookResult)
		n.requireOnTime(other)

		failing.Store(false)
		assert.Equal(t, types{died}, n.after(callTimeout+maxBackoff).of(app))
	})
}
