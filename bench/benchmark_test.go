package bench_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
)

const (
	containersPerPod = 2
	// statusesPerPod counts the sandbox too.
	statusesPerPod = containersPerPod + 1
)

func forEachSize(b *testing.B, benchmark func(b *testing.B, pods int)) {
	for _, pods := range []int{110, 250, 500, 1000} {
		b.Run(fmt.Sprintf("pods=%d", pods), func(b *testing.B) {
			b.ReportAllocs()
			benchmark(b, pods)
		})
	}
}

// stepped returns options under which a generator relists only when told to.
func stepped() (options pleg.Options, relistNow func()) {
	clock := clocktesting.NewFakeClock(time.Now())
	return pleg.Options{Clock: clock, Period: time.Second}, func() { clock.Step(time.Second) }
}

func newNode(pods int) *fake.Runtime {
	runtime := fake.New(fake.Options{})
	runtime.AddPods(pods, containersPerPod)
	return runtime
}

// One operation is a relist that finds no change. The allocations are the
// PLEG's own: its runtime either allocates nothing or is another process.
func BenchmarkUnchangedRelist(b *testing.B) {
	relistOn := func(b *testing.B, runtime pleg.Runtime, pods int) {
		options, relistNow := stepped()
		listed := make(chan error, 1)
		w := watch(b, runtime, options, pods)
		w.Observe(b.Context(), pleg.Observer{ListDone: func(list pleg.ListTiming) { listed <- list.Err }})
		for b.Loop() {
			relistNow()
			if err := <-listed; err != nil {
				b.Fatal(err)
			}
		}
	}
	b.Run("runtime=memory", func(b *testing.B) {
		forEachSize(b, func(b *testing.B, pods int) { relistOn(b, freeze(b, newNode(pods)), pods) })
	})
	b.Run("runtime=socket", func(b *testing.B) {
		forEachSize(b, func(b *testing.B, pods int) { relistOn(b, dialNodeProcess(b, pods), pods) })
	})
}

// One operation runs from New to the last event of a full node.
func BenchmarkFirstRelist(b *testing.B) {
	forEachSize(b, func(b *testing.B, pods int) {
		runtime := freeze(b, newNode(pods))
		for b.Loop() {
			watch(b, runtime, pleg.Options{}, pods).stop()
		}
	})
}

// One operation replaces a container in a tenth of the pods and waits for the
// events. The fake's work is included.
func BenchmarkChurn(b *testing.B) {
	forEachSize(b, func(b *testing.B, pods int) {
		runtime := newNode(pods)
		options, relistNow := stepped()
		w := watch(b, runtime, options, pods)
		all, next := runtime.Pods(), 0
		for b.Loop() {
			for range pods / 10 {
				old := all[next%pods].Container("app")
				old.Restart()
				old.Remove()
				next++
			}
			relistNow()
			const eventsEach = 3 // Died and removed, and the new one started.
			receive(b, w.events, eventsEach*(pods/10))
		}
	})
}

// One operation is a Get, with readers on every core.
func BenchmarkCacheGet(b *testing.B) {
	forEachSize(b, func(b *testing.B, pods int) {
		cache := watch(b, newNode(pods), pleg.Options{}, pods).Cache()
		statuses := cache.List()
		var failed atomic.Bool
		b.ResetTimer()
		b.RunParallel(func(pb *testing.PB) {
			for i := 0; pb.Next(); i++ {
				if status, err := cache.Get(statuses[i%pods].UID); err != nil || len(status.Containers) != containersPerPod {
					failed.Store(true)
				}
			}
		})
		require.False(b, failed.Load())
	})
}

// One operation has a reader for every pod wait for a status newer than now.
// The period is the shortest, so that they wait for it and not for the pacing of requests.
func BenchmarkCacheWaiters(b *testing.B) {
	forEachSize(b, func(b *testing.B, pods int) {
		cache := watch(b, freeze(b, newNode(pods)), pleg.Options{Period: time.Millisecond}, pods).Cache()
		statuses := cache.List()
		for b.Loop() {
			now := time.Now()
			var readers sync.WaitGroup
			for _, status := range statuses {
				readers.Go(func() {
					_, err := cache.GetNewerThan(b.Context(), status.UID, now)
					assert.NoError(b, err)
				})
			}
			readers.Wait()
		}
	})
}

// One operation is an unchanged relist, after which every pod is reinspected, and each
// PodSync is handed to every subscriber.
func BenchmarkFanOut(b *testing.B) {
	for _, subscribers := range []int{1, 100} {
		b.Run(fmt.Sprintf("subscribers=%d", subscribers), func(b *testing.B) {
			forEachSize(b, func(b *testing.B, pods int) {
				options, relistNow := stepped()
				w := watch(b, freeze(b, newNode(pods)), options, pods)
				subscriptions := []<-chan pleg.Event{w.events}
				for range subscribers - 1 {
					events := w.Subscribe(b.Context())
					receive(b, events, pods*statusesPerPod)
					subscriptions = append(subscriptions, events)
				}
				statuses := w.Cache().List()
				// A request that just missed a list would be paced by a clock that stands still.
				// Observers run between the generator's steps, so these requests arrive together.
				var wanted atomic.Bool
				w.Observe(b.Context(), pleg.Observer{ListDone: func(pleg.ListTiming) {
					if !wanted.Swap(false) {
						return
					}
					for _, status := range statuses {
						w.RequestReinspect(status.UID)
					}
					relistNow()
				}})
				for b.Loop() {
					var readers sync.WaitGroup
					for _, events := range subscriptions {
						readers.Go(func() { receive(b, events, pods) })
					}
					wanted.Store(true)
					relistNow()
					readers.Wait()
				}
			})
		})
	}
}

// One operation reports 250 new pods whose status calls take 20 ms each. The
// same calls are first made one after another, which takes 15 s.
func BenchmarkSlowRuntime(b *testing.B) {
	const pods = 250
	runtime := newNode(pods)
	runtime.Inject(fake.Match{Calls: []pleg.Call{pleg.CallPodSandboxStatus, pleg.CallContainerStatus}}, fake.Fault{Delay: 20 * time.Millisecond})

	began := time.Now()
	freeze(b, runtime)
	serial := time.Since(began)
	for b.Loop() {
		watch(b, runtime, pleg.Options{}, pods).stop()
	}
	b.ReportMetric(serial.Seconds(), "serial-sec")
	b.ReportMetric(serial.Seconds()*float64(b.N)/b.Elapsed().Seconds(), "times-sooner")
}
