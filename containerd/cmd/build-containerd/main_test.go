package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/internal/patchbuild"
)

func TestEachPatchIsMadeForThePinnedRelease(t *testing.T) {
	for minor := range releases() {
		build, err := plan(t.Context(), minor, t.Logf)
		require.NoError(t, err)
		patch, err := os.ReadFile(build.Patch.File)
		require.NoError(t, err)

		assert.Contains(t, string(patch), "Made for containerd "+build.Version+".")
		assert.Contains(t, strings.Join(build.Flags, " "), ".Version="+strings.TrimPrefix(build.Version, "v")+"+plegkit")
	}
}

func TestTheStockBuildHasTheSameSettings(t *testing.T) {
	script, err := os.ReadFile("../../../hack/tools.sh")
	require.NoError(t, err)
	assert.Contains(t, string(script), noCgo+` go -C "hack/tools/$1" build -trimpath -tags `+buildTags+" ")
}

func TestWrongUsage(t *testing.T) {
	for args, want := range map[string]string{
		"-containerd-version=2.2": `-containerd-version is "2.2": want one of 1.7, 2.3, 2.4`,
		"-o=":                     "-o is empty",
		"2.3":                     `unexpected argument "2.3"`,
		"-fast":                   "flag provided but not defined",
	} {
		var stderr strings.Builder
		assert.Equal(t, 2, run(t.Context(), []string{args}, &stderr), args)
		assert.Contains(t, stderr.String(), want)
	}
}

func TestOutsideTheCheckout(t *testing.T) {
	t.Chdir(t.TempDir())
	var stderr strings.Builder
	assert.Equal(t, 1, run(t.Context(), nil, &stderr))
	assert.Contains(t, stderr.String(), "run this at the top of a plegkit checkout")
}

func TestAPinOfAnotherMinorIsRefused(t *testing.T) {
	root := t.TempDir()
	require.NoError(t, patchbuild.CopyFile("../../../go.mod", filepath.Join(root, "go.mod")))
	require.NoError(t, copyPin("../../../hack/tools/containerd-2.3", filepath.Join(root, "hack", "tools", "containerd")))
	t.Chdir(root)

	var stderr strings.Builder
	assert.Equal(t, 1, run(t.Context(), nil, &stderr))
	assert.Contains(t, stderr.String(), "must require github.com/containerd/containerd/v2 v2.4")
}
