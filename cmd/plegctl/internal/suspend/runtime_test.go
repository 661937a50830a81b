package suspend

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/test/bufconn"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/internal/connection"
)

// Each connection has a random back-off, so one watcher could pass by luck.
func TestStatusesCanBeReadAsSoonAsTheStreamIsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := fake.New(fake.Options{})
		id := node.AddPods(1, 1)[0].Container("app").ID()
		listener := bufconn.Listen(1 << 20)
		defer node.Serve(listener).Close()
		time.AfterFunc(15*time.Second, node.Down())

		var watchers sync.WaitGroup
		for range 20 {
			conn, err := connection.New(listener.DialContext)
			require.NoError(t, err)
			runtime, err := NewRuntime(conn)
			require.NoError(t, err)
			defer runtime.Close()
			watchers.Go(func() {
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				_, err := runtime.ListContainers(ctx, nil)
				assert.Error(t, err)
				_, err = runtime.GetContainerEvents(ctx)
				assert.NoError(t, err)
				_, err = runtime.ContainerStatus(ctx, id)
				assert.NoError(t, err)
			})
		}
		watchers.Wait()
	})
}
