package fake_test

import (
	"cmp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
)

func TestFilters(t *testing.T) {
	rt := fake.New(fake.Options{})
	pods := rt.AddPods(2, 2)
	a, b, c, d := pods[0].Container("app").ID(), pods[0].Container("app-2").ID(), pods[1].Container("app").ID(), pods[1].Container("app-2").ID()
	first, second := pods[0].Sandbox().ID(), pods[1].Sandbox().ID()
	pods[1].Stop()
	ofFirst := map[string]string{"io.kubernetes.pod.uid": pods[0].UID()}
	isExited := &runtimeapi.ContainerStateValue{State: exited}

	for filter, want := range map[*runtimeapi.ContainerFilter][]string{
		nil:                        {a, b, c, d},
		{}:                         {a, b, c, d},
		{Id: a[:8]}:                {a},
		{Id: "missing"}:            nil,
		{PodSandboxId: second[:8]}: {c, d},
		{State: isExited}:          {c, d},
		{LabelSelector: ofFirst}:   {a, b},
		{Id: a, State: isExited}:   nil,
		{LabelSelector: map[string]string{"missing": ""}}: nil,
	} {
		got, err := rt.ListContainers(t.Context(), filter)
		require.NoError(t, err)
		assert.ElementsMatch(t, want, ids(got), "filter %v", filter)
	}
	assert.Equal(t, fake.Counts{Total: 9, Filtered: 7, Peak: 1}, rt.Calls(pleg.CallListContainers))

	for filter, want := range map[*runtimeapi.PodSandboxFilter][]string{
		nil:                      {first, second},
		{Id: second[:8]}:         {second},
		{Id: "missing"}:          nil,
		{LabelSelector: ofFirst}: {first},
		{State: &runtimeapi.PodSandboxStateValue{State: runtimeapi.PodSandboxState_SANDBOX_READY}}: {first},
	} {
		got, err := rt.ListPodSandbox(t.Context(), filter)
		require.NoError(t, err)
		assert.ElementsMatch(t, want, ids(got), "filter %v", filter)
	}
}

func TestListOrder(t *testing.T) {
	newestFirst := func(options fake.Options) bool {
		rt := fake.New(options)
		rt.AddPods(50, 1)
		got, err := rt.ListContainers(t.Context(), nil)
		require.NoError(t, err)
		return slices.IsSortedFunc(got, func(a, b *runtimeapi.Container) int { return cmp.Compare(b.GetCreatedAt(), a.GetCreatedAt()) })
	}
	assert.True(t, newestFirst(crio))
	assert.False(t, newestFirst(fake.Options{}))
}

func TestLookupErrors(t *testing.T) {
	for profile, badID := range map[fake.Profile]codes.Code{fake.Containerd: codes.Unknown, fake.CRIO: codes.NotFound} {
		rt := fake.New(fake.Options{Profile: profile})
		app := rt.AddPods(200, 1)[0].Container("app")
		for id, want := range map[string]codes.Code{app.ID()[:13]: codes.OK, "missing": codes.NotFound, "": badID, "a": badID} {
			_, err := rt.ContainerStatus(t.Context(), id)
			assert.Equal(t, want, status.Code(err), "%s, id %q", profile, id)
		}
		_, err := rt.PodSandboxStatus(t.Context(), app.ID())
		assert.Equal(t, codes.NotFound, status.Code(err))
	}
}

func TestRepliesDoNotChangeAfterwards(t *testing.T) {
	inBubble(t, fake.Options{}, func(t *testing.T, rt *fake.Runtime, app, _ *fake.Container) {
		reply := (<-inspect(t.Context(), rt, app)).status
		before := proto.CloneOf(reply)
		app.Resize(&runtimeapi.LinuxContainerResources{CpuShares: 7})
		app.Exit(1)
		assert.True(t, proto.Equal(before, reply))
	})
}

func BenchmarkServeListOf250Pods(b *testing.B) {
	rt := fake.New(fake.Options{})
	rt.AddPods(250, 2)
	b.ReportAllocs()
	for b.Loop() {
		containers, err := rt.ListContainers(b.Context(), nil)
		require.NoError(b, err)
		_, err = proto.Marshal(&runtimeapi.ListContainersResponse{Containers: containers})
		require.NoError(b, err)
	}
}
