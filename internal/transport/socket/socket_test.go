package socket

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The tests of cri.Dial cover the endpoints that are refused.
func TestParseFindsTheSocketsPath(t *testing.T) {
	for endpoint, path := range map[string]string{
		"unix:///scratch/a.sock":    "/scratch/a.sock",
		"UNIX:///scratch/a.sock":    "/scratch/a.sock",
		"unix:/scratch/a.sock":      "/scratch/a.sock",
		"unix:///scratch/%41?b#c":   "/scratch/%41?b#c",
		"/scratch/a.sock":           "/scratch/a.sock",
		"scratch/with:a-colon.sock": "scratch/with:a-colon.sock",
		"unix":                      "unix",
	} {
		address, err := Parse(endpoint)
		require.NoError(t, err, endpoint)
		assert.Equal(t, Address{Path: path}, address, endpoint)
	}
}

func TestPipePath(t *testing.T) {
	for _, address := range []string{"////./pipe/cri", "//./pipe/cri", "///pipe/cri", "//./PIPE/cri", `\\.\pipe\cri`, `//\\.\pipe\cri`} {
		path, err := pipePath(address)
		require.NoError(t, err, address)
		assert.Equal(t, `\\.\pipe\cri`, path)
	}
}

func TestABarePipeIsNotTakenForASocket(t *testing.T) {
	for _, endpoint := range []string{"//./pipe/scratch", `\\.\pipe\scratch`, `\\.\PIPE/scratch`} {
		address, err := Parse(endpoint)
		if runtime.GOOS != "windows" {
			require.ErrorIs(t, err, errNoPipes, endpoint)
			continue
		}
		require.NoError(t, err, endpoint)
		assert.Equal(t, Address{Path: `\\.\pipe\scratch`, Pipe: true}, address)
	}
}
