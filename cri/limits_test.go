package cri

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/wiretest"
)

func heavyContainer(bytes int) *runtimeapi.Container {
	return &runtimeapi.Container{Id: "heavy", Labels: map[string]string{"weight": strings.Repeat("x", bytes)}}
}

func requireTooLarge(t *testing.T, err error, phrases ...string) {
	t.Helper()
	require.ErrorIs(t, err, pleg.ErrTooLarge)
	assert.Equal(t, codes.ResourceExhausted, status.Code(err))
	for _, phrase := range phrases {
		assert.ErrorContains(t, err, phrase)
	}
}

func TestListsPastALimit(t *testing.T) {
	const runtimeLimit = 1 << 20
	ten := containerList(wiretest.Items(10, wiretest.Container)...)
	heavy := containerList(heavyContainer(3 * runtimeLimit / 2))
	for name, test := range map[string]struct {
		answers script
		options Options
		phrases []string
	}{
		"the runtime's, unary": {
			answers: script{unary: replies(heavy)},
			phrases: []string{"the list has 1572", "(1.5 MiB)", "the runtime's limit is 1 MiB", "upgrade to a runtime that streams lists"},
		},
		"the runtime's, in a batch": {
			answers: script{streamed: replies(ten, heavy)},
			phrases: []string{"one batch of the streamed list has", "the runtime's limit is 1 MiB", "max_send_message_size"},
		},
		"reply bytes": {
			answers: script{streamed: replies(ten)}, options: Options{MaxReplyBytes: 1000},
			phrases: []string{"this client's limit is 1000 bytes", "MaxReplyBytes"},
		},
		"items, unary": {
			answers: script{unary: replies(ten)}, options: Options{MaxListItems: 9},
			phrases: []string{"reached 10 items, and the limit is 9", "MaxListItems"},
		},
		"endless items": {
			answers: script{streamed: endless(ten)}, options: Options{MaxListItems: 25},
			phrases: []string{"reached 26 items"},
		},
		"endless bytes": {
			answers: script{streamed: endless(containerList(heavyContainer(100_000)))}, options: Options{MaxListBytes: 1 << 20},
			phrases: []string{"the limit is 1 MiB", "MaxListBytes"},
		},
		"endless empty batches": {
			answers: script{streamed: endless(containerList())},
			phrases: []string{"reached 1001 empty batches"},
		},
		"endless batches of unknown fields": {
			answers: script{streamed: endless(raw(wiretest.Text(9, "x")))},
			phrases: []string{"empty batches"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				runtime := newRuntime(t)
				runtime.start(test.answers, grpc.MaxSendMsgSize(runtimeLimit))
				items, err := runtime.embedded(t, test.options).ListContainers(t.Context(), nil)
				assert.Nil(t, items)
				requireTooLarge(t, err, test.phrases...)
			})
		})
	}
}

func TestListAtItsLimitPasses(t *testing.T) {
	node := wiretest.Items(10, wiretest.Container)
	runtime := newRuntime(t)
	runtime.start(script{streamed: replies(containerList(node[:5]...), containerList(node[5:]...))})
	requireList(t, runtime.embedded(t, Options{MaxListItems: 10}), runtime, node, streamed)
}

func TestAbandonedListEndsOnTheRuntimeToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ended := make(chan struct{})
		client, _ := dialScript(t, script{streamed: func(stream grpc.ServerStream) error {
			defer close(ended)
			_ = replies(raw(make([]byte, 1)))(stream)
			<-stream.Context().Done()
			return nil
		}})
		_, err := client.ListContainers(t.Context(), nil)
		require.Error(t, err)
		<-ended
	})
}

func TestDefaultsTakeTheLargestReplyOfCRIO(t *testing.T) {
	const size = 80 << 20
	client, _ := dialScript(t, script{unary: replies(containerList(heavyContainer(size)))})
	items, err := client.ListContainers(t.Context(), nil)
	require.NoError(t, err)
	assert.Equal(t, size, len(items[0].Labels["weight"])) //nolint:testifylint // Len would print it all.
}
