package oddreplies

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/cri"
	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/fakenode"
)

// messageCap stands for containerd's 16 MiB.
const messageCap = 64 << 10

func overGRPC(t *testing.T, node *fake.Runtime, options cri.Options, serverOptions ...grpc.ServerOption) *cri.Client {
	client, err := cri.New(fakenode.Connect(t, node, serverOptions...), options)
	require.NoError(t, err)
	return client
}

// requireListTooLarge checks that health gives the remedy and that nothing was
// removed, and then that an exit is reported once the list is fixed.
func (w *watch) requireListTooLarge(t *testing.T, bystander *fake.Container, remedy string, fix func()) {
	t.Helper()
	report := w.Health()
	require.Equal(t, pleg.HealthDegraded, report.State)
	problem := report.Problems[0]
	assert.Equal(t, pleg.ReasonListTooLarge, problem.Reason)
	assert.Equal(t, pleg.CallListContainers, problem.Call)
	require.ErrorIs(t, problem.Err, pleg.ErrTooLarge)
	assert.Equal(t, codes.ResourceExhausted, status.Code(problem.Err))
	require.ErrorContains(t, problem.Err, remedy)
	w.requireStory(t, bystander.ID(), started)

	bystander.Exit(0)
	fix()
	fakenode.Pass(longestBackoff + longestPeriod)
	w.requireStory(t, bystander.ID(), died)
	assert.Empty(t, w.Health().Problems)
}

func TestNodeOutgrowsALimit(t *testing.T) {
	for name, test := range map[string]struct {
		node   fake.Options
		client cri.Options
		remedy string
	}{
		"the runtime's, unary":    {node: fake.Options{NoListStreams: true}, remedy: "upgrade to a runtime that streams lists"},
		"the runtime's, streamed": {remedy: "max_send_message_size"},
		"reply bytes":             {client: cri.Options{MaxReplyBytes: 8 << 10}, remedy: "MaxReplyBytes"},
		"list bytes":              {client: cri.Options{MaxListBytes: 8 << 10}, remedy: "MaxListBytes"},
		"list items":              {client: cri.Options{MaxListItems: 10}, remedy: "MaxListItems"},
	} {
		t.Run(name, func(t *testing.T) {
			fakenode.InBothModes(t, func(t *testing.T, mode fakenode.Mode) {
				var serverOptions []grpc.ServerOption
				if test.client == (cri.Options{}) {
					serverOptions = append(serverOptions, grpc.MaxSendMsgSize(messageCap))
				}
				node := fake.New(test.node)
				bystander := node.AddPods(1, 1)[0].Containers()[0]
				w := startWatch(t, mode, overGRPC(t, node, test.client, serverOptions...))
				fakenode.Pass(time.Second)

				// The pod's events would pass the limit too, which is another test.
				node.InjectStream(fake.StreamFault{NoPayload: true})
				crowded := node.AddPods(1, 100)[0]
				fakenode.Pass(longestPeriod)
				w.requireListTooLarge(t, bystander, test.remedy, crowded.Remove)
			})
		})
	}
}

func TestEndlessListAtTheDefaultLimits(t *testing.T) {
	for remedy, batch := range map[string][]*listedContainer{
		"MaxListItems":  make([]*listedContainer, 5000),
		"empty batches": nil,
	} {
		t.Run(remedy, func(t *testing.T) {
			fakenode.InBothModes(t, func(t *testing.T, mode fakenode.Mode) {
				var endless atomic.Bool
				interceptor := func(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
					if !strings.HasSuffix(info.FullMethod, "/StreamContainers") || !endless.CompareAndSwap(true, false) {
						return handler(server, stream)
					}
					for {
						if err := stream.SendMsg(&runtimeapi.ListContainersResponse{Containers: batch}); err != nil {
							return err
						}
					}
				}
				node := fake.New(fake.Options{NoEventStream: true})
				bystander := node.AddPods(1, 1)[0].Containers()[0]
				w := startWatch(t, mode, overGRPC(t, node, cri.Options{}, grpc.StreamInterceptor(interceptor)))
				fakenode.Pass(time.Second / 2)

				endless.Store(true)
				fakenode.Pass(time.Second)
				w.requireListTooLarge(t, bystander, remedy, func() {})
			})
		})
	}
}

// Mounts are in a status and in events, but not in the list.
func TestOversizedStatusAndEventsCostNobodyElse(t *testing.T) {
	fakenode.InBothModes(t, func(t *testing.T, mode fakenode.Mode) {
		node := fake.New(fake.Options{})
		pod := node.AddPods(1, 1)[0]
		sibling := pod.Containers()[0]
		w := startWatch(t, mode, overGRPC(t, node, cri.Options{}, grpc.MaxSendMsgSize(messageCap)))
		fakenode.Pass(time.Second)

		heavy := pod.RunContainer(fake.ContainerSpec{Mounts: []*runtimeapi.Mount{{HostPath: strings.Repeat("x", messageCap)}}})
		fakenode.Pass(time.Second)
		sibling.Exit(0)
		fakenode.Pass(longestPeriod)
		w.requireStory(t, sibling.ID(), died)
		_, err := w.fresh(t, pod.UID())
		require.ErrorIs(t, err, pleg.ErrTooLarge)
		require.ErrorContains(t, err, heavy.ID())
		_, err = w.Healthy()
		assert.NoError(t, err)
	})
}
