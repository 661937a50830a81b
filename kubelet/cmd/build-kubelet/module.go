package main

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/plegkit/plegkit/internal/patchbuild"
)

// checkout is the kubelet module of a plegkit checkout.
type checkout struct {
	dir string
	// root is the folder of the root module.
	root string
	// version is the Kubernetes release that its go.mod requires.
	version string
}

// release is what "go mod download -json" prints.
type release struct{ Version, Dir, GoMod, Error string }

func findCheckout(ctx context.Context) (checkout, error) {
	dir, mod, err := patchbuild.CurrentModule(ctx)
	if err != nil {
		return checkout{}, err
	}
	version := mod.Required(kubernetesModule)
	root := mod.Replacement(patchbuild.RootModule)
	if mod.Module.Path != kubeletModule || version == "" || root == "" {
		return checkout{}, fmt.Errorf("not in the module %s: run this in the kubelet folder of a plegkit checkout", kubeletModule)
	}
	if !filepath.IsAbs(root) {
		root = filepath.Join(dir, root)
	}
	return checkout{dir: dir, root: root, version: version}, nil
}

// pin moves the module in dir to another release than its go.mod requires.
func pin(ctx context.Context, dir string, kubernetes release) error {
	mod, err := patchbuild.ReadGoMod(ctx, kubernetes.GoMod)
	if err != nil {
		return err
	}
	edit := append([]string{"mod", "edit"}, releaseReplaces(mod, kubernetes.Version)...)
	if _, err := patchbuild.Command(ctx, dir, "go", edit...); err != nil {
		return err
	}
	_, err = patchbuild.Command(ctx, dir, "go", "mod", "tidy")
	return err
}

// releaseReplaces pins Kubernetes and its staging modules to one release. A
// requirement would not do: an older one loses to the kubelet module's own.
func releaseReplaces(kubernetes patchbuild.GoMod, version string) []string {
	pin := func(path, version string) string { return "-replace=" + path + "=" + path + "@" + version }
	flags := []string{pin(kubernetesModule, version)}
	for _, replace := range kubernetes.Replace {
		if strings.HasPrefix(replace.New.Path, "./staging/") {
			flags = append(flags, pin(replace.Old.Path, "v0"+strings.TrimPrefix(version, "v1")))
		}
	}
	return flags
}

func download(ctx context.Context, dir, version string) (release, error) {
	out, runErr := patchbuild.Command(ctx, dir, "go", "mod", "download", "-json", kubernetesModule+"@"+version)
	var result release
	parseErr := json.Unmarshal(out, &result)
	switch {
	case result.Error != "":
		return release{}, fmt.Errorf("cannot fetch Kubernetes %s: %s", version, result.Error)
	case runErr != nil:
		return release{}, fmt.Errorf("cannot fetch Kubernetes %s: %w", version, runErr)
	case parseErr != nil:
		return release{}, fmt.Errorf("parse the output of go mod download: %w", parseErr)
	}
	return result, nil
}
