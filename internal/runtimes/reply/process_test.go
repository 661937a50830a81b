package reply

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/pleg"
)

func TestProcessOf(t *testing.T) {
	for info, want := range map[string]pleg.Process{
		`{"pid":42,"runtimeSpec":{"linux":{"cgroupsPath":"a.slice:cri-containerd:c1"}}}`: {PID: 42, CgroupPath: "a.slice:cri-containerd:c1"},
		`{"sandboxID":"s1","pid":42}`:  {PID: 42},
		`{"pid":0,"runtimeSpec":null}`: {},
	} {
		process, err := ProcessOf(map[string]string{"info": info})
		require.NoError(t, err)
		assert.Equal(t, want, process)
	}
}

func TestARuntimeThatGivesNoInfoHasNoProcess(t *testing.T) {
	process, err := ProcessOf(nil)
	require.NoError(t, err)
	assert.Zero(t, process)
}

func TestAnOddVerboseStatusIsNotQuoted(t *testing.T) {
	for _, info := range []string{`SECRET=1`, `{"pid":"SECRET"}`, `{"pid":-1}`} {
		_, err := ProcessOf(map[string]string{"info": info})
		require.ErrorIs(t, err, pleg.ErrInvalidReply)
		assert.NotContains(t, err.Error(), "SECRET")
	}
}
