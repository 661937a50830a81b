package clients_test

import (
	"context"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/cri"
	"github.com/plegkit/plegkit/criservice"
	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/internal/transport/wire"
	"github.com/plegkit/plegkit/pleg"
)

func TestTheServicesClientHasEveryCall(t *testing.T) {
	full := reflect.TypeFor[*cri.Client]()
	for i := range full.NumMethod() {
		name := full.Method(i).Name
		_, found := reflect.TypeFor[*criservice.Client]().MethodByName(name)
		assert.True(t, found || name == "Close", name)
	}
}

func TestFiltersSelect(t *testing.T) {
	onBothClients(t, setup{}, func(t *testing.T, n node) {
		n.AddPods(1, 1)
		sandboxes, err := n.client.ListPodSandbox(t.Context(), &runtimeapi.PodSandboxFilter{Id: n.pod.Sandbox().ID()})
		require.NoError(t, err)
		require.Len(t, sandboxes, 1)
		assert.Equal(t, n.pod.Sandbox().ID(), sandboxes[0].Id)

		containers, err := n.client.ListContainers(t.Context(), &runtimeapi.ContainerFilter{Id: n.app.ID()})
		require.NoError(t, err)
		require.Len(t, containers, 1)
		assert.Equal(t, n.app.ID(), containers[0].Id)

		stats, err := n.client.ListContainerStats(t.Context(), &runtimeapi.ContainerStatsFilter{Id: n.app.ID()})
		require.NoError(t, err)
		require.Len(t, stats, 1)
		assert.Equal(t, n.app.ID(), stats[0].GetAttributes().GetId())
	})
}

func TestCRIDockerdsLeftoversAreNotListed(t *testing.T) {
	onBothClients(t, setup{runtime: fake.Options{Profile: fake.CRIDockerd}}, func(t *testing.T, n node) {
		n.pod.Sandbox().RemoveLeavingCheckpoint()
		sandboxes, err := n.client.ListPodSandbox(t.Context(), nil)
		require.NoError(t, err)
		assert.Empty(t, sandboxes)
	})
}

func TestStatusesAreTheRuntimes(t *testing.T) {
	onBothClients(t, setup{}, func(t *testing.T, n node) {
		sandbox, err := n.client.PodSandboxStatus(t.Context(), n.pod.Sandbox().ID())
		require.NoError(t, err)
		assert.True(t, proto.Equal(n.pod.Sandbox().Status(), sandbox), sandbox)

		container, err := n.client.ContainerStatus(t.Context(), n.app.ID())
		require.NoError(t, err)
		assert.True(t, proto.Equal(n.app.Status(), container), container)
		assert.Zero(t, n.Calls(pleg.CallContainerStatus).Verbose)
	})
}

func TestContainerProcess(t *testing.T) {
	onBothClients(t, setup{}, func(t *testing.T, n node) {
		want := pleg.Process{PID: 4321, CgroupPath: "/kubepods/x"}
		n.app.SetProcess(want)
		got, err := n.client.ContainerProcess(t.Context(), n.app.ID())
		require.NoError(t, err)
		assert.Equal(t, want, got)
	})
}

func TestSandboxProcessWaitsOnlyForItsOwnShim(t *testing.T) {
	onBothClients(t, setup{}, func(t *testing.T, n node) {
		stuck := n.AddPod(fake.PodSpec{}).Sandbox()
		defer stuck.StopShim()()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()

		process, err := n.client.SandboxProcess(ctx, n.pod.Sandbox().ID())
		require.NoError(t, err)
		assert.Zero(t, process, "the fake tells none")
		_, err = n.client.SandboxProcess(ctx, stuck.ID())
		assert.Equal(t, codes.DeadlineExceeded, status.Code(err))
	})
}

func TestAMissingIDIsNotFound(t *testing.T) {
	onBothClients(t, setup{}, func(t *testing.T, n node) {
		n.pod.Remove()
		errs := n.calls(t.Context())
		for _, call := range []string{"PodSandboxStatus", "SandboxProcess", "ContainerStatus", "ContainerProcess"} {
			assert.Equal(t, codes.NotFound, status.Code(errs[call]), call)
		}
	})
}

