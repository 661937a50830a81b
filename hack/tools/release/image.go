package main

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// localName is the image's name in the archive, and in deploy/.
const localName = "localhost/plegkit/plegctl:dev"

// newImage returns an image for each architecture's program, which is its only file.
func newImage(programs map[string][]byte) (v1.ImageIndex, error) {
	index := mutate.IndexMediaType(empty.Index, types.OCIImageIndex)
	for _, arch := range slices.Sorted(maps.Keys(programs)) {
		image, err := imageOf(arch, programs[arch])
		if err != nil {
			return nil, err
		}
		platform := &v1.Platform{OS: "linux", Architecture: arch}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}})
	}
	return index, nil
}

func imageOf(arch string, program []byte) (v1.Image, error) {
	var content bytes.Buffer
	files := tar.NewWriter(&content)
	if err := errors.Join(addFile(files, "plegctl", 0o755, program), files.Close()); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content.Bytes())), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer))
	if err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	configured, err := mutate.ConfigFile(base, &v1.ConfigFile{
		OS:           "linux",
		Architecture: arch,
		RootFS:       v1.RootFS{Type: "layers"},
		// The runtime's socket belongs to group 0.
		Config: v1.Config{User: "65532:0", Entrypoint: []string{"/plegctl"}},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(configured, layer)
}

// addFile leaves out the time and the owner, which would differ between builds.
func addFile(archive *tar.Writer, name string, mode int64, content []byte) error {
	if err := archive.WriteHeader(&tar.Header{Name: name, Mode: mode, Size: int64(len(content))}); err != nil {
		return err
	}
	_, err := archive.Write(content)
	return err
}

// archiveOf returns an OCI archive, which "ctr images import" takes.
func archiveOf(image v1.ImageIndex) (_ []byte, err error) {
	folder, err := os.MkdirTemp("", "plegkit-image-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(folder)) }()
	names := map[string]string{"io.containerd.image.name": localName, "org.opencontainers.image.ref.name": localName}
	named := mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Annotations: names}})
	if _, err := layout.Write(folder, named); err != nil {
		return nil, err
	}

	var content bytes.Buffer
	archive := tar.NewWriter(&content)
	written := os.DirFS(folder)
	err = fs.WalkDir(written, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file, err := fs.ReadFile(written, path)
		return errors.Join(err, addFile(archive, path, 0o644, file))
	})
	err = errors.Join(err, archive.Close())
	return content.Bytes(), err
}

// pusher checks the name before anything is built. For an empty one, its function does nothing.
func pusher(target string) (func(context.Context, v1.ImageIndex) error, error) {
	if target == "" {
		return func(context.Context, v1.ImageIndex) error { return nil }, nil
	}
	// A name without its registry would mean Docker Hub.
	tag, err := name.NewTag(target, name.StrictValidation)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, image v1.ImageIndex) error {
		return remote.WriteIndex(tag, image, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain))
	}, nil
}
