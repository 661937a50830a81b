package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/test/realnode"
)

func TestDoctorNamesWhatBlocksRealContainerd(t *testing.T) {
	node := realnode.ForTest(t, realnode.Options{})
	var held string
	for _, name := range []string{"first", "second", "held"} {
		pod, err := node.RunPod(t.Context(), realnode.PodSpec{Name: name, HostNetwork: true})
		require.NoError(t, err)
		held, err = node.RunContainer(t.Context(), pod, realnode.ContainerSpec{Name: "app"})
		require.NoError(t, err)
	}
	healthy := plegctl(t, "doctor", "--events", "-r", node.Endpoint())
	assert.Regexp(t, `(?s)^OK: both lists and 6 status calls.*Runtime: +containerd .*Event stream: +Connected`, healthy.stdout.String())

	release, err := node.HoldUpdate(t.Context(), held)
	require.NoError(t, err)
	blocked := plegctl(t, "doctor", "-r", node.Endpoint())
	require.NoError(t, release())

	t.Log("\n" + blocked.stdout.String())
	assert.Equal(t, exitProblem, blocked.code)
	assert.Equal(t, "default/held: ListBlocked: ListContainers hangs behind app", blocked.firstLine())
	assert.Contains(t, blocked.stdout.String(), held)
	assert.Equal(t, exitOK, plegctl(t, "doctor", "-r", node.Endpoint()).code)
}
