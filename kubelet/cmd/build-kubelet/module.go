package main

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
)

// checkout is the kubelet module of a plegkit checkout.
type checkout struct {
	dir string
	// root is the folder of the root module.
	root string
	// version is the Kubernetes release that its go.mod requires.
	version string
}

// goMod is what "go mod edit -json" prints.
type goMod struct {
	Module  moduleVersion
	Require []moduleVersion
	Replace []struct{ Old, New moduleVersion }
}

type moduleVersion struct{ Path, Version string }

// required returns the version that is required of a module, or "".
func (m goMod) required(path string) string {
	for _, required := range m.Require {
		if required.Path == path {
			return required.Version
		}
	}
	return ""
}

// replacement returns the path that replaces a module, or "".
func (m goMod) replacement(path string) string {
	for _, replace := range m.Replace {
		if replace.Old.Path == path {
			return replace.New.Path
		}
	}
	return ""
}

// release is what "go mod download -json" prints.
type release struct{ Version, Dir, GoMod, Error string }

func findCheckout(ctx context.Context) (checkout, error) {
	out, err := command(ctx, "", "go", "env", "GOMOD")
	if err != nil {
		return checkout{}, err
	}
	path := strings.TrimSpace(string(out))
	if filepath.Base(path) == "go.mod" {
		mod, err := readGoMod(ctx, path)
		if err != nil {
			return checkout{}, err
		}
		dir, version, root := filepath.Dir(path), mod.required(kubernetesModule), mod.replacement(rootModule)
		if mod.Module.Path == kubeletModule && version != "" && root != "" {
			if !filepath.IsAbs(root) {
				root = filepath.Join(dir, root)
			}
			return checkout{dir: dir, root: root, version: version}, nil
		}
	}
	return checkout{}, fmt.Errorf("not in the module %s: run this in the kubelet folder of a plegkit checkout", kubeletModule)
}

// pin moves the module in dir to another release than its go.mod requires.
func pin(ctx context.Context, dir string, kubernetes release) error {
	mod, err := readGoMod(ctx, kubernetes.GoMod)
	if err != nil {
		return err
	}
	edit := append([]string{"mod", "edit"}, releaseReplaces(mod, kubernetes.Version)...)
	if _, err := command(ctx, dir, "go", edit...); err != nil {
		return err
	}
	_, err = command(ctx, dir, "go", "mod", "tidy")
	return err
}

// releaseReplaces pins Kubernetes and its staging modules to one release. A
// requirement would not do: an older one loses to the kubelet module's own.
func releaseReplaces(kubernetes goMod, version string) []string {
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
	out, runErr := command(ctx, dir, "go", "mod", "download", "-json", kubernetesModule+"@"+version)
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

func readGoMod(ctx context.Context, path string) (goMod, error) {
	out, err := command(ctx, "", "go", "mod", "edit", "-json", path)
	if err != nil {
		return goMod{}, err
	}
	var mod goMod
	if err := json.Unmarshal(out, &mod); err != nil {
		return goMod{}, fmt.Errorf("parse %s: %w", path, err)
	}
	return mod, nil
}
