package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/plegkit/plegkit/internal/patchbuild"
)

// releasesDir has a folder for each minor release but the module's own. Its files
// take the place of the module's files of the same paths.
const releasesDir = "releases"

// target is a minor release of Kubernetes for which there is a patch.
type target struct {
	// dir holds its go.mod.
	dir string
	// patches is the folder that has each minor release's patch.
	patches string
	// version is the release that it is tested on, which its go.mod requires.
	version string
}

func (t target) patch() patchbuild.Patch {
	return patchbuild.Patch{
		Project: "Kubernetes",
		Module:  kubernetesModule,
		File:    filepath.Join(t.patches, minorOf(t.version)+".patch"),
		MadeFor: t.version,
	}
}

// minorOf returns v1.36 for v1.36.3.
func minorOf(version string) string {
	return strings.Join(strings.SplitN(version, ".", 3)[:2], ".")
}

// targets returns the module's own release, and then the others.
func (c checkout) targets(ctx context.Context) ([]target, error) {
	folders, err := os.ReadDir(filepath.Join(c.dir, releasesDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	patches := filepath.Join(c.dir, "adapter", "patches")
	targets := []target{{dir: c.dir, patches: patches, version: c.version}}
	for _, folder := range folders {
		if !folder.IsDir() {
			continue
		}
		dir := filepath.Join(c.dir, releasesDir, folder.Name())
		mod, err := patchbuild.ReadGoMod(ctx, filepath.Join(dir, "go.mod"))
		if err != nil {
			return nil, err
		}
		version := mod.Required(kubernetesModule)
		if !strings.HasPrefix(version, folder.Name()+".") {
			return nil, fmt.Errorf("the go.mod in %s must require %s %s, not %q", dir, kubernetesModule, folder.Name(), version)
		}
		targets = append(targets, target{dir: dir, patches: patches, version: version})
	}
	return targets, nil
}

// target returns the target of a release's minor.
func (c checkout) target(ctx context.Context, version string) (target, error) {
	targets, err := c.targets(ctx)
	if err != nil {
		return target{}, err
	}
	var minors []string
	for _, t := range targets {
		if minorOf(t.version) == minorOf(version) {
			return t, nil
		}
		minors = append(minors, minorOf(t.version))
	}
	slices.Sort(minors)
	return target{}, fmt.Errorf("there is no patch for Kubernetes %s, only for %s: docs/contributing.md says how to add a release",
		minorOf(version), strings.Join(minors, ", "))
}

// writeModule makes dir the kubelet module as it is for the target.
func (c checkout) writeModule(ctx context.Context, t target, dir string) error {
	// Both are listed before anything is written, as dir may lie inside them.
	sources := map[string]string{}
	for _, layer := range []string{c.dir, t.dir} {
		if err := listSources(layer, sources); err != nil {
			return err
		}
	}
	for name, source := range sources {
		if err := patchbuild.CopyFile(source, filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	_, err := patchbuild.Command(ctx, dir, "go", "mod", "edit", "-replace="+patchbuild.RootModule+"="+c.root)
	return err
}

// listSources maps the name of each of a module's files in dir to its path.
func listSources(dir string, sources map[string]string) error {
	return fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fmt.Errorf("read %s: %w", dir, err)
		case entry.IsDir() && (name == releasesDir || name == "vendor"):
			return fs.SkipDir
		case entry.Type().IsRegular():
			sources[name] = filepath.Join(dir, name)
		}
		return nil
	})
}
