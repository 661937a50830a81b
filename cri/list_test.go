package cri

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/wiretest"
)

const streamed, unary = "StreamContainers", "ListContainers"

// requireList lists the containers, and checks which calls that took.
func requireList(t *testing.T, client *Client, runtime *scriptedRuntime, want []*runtimeapi.Container, calls ...string) {
	t.Helper()
	got, err := client.ListContainers(t.Context(), nil)
	require.NoError(t, err)
	requireItems(t, want, got)
	require.Equal(t, calls, runtime.takeCalls())
}

func TestStreamedListJoinsItsBatches(t *testing.T) {
	node := wiretest.Items(100, wiretest.Container)
	client, runtime := dialScript(t, script{streamed: replies(containerList(node[:60]...), containerList(), containerList(node[60:]...))})
	requireList(t, client, runtime, node, streamed)
}

func TestEmptyLists(t *testing.T) {
	client, runtime := dialScript(t, script{streamed: replies()})
	requireList(t, client, runtime, nil, streamed)
	client, runtime = dialScript(t, script{unary: replies(containerList())})
	requireList(t, client, runtime, nil, streamed, unary)
}

func TestFiltersReachTheRuntime(t *testing.T) {
	selector := map[string]string{"io.kubernetes.pod.uid": "a"}
	for _, methods := range [][2]string{{"StreamPodSandboxes", streamed}, {"ListPodSandbox", unary}} {
		client, runtime := dialScript(t, script{methods[0]: replies(raw(nil)), methods[1]: replies(raw(nil))})
		_, err := client.ListPodSandbox(t.Context(), &runtimeapi.PodSandboxFilter{LabelSelector: selector})
		require.NoError(t, err)
		sandboxes := new(runtimeapi.ListPodSandboxRequest)
		runtime.lastRequest(t, sandboxes)
		assert.Equal(t, selector, sandboxes.GetFilter().GetLabelSelector())

		_, err = client.ListContainers(t.Context(), &runtimeapi.ContainerFilter{LabelSelector: selector})
		require.NoError(t, err)
		containers := new(runtimeapi.ListContainersRequest)
		runtime.lastRequest(t, containers)
		assert.Equal(t, selector, containers.GetFilter().GetLabelSelector())
	}
}

func TestOnlyAListWithoutAFilterEvicts(t *testing.T) {
	node := wiretest.Items(2, wiretest.Container)
	answers := make(chan proto.Message, 1)
	client, _ := dialScript(t, script{streamed: func(stream grpc.ServerStream) error { return stream.SendMsg(<-answers) }})
	list := func(filter *runtimeapi.ContainerFilter, items ...*runtimeapi.Container) []*runtimeapi.Container {
		answers <- containerList(items...)
		got, err := client.ListContainers(t.Context(), filter)
		require.NoError(t, err)
		return got
	}
	first := list(nil, node...)
	list(&runtimeapi.ContainerFilter{State: &runtimeapi.ContainerStateValue{}}) // CREATED is zero
	assert.True(t, slices.Equal(first, list(nil, node...)))
	list(&runtimeapi.ContainerFilter{})
	assert.NotSame(t, first[0], list(nil, node...)[0])
}

func TestPartialListsNeverEscape(t *testing.T) {
	batch := containerList(wiretest.Container(0))
	for name, test := range map[string]struct {
		answer func(grpc.ServerStream) error
		code   codes.Code
		is     error
	}{
		"error":   {answer: repliesThen(status.Error(codes.Aborted, "no more"), batch), code: codes.Aborted},
		"garbage": {answer: replies(batch, raw([]byte{0x0a, 0x7f})), code: codes.Internal, is: pleg.ErrInvalidReply},
		"hang": {code: codes.DeadlineExceeded, answer: func(stream grpc.ServerStream) error {
			_ = stream.SendMsg(batch)
			<-stream.Context().Done()
			return status.FromContextError(stream.Context().Err()).Err()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client, runtime := dialScript(t, script{streamed: test.answer})
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				items, err := client.ListContainers(ctx, nil)
				assert.Nil(t, items)
				assert.Equal(t, test.code, status.Code(err))
				if test.is != nil {
					require.ErrorIs(t, err, test.is)
				}
				assert.Equal(t, []string{streamed}, runtime.takeCalls())
			})
		})
	}
}

func TestRuntimeThatDiesInMidListGivesAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, runtime := dialScript(t, script{streamed: func(stream grpc.ServerStream) error {
			_ = stream.SendMsg(containerList(wiretest.Container(0)))
			<-stream.Context().Done()
			return nil
		}})
		time.AfterFunc(time.Second, runtime.stop)
		items, err := client.ListContainers(t.Context(), nil)
		assert.Nil(t, items)
		assert.Equal(t, codes.Unavailable, status.Code(err))
	})
}

func TestFallbackDropsWhatWasStreamed(t *testing.T) {
	node := wiretest.Items(2, wiretest.Container)
	client, runtime := dialScript(t, script{
		streamed: repliesThen(status.Error(codes.Unimplemented, "after all"), containerList(node[0])),
		unary:    replies(containerList(node...)),
	})
	requireList(t, client, runtime, node, streamed, unary)
}

func TestFallbackLastsAsLongAsTheConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := wiretest.Items(2, wiretest.Container)
		answer := replies(containerList(node...))
		client, runtime := dialScript(t, script{unary: answer})
		requireList(t, client, runtime, node, streamed, unary)
		requireList(t, client, runtime, node, unary)

		runtime.start(script{unary: answer, streamed: answer})
		synctest.Wait()
		// This list may be the call that reconnects.
		_, err := client.ListContainers(t.Context(), nil)
		require.NoError(t, err)
		runtime.takeCalls()
		requireList(t, client, runtime, node, streamed)

		runtime.start(script{unary: answer})
		synctest.Wait()
		requireList(t, client, runtime, node, streamed, unary)
		requireList(t, client, runtime, node, unary)
	})
}

func TestUpgradeBehindAnEmbeddersConnection(t *testing.T) {
	node := wiretest.Items(4, wiretest.Container)
	all, halves := replies(containerList(node...)), replies(containerList(node[:2]...), containerList(node[2:]...))
	for name, upgrade := range map[string]func(*testing.T, *Client, *scriptedRuntime){
		"seen as a failed list": func(t *testing.T, client *Client, runtime *scriptedRuntime) {
			runtime.stop()
			_, err := client.ListContainers(t.Context(), nil)
			require.Error(t, err)
			runtime.start(script{unary: all, streamed: halves})
			time.Sleep(time.Minute)
		},
		"unseen until the list is too large": func(t *testing.T, client *Client, runtime *scriptedRuntime) {
			runtime.start(script{unary: all, streamed: halves}, grpc.MaxSendMsgSize(proto.Size(containerList(node[:3]...))))
			synctest.Wait()
			requireList(t, client, runtime, node, unary, streamed)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				runtime := newRuntime(t)
				runtime.start(script{unary: all})
				client := runtime.embedded(t, Options{})
				requireList(t, client, runtime, node, streamed, unary)
				upgrade(t, client, runtime)
				requireList(t, client, runtime, node, streamed)
			})
		})
	}
}

func TestCheapListsOnAnEmbeddersConnection(t *testing.T) {
	runtime := newRuntime(t)
	runtime.start(script{"ListPodSandbox": replies(sandboxList(wiretest.Items(100, wiretest.Sandbox)...))})
	intercepted := 0
	client := runtime.embedded(t, Options{},
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(1<<10)),
		grpc.WithUnaryInterceptor(func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
			err := invoke(ctx, method, request, reply, conn, options...)
			intercepted += len(reply.(*runtimeapi.ListPodSandboxResponse).GetItems())
			return err
		}))
	first, err := client.ListPodSandbox(t.Context(), nil)
	require.NoError(t, err)
	second, err := client.ListPodSandbox(t.Context(), nil)
	require.NoError(t, err)
	assert.True(t, slices.Equal(first, second))
	assert.Equal(t, 200, intercepted)
}
