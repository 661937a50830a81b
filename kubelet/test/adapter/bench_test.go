package adapter_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/kubelet/adapter"
	"github.com/plegkit/plegkit/kubelet/test/stock"
	"github.com/plegkit/plegkit/test/clitest"
)

// One operation is a pod worker's read of a status that is fresh already.
func BenchmarkGetNewerThan(b *testing.B) {
	for _, containers := range []int{2, 40} {
		node := fake.New(fake.Options{})
		uid := types.UID(node.AddPods(20, containers)[0].UID())
		endpoint := clitest.Serve(b, node)
		kubelet, err := stock.Dial(b.Context(), endpoint, stock.Options{Dir: b.TempDir()})
		require.NoError(b, err)
		b.Cleanup(func() { assert.NoError(b, kubelet.Close()) })
		kubelet.PLEG.Relist(b.Context())
		ours, err := adapter.Dial(endpoint, kubelet, adapter.Options{DisableProcessWatcher: true})
		require.NoError(b, err)
		ours.Start(b.Context())

		read := func(name string, get func(types.UID, time.Time) (*kubecontainer.PodStatus, error)) {
			b.Run(fmt.Sprintf("containers=%d/cache=%s", containers, name), func(b *testing.B) {
				b.ReportAllocs()
				status, err := get(uid, time.Time{})
				require.NoError(b, err)
				require.Len(b, status.ContainerStatuses, containers)
				for b.Loop() {
					if _, err := get(uid, time.Time{}); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
		read("stock", kubelet.Cache.GetNewerThan)
		read("plegkit", ours.GetNewerThan)
	}
}
