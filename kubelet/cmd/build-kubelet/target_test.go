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

func TestAReleaseGetsThePatchOfItsMinor(t *testing.T) {
	source, err := findCheckout(t.Context())
	require.NoError(t, err)
	for version, want := range map[string]string{
		"v1.35":        "adapter/patches/v1.35.patch",
		"v1.35.1":      "adapter/patches/v1.35.patch",
		"v1.36.0-rc.1": "adapter/patches/v1.36.patch",
		"v1.37.9":      "adapter/patches/v1.37.patch",
	} {
		target, err := source.target(t.Context(), version)
		require.NoError(t, err)
		assert.Equal(t, filepath.Join(source.dir, want), target.patch().File, version)
	}
}

func TestAnotherMinorIsRefusedBeforeAnythingIsFetched(t *testing.T) {
	for version, minor := range map[string]string{"v1.34.4": "v1.34", "v1.99": "v1.99", "v1.3.7": "v1.3", "v1.370.0": "v1.370"} {
		var stderr strings.Builder
		assert.Equal(t, 1, run(t.Context(), []string{"-kubernetes-version", version}, &stderr))
		assert.Contains(t, stderr.String(), "there is no patch for Kubernetes "+minor+", only for v1.35, v1.36, v1.37:")
		assert.NotContains(t, stderr.String(), "fetching")
	}
}

func TestAFolderOfTheWrongReleaseIsRefused(t *testing.T) {
	source := checkout{dir: t.TempDir(), version: "v1.37.2"}
	require.NoError(t, patchbuild.CopyFile("../../go.mod", filepath.Join(source.dir, releasesDir, "v1.99", "go.mod")))

	_, err := source.targets(t.Context())

	assert.ErrorContains(t, err, "must require k8s.io/kubernetes v1.99")
}

func TestWriteModuleLaysTheReleaseOverTheRest(t *testing.T) {
	source, err := findCheckout(t.Context())
	require.NoError(t, err)
	dir := filepath.Join(t.TempDir(), "module")
	args := []string{"-kubernetes-version=v1.35", "-write-module", dir}
	var stderr strings.Builder
	require.Equal(t, 0, run(t.Context(), args, &stderr), stderr.String())
	assert.NotContains(t, stderr.String(), "warning")

	for name, from := range map[string]string{
		"adapter/adapter.go":    ".",
		"test/stock/release.go": "releases/v1.35",
	} {
		want, err := os.ReadFile(filepath.Join(source.dir, from, name))
		require.NoError(t, err)
		got, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		assert.Equal(t, want, got, name)
	}
	assert.NoDirExists(t, filepath.Join(dir, releasesDir))

	assert.Equal(t, 1, run(t.Context(), args, &stderr))
	assert.Contains(t, stderr.String(), dir+" is not empty")

	t.Chdir(dir)
	written, err := findCheckout(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "v1.35", minorOf(written.version))
	assert.Equal(t, source.root, written.root)
}
