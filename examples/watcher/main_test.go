package main

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/test/clitest"
)

func TestOnTheFake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var out strings.Builder
		require.NoError(t, run(ctx, "", &out))
		assert.Contains(t, out.String(), `ContainerStarted pod="pod-2" container="app"`)
		assert.Equal(t, 4, strings.Count(out.String(), "\n"), "two sandboxes and two containers")
	})
}

func TestOnAnEndpoint(t *testing.T) {
	node := fake.New(fake.Options{})
	pod := node.AddPods(1, 1)[0]
	endpoint := clitest.Serve(t, node)
	var out clitest.Output
	clitest.Go(t, func(ctx context.Context) error { return run(ctx, endpoint, &out) })

	out.Await(t, `ContainerStarted pod="pod-1" container="app"`)
	pod.Container("app").Exit(0)
	out.Await(t, `ContainerDied pod="pod-1" container="app"`)
}
