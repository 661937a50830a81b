package fake_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/evented"
	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
)

// docs/testing.md shows this test.
func TestExitIsReportedWhileAnotherPodHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := fake.New(fake.Options{})
		pods := rt.AddPods(2, 1)
		stuck, app := pods[0].Container("app"), pods[1].Container("app")
		stuck.Hang()

		gen, err := evented.New(rt, pleg.Options{})
		require.NoError(t, err)
		go func() { _ = gen.Run(t.Context()) }()
		time.Sleep(10 * time.Minute) // Takes no real time.

		app.Exit(1)
		for event := range gen.Subscribe(t.Context()) {
			if event.Type == pleg.ContainerDied {
				assert.Equal(t, app.ID(), event.Container.ID)
				break
			}
		}
		assert.Equal(t, stuck.ID(), gen.Health().Problems[0].Container.ID)
	})
}
