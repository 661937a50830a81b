package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// checkout is the kubelet module of a plegkit checkout.
type checkout struct {
	dir string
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
		for _, required := range mod.Require {
			if mod.Module.Path == kubeletModule && required.Path == kubernetesModule {
				return checkout{dir: filepath.Dir(path), version: required.Version}, nil
			}
		}
	}
	return checkout{}, fmt.Errorf("not in the module %s: run this in the kubelet folder of a plegkit checkout", kubeletModule)
}

func (c checkout) patchFile() string { return filepath.Join(c.dir, "patch", "kubelet.patch") }

// copyModuleFiles starts the scratch module from the checkout's, so that it has
// the versions and checksums that the tests ran on.
func (c checkout) copyModuleFiles(scratch string) error {
	for _, name := range []string{"go.mod", "go.sum"} {
		data, err := os.ReadFile(filepath.Join(c.dir, name))
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(scratch, name), data, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// vendor fills the scratch module's vendor folder with the kubelet, which go.mod
// names as a tool, and the adapter.
func (c checkout) vendor(ctx context.Context, scratch string, kubernetes release) error {
	imports := fmt.Sprintf("package scratch\n\nimport _ %q\n", kubeletModule+"/adapter")
	if err := os.WriteFile(filepath.Join(scratch, "imports.go"), []byte(imports), 0o600); err != nil {
		return err
	}
	edit := []string{
		"mod", "edit", "-module=scratch",
		"-require=" + kubeletModule + "@v0.0.0",
		"-replace=" + kubeletModule + "=" + c.dir,
		"-replace=" + rootModule + "=" + filepath.Dir(c.dir),
	}
	steps := [][]string{edit}
	if kubernetes.Version != c.version {
		mod, err := readGoMod(ctx, kubernetes.GoMod)
		if err != nil {
			return err
		}
		steps = append(steps, append([]string{"mod", "edit"}, releaseReplaces(mod, kubernetes.Version)...), []string{"mod", "tidy"})
	}
	for _, args := range append(steps, []string{"mod", "vendor"}) {
		if _, err := command(ctx, scratch, "go", args...); err != nil {
			return err
		}
	}
	return nil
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

func download(ctx context.Context, scratch, version string) (release, error) {
	out, runErr := command(ctx, scratch, "go", "mod", "download", "-json", kubernetesModule+"@"+version)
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
