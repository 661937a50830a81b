package health_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/health"
	"github.com/plegkit/plegkit/pleg"
)

func TestALongDiagnosisHoldsTheStreamAsALease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := fake.New(fake.Options{})
		d, err := health.Diagnose(t.Context(), wrapper{node}, health.DiagnoseOptions{Events: true, Timeout: 10 * time.Minute})
		require.NoError(t, err)

		assert.Equal(t, pleg.StreamConnected, d.Stream)
		assert.Empty(t, d.Problems)
		streams := node.Calls(pleg.CallGetContainerEvents)
		assert.Greater(t, streams.Total, 2)
		assert.Equal(t, 2, streams.Peak)
	})
}

func TestDiagnoseLeavesTheStreamOfACRIOThatCanPanicClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := fake.New(fake.Options{Profile: fake.CRIO, Version: "1.28.0"})
		d := diagnose(t, wrapper{node}, health.DiagnoseOptions{Events: true})

		assert.ErrorIs(t, d.StreamErr, pleg.ErrStreamShared)
		assert.ErrorContains(t, d.StreamErr, "can panic")
		assert.Empty(t, d.Problems)
		assert.Zero(t, node.Calls(pleg.CallGetContainerEvents).Total)
	})
}
