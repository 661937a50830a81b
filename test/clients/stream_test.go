package clients_test

import (
	"context"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
)

func TestARuntimeWithoutAStreamSaysSo(t *testing.T) {
	onBothClients(t, setup{runtime: fake.Options{NoEventStream: true}}, func(t *testing.T, n node) {
		assert.Equal(t, codes.Unimplemented, status.Code(n.streamError(t.Context())))
	})
	onBothClients(t, setup{runtime: fake.Options{Profile: fake.CRIO, NoEventStream: true}}, func(t *testing.T, n node) {
		assert.Same(t, io.EOF, n.streamError(t.Context()))
	})
}

func TestAStreamEndsWithTheCodeOfItsContext(t *testing.T) {
	onBothClients(t, setup{}, func(t *testing.T, n node) {
		expiring, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		assert.Equal(t, codes.DeadlineExceeded, status.Code(n.streamError(expiring)))

		cancelled, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Minute, cancel)
		assert.Equal(t, codes.Canceled, status.Code(n.streamError(cancelled)))
		synctest.Wait()
		assert.Zero(t, n.Calls(pleg.CallGetContainerEvents).InFlight)
	})
}

func TestAGeneratorHearsTheStreamAndFindsTheVersion(t *testing.T) {
	onBothClients(t, setup{}, func(t *testing.T, n node) {
		gen := n.watch(t)
		assert.Equal(t, "containerd", gen.Health().RuntimeName)

		n.app.Exit(42)
		synctest.Wait()
		cached, err := gen.Cache().Get(n.pod.UID())
		require.NoError(t, err)
		assert.EqualValues(t, 42, cached.Containers[0].Status.GetExitCode(), "with no list in between")
	})
}

func TestTheStreamIsALease(t *testing.T) {
	onBothClients(t, setup{}, func(t *testing.T, n node) {
		gen := n.watch(t)
		time.Sleep(2 * time.Minute)

		streams := n.Calls(pleg.CallGetContainerEvents)
		assert.Equal(t, 3, streams.Total)
		assert.Equal(t, 1, streams.InFlight, "the others have met their deadlines")
		assert.Zero(t, gen.Health().Stream.Failures)
	})
}

func TestASharedStreamIsLeftClosed(t *testing.T) {
	onBothClients(t, setup{runtime: fake.Options{Profile: fake.Containerd17}}, func(t *testing.T, n node) {
		gen := n.watch(t)
		assert.ErrorIs(t, gen.Health().Stream.Err, pleg.ErrStreamShared)
		assert.Zero(t, n.Calls(pleg.CallGetContainerEvents).Total)
	})
}

func TestAGeneratorsStreamIsBackSoonAfterTheRuntime(t *testing.T) {
	for _, outage := range []time.Duration{time.Second, 40 * time.Second, 10 * time.Minute} {
		onBothClients(t, setup{}, func(t *testing.T, n node) {
			n.watch(t)
			up := n.Down()
			time.Sleep(outage)
			up()
			time.Sleep(2 * reconnectPause)
			assert.Equal(t, 1, n.Calls(pleg.CallGetContainerEvents).InFlight, outage)
		})
	}
}
