package main

import (
	"bytes"
	"debug/elf"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const source = "../../.."

func read(t *testing.T, folder, file string) []byte {
	content, err := os.ReadFile(filepath.Join(folder, file))
	require.NoError(t, err)
	return content
}

func TestARelease(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	target := server.Listener.Addr().String() + "/plegkit/plegctl:1"
	first := t.TempDir()
	second := t.TempDir()

	require.NoError(t, run(t.Context(), options{source: source, out: first, push: target}, nil))
	t.Setenv("GOFLAGS", "-tags=netgo")
	t.Setenv("CGO_ENABLED", "1")
	require.NoError(t, run(t.Context(), options{source: source, out: second}, nil))

	assert.Equal(t, string(read(t, first, checksumsFile)), string(read(t, second, checksumsFile)))
	check := exec.CommandContext(t.Context(), "sha256sum", "--check", checksumsFile)
	check.Dir = first
	checked, err := check.Output()
	require.NoError(t, err)
	assert.Equal(t, 4, bytes.Count(checked, []byte(": OK")))

	for file, machine := range map[string]elf.Machine{"plegctl-linux-amd64": elf.EM_X86_64, "plegctl-linux-arm64": elf.EM_AARCH64} {
		program, err := elf.NewFile(bytes.NewReader(read(t, first, file)))
		require.NoError(t, err)
		assert.Equal(t, machine, program.Machine)
		assert.Nil(t, program.Section(".interp"), "%s must be static", file)
	}

	tag, err := name.NewTag(target)
	require.NoError(t, err)
	pushed, err := remote.Index(tag)
	require.NoError(t, err)
	require.NoError(t, validate.Index(pushed))
	manifest, err := pushed.IndexManifest()
	require.NoError(t, err)
	var platforms []string
	for _, image := range manifest.Manifests {
		platforms = append(platforms, image.Platform.String())
	}
	assert.Equal(t, []string{"linux/amd64", "linux/arm64"}, platforms)
}

func TestBadArguments(t *testing.T) {
	require.ErrorContains(t, run(t.Context(), options{}, []string{"v1"}), `unexpected argument "v1"`)
	require.ErrorContains(t, run(t.Context(), options{push: "plegctl"}, nil), "-push: ")
	require.ErrorContains(t, run(t.Context(), options{source: t.TempDir()}, nil), "build for linux/amd64: ")
}