func TestTheRuntimesOwnErrorsAreKept(t *testing.T) {
	for _, code := range []codes.Code{codes.ResourceExhausted, codes.Internal} {
		onBothClients(t, setup{}, func(t *testing.T, n node) {
			refusal := status.Error(code, "too many requests")
			n.Inject(fake.Match{}, fake.Fault{Err: refusal})
			for call, err := range n.calls(t.Context()) {
				assert.ErrorIs(t, err, refusal, call)
				assert.NotErrorIs(t, err, pleg.ErrTooLarge, call)
				assert.NotErrorIs(t, err, pleg.ErrInvalidReply, call)
			}
		})
	}
}

func TestCallsFailAtOnceWhileTheRuntimeIsDown(t *testing.T) {
	onBothClients(t, setup{}, func(t *testing.T, n node) {
		defer n.Down()()
		start := time.Now()
		for call, err := range n.calls(t.Context()) {
			assert.Equal(t, codes.Unavailable, status.Code(err), call)
		}
		assert.Zero(t, time.Since(start))
	})
}

// fixedReplies has a server send the same bytes for every reply.
type fixedReplies struct {
	wire.Codec
	encoded []byte
}

func (c fixedReplies) Marshal(any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(c.encoded)}, nil
}

func replying(encoded []byte) setup {
	return setup{server: []grpc.ServerOption{grpc.ForceServerCodecV2(fixedReplies{encoded: encoded})}}
}

func TestInvalidReplies(t *testing.T) {
	truncatedItem := []byte{0x0a, 0x7f}
	for text, test := range map[string]struct {
		reply []byte
		calls []string
	}{
		"it holds no status":         {calls: []string{"PodSandboxStatus", "ContainerStatus"}},
		"the list cannot be decoded": {reply: truncatedItem, calls: []string{"ListPodSandbox", "ListContainers"}},
	} {
		onBothClients(t, replying(test.reply), func(t *testing.T, n node) {
			errs := n.calls(t.Context())
			for _, call := range test.calls {
				assert.ErrorIs(t, errs[call], pleg.ErrInvalidReply, call)
				assert.ErrorContains(t, errs[call], text, call)
				assert.Equal(t, codes.Internal, status.Code(errs[call]), call)
			}
		})
	}
}

func TestRepliesPastALimit(t *testing.T) {
	const limit = 10 // Every reply has more bytes.
	check := func(t *testing.T, n node, setting string) {
		n.app.SetProcess(pleg.Process{PID: 4321})
		errs := n.calls(t.Context())
		errs["GetContainerEvents"] = n.streamError(t.Context())
		for call, err := range errs {
			assert.ErrorIs(t, err, pleg.ErrTooLarge, call)
			assert.Equal(t, codes.ResourceExhausted, status.Code(err), call)
			assert.ErrorContains(t, err, "limit is 10 bytes", call)
			assert.ErrorContains(t, err, setting, call)
		}
		for _, call := range []string{"ListPodSandbox", "ListContainers", "ListContainerStats"} {
			assert.ErrorContains(t, errs[call], "remove exited containers and stopped sandboxes", call)
		}
	}
	t.Run("the runtime's", func(t *testing.T) {
		onBothClients(t, setup{server: []grpc.ServerOption{grpc.MaxSendMsgSize(limit)}}, func(t *testing.T, n node) {
			check(t, n, "max_send_message_size")
		})
	})
	t.Run("the client's", func(t *testing.T) {
		onBothClients(t, setup{replyLimit: limit}, func(t *testing.T, n node) { check(t, n, n.limitSetting) })
	})
}

func TestAGeneratorBacksOffFromAListPastTheLimit(t *testing.T) {
	onBothClients(t, setup{runtime: fake.Options{NoListStreams: true}, replyLimit: 10 << 10}, func(t *testing.T, n node) {
		n.AddPods(1, 100)
		gen := n.watch(t)
		require.NotEmpty(t, gen.Health().Problems)
		assert.Equal(t, pleg.ReasonListTooLarge, gen.Health().Problems[0].Reason)

		lists := n.Count(fake.Match{Calls: []pleg.Call{pleg.CallListContainers}})
		time.Sleep(time.Minute)
		assert.Less(t, lists().Total, 10)
	})
}
