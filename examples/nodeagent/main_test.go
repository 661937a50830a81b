package main

import (
	"context"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/test/clitest"
)

func start(t *testing.T, endpoint string) *clitest.Output {
	out := new(clitest.Output)
	clitest.Go(t, func(ctx context.Context) error { return run(ctx, endpoint, "127.0.0.1:0", out) })
	return out
}

func TestOnTheFake(t *testing.T) {
	out := start(t, "")
	out.Await(t, `crash: pod="pod-1" container="app" exitCode=2`)
	out.Await(t, `OOM kill: pod="pod-2" container="app" exitCode=137`)

	url := out.Await(t, `http://[\d.:]+`)
	code, _ := clitest.Get(t, url+"/healthz")
	assert.Equal(t, http.StatusOK, code)
	_, body := clitest.Get(t, url+"/metrics")
	assert.Contains(t, body, "\nkubelet_running_pods 3\n")
}

func TestALateOOMReasonOnAnEndpoint(t *testing.T) {
	node := fake.New(fake.Options{})
	pod := node.AddPods(1, 2)[0]
	pod.Container("app-2").Exit(0)
	pod.Container("app").Exit(137)

	out := start(t, clitest.Serve(t, node))
	out.Await(t, `crash: pod="pod-1" container="app" exitCode=137`)
	pod.Container("app").SetReason("OOMKilled")
	out.Await(t, `OOM kill: pod="pod-1" container="app"`)
	assert.NotContains(t, out.String(), "app-2")
}
