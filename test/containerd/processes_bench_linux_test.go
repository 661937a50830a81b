package containerd

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/klog/v2"

	"github.com/plegkit/plegkit/cri"
	"github.com/plegkit/plegkit/evented"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/realnode"
)

// BenchmarkExitOnContainerd16 times the same exits, from containerd knowing of
// each to a subscriber, for generators with and without a process watcher.
// containerd 1.6 has no event stream.
func BenchmarkExitOnContainerd16(b *testing.B) {
	node := realnode.ForTest(b, realnode.Options{Release: realnode.Containerd16})
	pod, err := node.RunPod(b.Context(), realnode.PodSpec{Name: "web", HostNetwork: true})
	require.NoError(b, err)
	watching, watchedDeaths := timeDeaths(b, node, withProcesses(b))
	_, polledDeaths := timeDeaths(b, node, pleg.Options{})

	var noticed, watched, polled []time.Duration
	for b.Loop() {
		app, err := node.RunExitable(b.Context(), pod, fmt.Sprint("app", len(watched)))
		require.NoError(b, err)
		require.Eventually(b, func() bool { return watching.Health().Processes.Watched == 1 }, patience, tick)
		// Exit at any point of the period.
		time.Sleep(rand.N(time.Second))
		toldToExit := time.Now()
		lastRunning := exitAndPoll(b, node, app)
		noticed = append(noticed, lastRunning.Sub(toldToExit))
		watched = append(watched, nextDeath(b, watchedDeaths).Sub(lastRunning))
		polled = append(polled, nextDeath(b, polledDeaths).Sub(lastRunning))
	}
	b.ReportMetric(0, "ns/op")
	// The longer containerd itself takes, the longer the generator pauses between reads.
	b.ReportMetric(medianMilliseconds(noticed), "containerd-ms")
	b.ReportMetric(medianMilliseconds(watched), "watched-ms")
	b.ReportMetric(medianMilliseconds(polled), "polled-ms")
	b.ReportMetric(medianMilliseconds(polled)/medianMilliseconds(watched), "polled/watched")
}

// timeDeaths runs a generator, and tells when its subscriber gets each ContainerDied.
func timeDeaths(b *testing.B, node *realnode.Node, options pleg.Options) (pleg.Generator, <-chan time.Time) {
	client, err := cri.Dial(node.Endpoint())
	require.NoError(b, err)
	gen, err := evented.New(client, options)
	require.NoError(b, err)
	ctx := klog.NewContext(b.Context(), logr.Discard())
	events, deaths, stopped := gen.Subscribe(ctx), make(chan time.Time, 1), make(chan error)
	go func() { stopped <- gen.Run(ctx) }()
	go func() {
		for event := range events {
			if event.Type == pleg.ContainerDied {
				deaths <- time.Now()
			}
		}
	}()
	b.Cleanup(func() {
		assert.NoError(b, <-stopped)
		assert.NoError(b, client.Close())
	})
	return gen, deaths
}

func nextDeath(b *testing.B, deaths <-chan time.Time) time.Time {
	select {
	case at := <-deaths:
		return at
	case <-time.After(patience):
		require.FailNow(b, "no ContainerDied")
		return time.Time{}
	}
}

// exitAndPoll returns when the last status call that said "running" was sent.
// containerd learned of the exit after that, so delays from it err on the long side.
func exitAndPoll(b *testing.B, node *realnode.Node, app *realnode.Exitable) time.Time {
	ctx, cancel := context.WithTimeout(b.Context(), patience)
	defer cancel()
	lastRunning := time.Now()
	require.NoError(b, app.Exit(ctx, 7))
	for {
		sent := time.Now()
		reply, err := node.Runtime.ContainerStatus(ctx, &runtimeapi.ContainerStatusRequest{ContainerId: app.ID})
		require.NoError(b, err)
		if reply.GetStatus().GetState() == exited {
			return lastRunning
		}
		lastRunning = sent
		time.Sleep(time.Millisecond)
	}
}

func medianMilliseconds(delays []time.Duration) float64 {
	return float64(slices.Sorted(slices.Values(delays))[len(delays)/2]) / float64(time.Millisecond)
}
