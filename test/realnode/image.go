package realnode

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Image is the image that every node has, for sandboxes and workloads alike: a
// static busybox with all its commands in /bin. By default it sleeps, and as
// process 1 it ignores SIGTERM.
const Image = "localhost/plegkit/busybox:test"

// ImageSpec describes an image that is [Image] and more. Only Name is required.
type ImageSpec struct {
	Name string
	// Programs holds executable files, by their path without the leading slash.
	Programs map[string][]byte
	// Entrypoint and Cmd sleep for ever unless one of them is set.
	Entrypoint, Cmd []string
}

// LoadImage builds an image and gives it to containerd, with no registry.
func (n *Node) LoadImage(ctx context.Context, spec ImageSpec) error {
	archive, err := ImageArchive(ctx, n.programs.busybox, spec)
	if err != nil {
		return fmt.Errorf("build the image %s: %w", spec.Name, err)
	}
	file := n.path(fmt.Sprintf("image-%x.tar", sha256.Sum256([]byte(spec.Name))))
	if err := os.WriteFile(file, archive, 0o600); err != nil {
		return err
	}
	return n.ImportImage(ctx, spec.Name, file)
}

// ImportImage gives containerd an archive that holds the image of that name.
func (n *Node) ImportImage(ctx context.Context, name, file string) error {
	args := []string{"--address", n.socket(), "--namespace", "k8s.io", "images", "import"}
	if n.options.Release != Containerd16 {
		args = append(args, "--local")
	}
	ctr, err := n.Spawn(filepath.Join(n.programs.containerdDir, "ctr"), append(args, file)...)
	if err != nil {
		return err
	}
	if err := ctr.Wait(ctx); err != nil {
		return fmt.Errorf("import the image %s: %w", name, err)
	}
	// CRI learns of the image from an event, a moment later.
	images := runtimeapi.NewImageServiceClient(n.conn)
	return poll(ctx, func(ctx context.Context) error {
		reply, err := images.ImageStatus(ctx, &runtimeapi.ImageStatusRequest{Image: &runtimeapi.ImageSpec{Image: name}})
		if err == nil && reply.GetImage() == nil {
			return fmt.Errorf("CRI does not know the image %s", name)
		}
		return err
	})
}

// ImageArchive builds an image in the format of "docker save".
func ImageArchive(ctx context.Context, busybox string, spec ImageSpec) ([]byte, error) {
	program, err := os.ReadFile(busybox)
	if err != nil {
		return nil, err
	}
	commands, err := exec.CommandContext(ctx, busybox, "--list").Output()
	if err != nil {
		return nil, err
	}
	files := []tarEntry{
		{Header: tar.Header{Name: "bin/", Mode: 0o755}},
		{Header: tar.Header{Name: "tmp/", Mode: 0o1777}},
		regularFile("bin/busybox", program),
	}
	for command := range strings.FieldsSeq(string(commands)) {
		if command != "busybox" {
			files = append(files, tarEntry{Header: tar.Header{Name: "bin/" + command, Typeflag: tar.TypeSymlink, Linkname: "busybox"}})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(spec.Programs)) {
		files = append(files, regularFile(name, spec.Programs[name]))
	}
	layer, err := tarOf(files...)
	if err != nil {
		return nil, err
	}
	if spec.Entrypoint == nil && spec.Cmd == nil {
		spec.Cmd = []string{"sleep", "2147483647"}
	}
	process, err := json.Marshal(map[string][]string{"Env": {"PATH=/bin"}, "Entrypoint": spec.Entrypoint, "Cmd": spec.Cmd})
	if err != nil {
		return nil, err
	}
	config := fmt.Appendf(nil, `{"os": "linux", "architecture": %q, "config": %s,
		"rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}}`, runtime.GOARCH, process, sha256.Sum256(layer))
	manifest := fmt.Appendf(nil, `[{"Config": "config.json", "RepoTags": [%q], "Layers": ["layer.tar"]}]`, spec.Name)
	return tarOf(regularFile("layer.tar", layer), regularFile("config.json", config), regularFile("manifest.json", manifest))
}

type tarEntry struct {
	tar.Header
	content []byte
}

func regularFile(name string, content []byte) tarEntry {
	return tarEntry{tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}, content}
}

func tarOf(entries ...tarEntry) ([]byte, error) {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for _, entry := range entries {
		if err := writer.WriteHeader(&entry.Header); err != nil {
			return nil, err
		}
		if _, err := writer.Write(entry.content); err != nil {
			return nil, err
		}
	}
	err := writer.Close()
	return archive.Bytes(), err
}
