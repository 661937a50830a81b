package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/internal/patchbuild"
)

const patchedFile = "pkg/kubelet/kubelet.go"

// eachTarget runs test for each minor release, with the tree that it is tested on.
func eachTarget(t *testing.T, test func(t *testing.T, target target, kubernetes release)) {
	t.Helper()
	source, err := findCheckout(t.Context())
	require.NoError(t, err)
	targets, err := source.targets(t.Context())
	require.NoError(t, err)
	for _, target := range targets {
		t.Run(target.version, func(t *testing.T) {
			module := t.TempDir()
			require.NoError(t, source.writeModule(t.Context(), target, module))
			kubernetes, err := download(t.Context(), module, target.version)
			require.NoError(t, err)
			test(t, target, kubernetes)
		})
	}
}

// copyPatchedFiles copies the files that the patch changes into tree.
func copyPatchedFiles(t *testing.T, from release, tree string, change *strings.Replacer) {
	t.Helper()
	for _, file := range []string{patchedFile, "pkg/kubelet/kuberuntime/kuberuntime_manager.go", "pkg/kubelet/pod_workers.go", "pkg/kubelet/server/server.go"} {
		data, err := os.ReadFile(filepath.Join(from.Dir, file))
		require.NoError(t, err)
		path := filepath.Join(tree, file)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(change.Replace(string(data))), 0o600))
	}
}

func TestPatchChangesAtMost55Lines(t *testing.T) {
	eachTarget(t, func(t *testing.T, target target, _ release) {
		patch, err := os.ReadFile(target.patch().File)
		require.NoError(t, err)

		signed := regexp.MustCompile(`(?m)^[-+]`).FindAll(patch, -1)
		headers := regexp.MustCompile(`(?m)^(--- a|\+\+\+ b)/`).FindAll(patch, -1)
		changed := len(signed) - len(headers)
		assert.Positive(t, changed)
		assert.LessOrEqual(t, changed, 55)
		assert.Contains(t, string(patch), "Made for Kubernetes "+target.version)
	})
}

func TestPatchAppliesEvenInsideAnotherRepository(t *testing.T) {
	eachTarget(t, func(t *testing.T, target target, kubernetes release) {
		repository := t.TempDir()
		require.NoError(t, exec.CommandContext(t.Context(), "git", "init", "-q", repository).Run())
		tree := filepath.Join(repository, "vendor", kubernetesModule)
		copyPatchedFiles(t, kubernetes, tree, strings.NewReplacer())

		require.NoError(t, target.patch().Apply(t.Context(), tree, target.version))

		patched, err := os.ReadFile(filepath.Join(tree, patchedFile))
		require.NoError(t, err)
		assert.True(t, bytes.Contains(patched, []byte("plegkit.Dial(")))
	})
}

func TestPatchThatDoesNotFitNamesBothVersions(t *testing.T) {
	eachTarget(t, func(t *testing.T, target target, kubernetes release) {
		tree := t.TempDir()
		copyPatchedFiles(t, kubernetes, tree, strings.NewReplacer("newRuntimeState(", "makeRuntimeState("))

		err := target.patch().Apply(t.Context(), tree, "v1.99.0", "--check")

		require.ErrorContains(t, err, "the patch does not fit Kubernetes v1.99.0; it is made for "+target.version)
		assert.ErrorContains(t, err, patchedFile)
	})
}

func TestReplacesOfTheTestedReleaseAreThoseInGoMod(t *testing.T) {
	eachTarget(t, func(t *testing.T, target target, kubernetes release) {
		theirs, err := patchbuild.ReadGoMod(t.Context(), kubernetes.GoMod)
		require.NoError(t, err)
		ours, err := patchbuild.ReadGoMod(t.Context(), filepath.Join(target.dir, "go.mod"))
		require.NoError(t, err)

		want := []string{"-replace=k8s.io/kubernetes=k8s.io/kubernetes@" + target.version}
		for _, replace := range ours.Replace {
			if !strings.HasPrefix(replace.Old.Path, patchbuild.RootModule) {
				want = append(want, "-replace="+replace.Old.Path+"="+replace.New.Path+"@"+replace.New.Version)
			}
		}
		assert.ElementsMatch(t, want, releaseReplaces(theirs, target.version))
	})
}

func TestWrongUsage(t *testing.T) {
	for args, want := range map[string]string{
		"-kubernetes-version=1.37": `-kubernetes-version is "1.37": want a release such as v1.37.2`,
		"-o=":                      "-o is empty",
		"kubelet":                  `unexpected argument "kubelet"`,
		"-fast":                    "flag provided but not defined",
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
	assert.Contains(t, stderr.String(), "run this in the kubelet folder of a plegkit checkout")
}

func TestReleaseThatCannotBeFetched(t *testing.T) {
	t.Setenv("GOPROXY", "off")
	source, err := findCheckout(t.Context())
	require.NoError(t, err)
	version := minorOf(source.version) + ".99"
	var stderr strings.Builder
	assert.Equal(t, 1, run(t.Context(), []string{"-kubernetes-version", version}, &stderr))
	assert.Contains(t, stderr.String(), "cannot fetch Kubernetes "+version)
}
