package brief_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/kubelet/adapter/internal/brief"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/relist"
	"github.com/plegkit/plegkit/test/fakenode"
)

func TestTheReportIsWholeUnlessHealthy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runtime := fake.New(fake.Options{})
		app := runtime.AddPod(fake.PodSpec{}).RunContainer(fake.ContainerSpec{})
		whole := fakenode.Relist.Generator(t, runtime, pleg.Options{})
		gen := brief.Wrap(whole, clock.RealClock{})
		assert.Equal(t, pleg.HealthStarting, gen.Health().State)

		stop := fakenode.Run(t, fakenode.Quiet(t), gen.Run)
		synctest.Wait()
		assert.Equal(t, pleg.Report{Time: time.Now(), State: pleg.HealthHealthy}, gen.Health())

		release := app.HoldLock()
		fakenode.Pass(10 * time.Second)
		require.NotEmpty(t, gen.Health().Problems)
		assert.Equal(t, whole.Health(), gen.Health())

		release()
		synctest.Wait()
		assert.Equal(t, pleg.Report{Time: time.Now(), State: pleg.HealthHealthy}, gen.Health())

		stop()
		synctest.Wait()
		assert.Equal(t, pleg.HealthStopped, gen.Health().State)
	})
}

func BenchmarkHealth(b *testing.B) {
	runtime := fake.New(fake.Options{})
	var pods []*fake.Pod
	for range 110 {
		pod := runtime.AddPod(fake.PodSpec{})
		pod.RunContainer(fake.ContainerSpec{})
		pods = append(pods, pod)
	}
	whole, err := relist.New(runtime, pleg.Options{})
	require.NoError(b, err)
	gen := brief.Wrap(whole, clock.RealClock{})
	go func() { assert.NoError(b, gen.Run(b.Context())) }()
	for _, pod := range pods {
		_, err := gen.Cache().WaitNewerThan(b.Context(), pod.UID(), time.Time{})
		require.NoError(b, err)
	}
	for name, gen := range map[string]pleg.Generator{"whole": whole, "brief": gen} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				gen.Health()
			}
		})
	}
}
