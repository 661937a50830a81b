package main

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/plegkit/plegkit/internal/patchbuild"
)

const (
	defaultMinor = "2.4"

	moduleV1 = "github.com/containerd/containerd"
	moduleV2 = moduleV1 + "/v2"

	// hack/tools.sh builds the stock containerd with the same two settings, so that
	// the builds share a cache.
	buildTags = "no_btrfs,no_aufs"
	noCgo     = "CGO_ENABLED=0"
)

// release is a minor release of containerd for which there is a patch.
type release struct {
	module string
	// pin is the folder in hack/tools whose go.mod gives the exact version.
	pin string
}

func releases() map[string]release {
	return map[string]release{
		"1.7": {module: moduleV1, pin: "containerd-1.7"},
		"2.3": {module: moduleV2, pin: "containerd-2.3"},
		"2.4": {module: moduleV2, pin: "containerd"},
	}
}

// plan describes the build of a minor release from the checkout around the working directory.
func plan(ctx context.Context, minor string, progress patchbuild.Progress) (patchbuild.Build, error) {
	root, current, err := patchbuild.CurrentModule(ctx)
	if err != nil {
		return patchbuild.Build{}, err
	}
	if current.Module.Path != patchbuild.RootModule {
		return patchbuild.Build{}, fmt.Errorf("not in the module %s: run this at the top of a plegkit checkout", patchbuild.RootModule)
	}

	release := releases()[minor]
	pinDir := filepath.Join(root, "hack", "tools", release.pin)
	pinned, err := patchbuild.ReadGoMod(ctx, filepath.Join(pinDir, "go.mod"))
	if err != nil {
		return patchbuild.Build{}, err
	}
	version := pinned.Required(release.module)
	if !strings.HasPrefix(version, "v"+minor+".") {
		return patchbuild.Build{}, fmt.Errorf("the go.mod in %s must require %s v%s, not %q", pinDir, release.module, minor, version)
	}

	reported := strings.TrimPrefix(version, "v") + patchbuild.VersionSuffix
	return patchbuild.Build{
		Patch: patchbuild.Patch{
			Project: "containerd",
			Module:  release.module,
			File:    filepath.Join(root, "containerd", "patches", minor+".patch"),
			MadeFor: version,
		},
		Version:     version,
		WriteModule: func(_ context.Context, dir string) error { return copyPin(pinDir, dir) },
		Program:     release.module + "/cmd/containerd",
		Flags:       []string{"-tags", buildTags, "-ldflags", "-X " + release.module + "/version.Version=" + reported},
		Env:         []string{noCgo},
		Progress:    progress,
	}, nil
}

func copyPin(from, to string) error {
	for _, name := range []string{"go.mod", "go.sum"} {
		if err := patchbuild.CopyFile(filepath.Join(from, name), filepath.Join(to, name)); err != nil {
			return fmt.Errorf("copy containerd's pin: %w", err)
		}
	}
	return nil
}
