// Package patchbuild builds another project's program with a patch of ours. It is
// the common part of build-kubelet and build-containerd, and needs go and git on PATH.
package patchbuild

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// VersionSuffix ends the version of each program that is built here.
const VersionSuffix = "+plegkit"

// Build is one program to vendor, patch and compile.
type Build struct {
	Patch Patch
	// Version is the release that is built. The patch may be made for another.
	Version string
	// WriteModule fills an empty folder with a module that names Program as a tool.
	WriteModule func(ctx context.Context, dir string) error
	// Program is the import path of the main package.
	Program string
	// Flags are added to "go build".
	Flags []string
	// Env is added to the environment of "go build".
	Env      []string
	Progress Progress
}

// Run writes the program to output, and leaves nothing else behind.
func (b Build) Run(ctx context.Context, output string) (err error) {
	output, err = filepath.Abs(output)
	if err != nil {
		return fmt.Errorf("find the output file: %w", err)
	}
	scratch, err := os.MkdirTemp("", "plegkit-build-")
	if err != nil {
		return fmt.Errorf("make a scratch folder: %w", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	if err := b.WriteModule(ctx, scratch); err != nil {
		return err
	}

	b.Progress("vendoring and patching")
	if _, err := Command(ctx, scratch, "go", "mod", "vendor"); err != nil {
		return fmt.Errorf("cannot vendor %s %s: %w", b.Patch.Project, b.Version, err)
	}
	if err := b.Patch.Apply(ctx, filepath.Join(scratch, "vendor", b.Patch.Module), b.Version); err != nil {
		return err
	}

	b.Progress("compiling, which takes minutes the first time")
	// With -trimpath, the build cache serves a vendored package wherever it lies.
	args := []string{"build", "-mod=vendor", "-trimpath", "-buildvcs=false", "-o", output}
	args = append(args, b.Flags...)
	args = append(args, b.Program)
	if _, err := commandWithEnv(ctx, scratch, b.Env, "go", args...); err != nil {
		return fmt.Errorf("cannot compile %s %s with the patch, which is made for %s: %w", b.Patch.Project, b.Version, b.Patch.MadeFor, err)
	}
	b.Progress("wrote %s", output)
	return nil
}
