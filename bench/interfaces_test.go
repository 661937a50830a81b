package bench_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/klog/v2"

	"github.com/plegkit/plegkit/evented"
	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/health"
	"github.com/plegkit/plegkit/informer"
	"github.com/plegkit/plegkit/metrics"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/clitest"
	"github.com/plegkit/plegkit/updateguard"
)

// inform returns once an informer has synced.
func inform(b *testing.B, runtime pleg.EventRuntime, handler informer.Handler) (stop func()) {
	gen, err := evented.New(runtime, pleg.Options{})
	require.NoError(b, err)
	containers, err := informer.New(gen, informer.Options{Handler: handler})
	require.NoError(b, err)
	ctx, cancel := context.WithCancel(klog.NewContext(b.Context(), logr.Discard()))
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(b, gen.Run(ctx)) })
	running.Go(func() { assert.NoError(b, containers.Run(ctx)) })
	require.NoError(b, containers.WaitForCacheSync(ctx))
	return func() {
		cancel()
		running.Wait()
	}
}

func BenchmarkInformerSync(b *testing.B) {
	clitest.ForEachNodeSize(b, func(b *testing.B, pods int) {
		runtime := dialNodeProcess(b, pods)
		for b.Loop() {
			inform(b, runtime, informer.Handler{})()
		}
	})
}

// One operation is from a container's exit to the handler's call.
func BenchmarkInformerHandler(b *testing.B) {
	clitest.ForEachNodeSize(b, func(b *testing.B, pods int) {
		node := fake.New(fake.Options{})
		pod := node.AddPods(pods, containersPerPod)[0]
		calls := make(chan struct{}, 1)
		notify := func(_ *informer.Container, initial bool) {
			if !initial {
				calls <- struct{}{}
			}
		}
		stop := inform(b, node, informer.Handler{OnStart: notify, OnExit: notify})
		defer stop()
		// Each start needs a list, and those are paced. So the exits are timed by hand.
		var took time.Duration
		for b.Loop() {
			app := pod.RunContainer(fake.ContainerSpec{})
			<-calls
			began := time.Now()
			app.Exit(1)
			<-calls
			took += time.Since(began)
			app.Remove()
		}
		b.ReportMetric(float64(took)/float64(b.N), "ns/op")
	})
}

func get(b *testing.B, handler http.Handler, accept string) {
	request := httptest.NewRequestWithContext(b.Context(), http.MethodGet, "/", nil)
	request.Header.Set("Accept", accept)
	for b.Loop() {
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, request)
		require.Equal(b, http.StatusOK, response.Code)
	}
}

func BenchmarkPages(b *testing.B) {
	clitest.ForEachNodeSize(b, func(b *testing.B, pods int) {
		options, _ := stepped()
		w := watch(b, newNode(pods), options, pods)
		registry := prometheus.NewRegistry()
		require.NoError(b, registry.Register(metrics.NewCollector(b.Context(), w, metrics.Options{})))
		b.Run("page=healthz", func(b *testing.B) { get(b, health.New(w).HealthzHandler(), "*/*") })
		b.Run("page=debug", func(b *testing.B) { get(b, health.New(w).DebugHandler(), "text/html") })
		b.Run("page=debug-json", func(b *testing.B) { get(b, health.New(w).DebugHandler(), "application/json") })
		b.Run("page=metrics", func(b *testing.B) { get(b, promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), "*/*") })
	})
}

func BenchmarkGuardedCall(b *testing.B) {
	node := fake.New(fake.Options{})
	id := node.AddPods(1, 1)[0].Container("app").ID()
	endpoint := clitest.Serve(b, node)
	guard, err := updateguard.New(updateguard.Options{})
	require.NoError(b, err)
	for _, guarded := range []bool{false, true} {
		options := []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}
		if guarded {
			options = append(options, grpc.WithChainUnaryInterceptor(guard.Intercept))
		}
		conn, err := grpc.NewClient(endpoint, options...)
		require.NoError(b, err)
		b.Cleanup(func() { assert.NoError(b, conn.Close()) })
		client := runtimeapi.NewRuntimeServiceClient(conn)
		b.Run(fmt.Sprint("call=status/guarded=", guarded), func(b *testing.B) {
			for b.Loop() {
				_, err := client.ContainerStatus(b.Context(), &runtimeapi.ContainerStatusRequest{ContainerId: id})
				require.NoError(b, err)
			}
		})
		b.Run(fmt.Sprint("call=update/guarded=", guarded), func(b *testing.B) {
			request := &runtimeapi.UpdateContainerResourcesRequest{ContainerId: id, Linux: &runtimeapi.LinuxContainerResources{CpuShares: 2}}
			for b.Loop() {
				_, err := client.UpdateContainerResources(b.Context(), request)
				require.NoError(b, err)
			}
		})
	}
}
