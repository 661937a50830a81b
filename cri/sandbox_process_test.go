package cri_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/cri"
	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/internal/diagnose/shims"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/test/clitest"
)

var _ shims.SandboxProcessReader = (*cri.Client)(nil)

func TestSandboxProcess(t *testing.T) {
	node := fake.New(fake.Options{})
	client, err := cri.Dial(clitest.Serve(t, node))
	require.NoError(t, err)
	defer client.Close()

	process, err := client.SandboxProcess(t.Context(), node.AddPod(fake.PodSpec{}).Sandbox().ID())
	require.NoError(t, err)
	assert.Zero(t, process, "the fake tells none")

	_, err = client.SandboxProcess(t.Context(), "missing")
	assert.True(t, reply.NotFound(err), err)
}
