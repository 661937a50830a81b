package stock

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/criservice"
	"github.com/plegkit/plegkit/evented"
	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/informer"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/clitest"
)

// The root module cannot require cri-client, so package criservice meets it here.
func TestAnInformerRunsOnTheKubeletsOwnClient(t *testing.T) {
	runtime := fake.New(fake.Options{})
	app := runtime.AddPods(1, 1)[0].Container("app")
	app.SetProcess(pleg.Process{PID: 4321})
	service, err := dial(t.Context(), clitest.Serve(t, runtime), time.Minute)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, hangUp(service)) })

	client, err := criservice.New(service)
	require.NoError(t, err)
	gen, err := evented.New(client, pleg.Options{})
	require.NoError(t, err)
	containers, err := informer.New(gen, informer.Options{Processes: client})
	require.NoError(t, err)
	clitest.Go(t, gen.Run)
	clitest.Go(t, containers.Run)
	clitest.Eventually(t, func() bool {
		_, found := containers.ByPID(4321)
		return found
	})

	// Only the stream can now give the code.
	app.Hang()
	app.Exit(42)
	clitest.Eventually(t, func() bool {
		c, _ := containers.Get(app.ID())
		return c.Exit.Code == 42
	})
}
