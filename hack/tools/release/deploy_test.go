package main

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

// render does what "kubectl apply -k" does before it applies.
func render(t *testing.T, folder string) string {
	resources, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), filepath.Join(source, "deploy", folder))
	require.NoError(t, err)
	text, err := resources.AsYaml()
	require.NoError(t, err)
	return string(text)
}

func TestEachOverlayHasItsSocket(t *testing.T) {
	sockets := map[string]string{
		".":                 "/run/containerd/containerd.sock",
		"overlays/k3s":      "/run/k3s/containerd/containerd.sock",
		"overlays/k0s":      "/run/k0s/containerd.sock",
		"overlays/microk8s": "/var/snap/microk8s/common/run/containerd.sock",
		"overlays/crio":     "/run/crio/crio.sock",
	}
	overlays, err := filepath.Glob(filepath.Join(source, "deploy", "overlays", "*"))
	require.NoError(t, err)
	assert.Len(t, overlays, len(sockets)-1)
	for folder, socket := range sockets {
		manifests := render(t, folder)
		assert.Contains(t, manifests, "path: "+filepath.Dir(socket)+"\n", folder)
		assert.Contains(t, manifests, "--runtime-endpoint=unix:///run/cri/"+filepath.Base(socket)+"\n", folder)
		assert.Contains(t, manifests, "image: "+localName+"\n", folder)
		assert.Contains(t, manifests, "kind: ResourceQuota", folder)
	}
}
