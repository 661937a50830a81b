package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

const (
	rootModule       = "github.com/plegkit/plegkit"
	kubeletModule    = rootModule + "/kubelet"
	kubernetesModule = "k8s.io/kubernetes"
)

// releasePattern captures a release's minor number.
var releasePattern = regexp.MustCompile(`^v1\.(\d+)\.\d+(-[a-z]+\.\d+)?$`)

func build(ctx context.Context, opts options, progress func(format string, args ...any)) (err error) {
	output, err := filepath.Abs(opts.output)
	if err != nil {
		return err
	}
	source, err := findCheckout(ctx)
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "plegkit-kubelet-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()

	version := cmp.Or(opts.version, source.version)
	progress("fetching Kubernetes %s", version)
	if err := source.copyModuleFiles(scratch); err != nil {
		return err
	}
	release, err := download(ctx, scratch, version)
	if err != nil {
		return err
	}
	// Checking first saves fetching the dependencies of a release that cannot work.
	if err := source.applyPatch(ctx, release.Dir, version, "--check"); err != nil {
		return err
	}
	if version != source.version {
		progress("warning: the patch is tested on %s only", source.version)
	}

	progress("vendoring and patching")
	if err := source.vendor(ctx, scratch, release); err != nil {
		return fmt.Errorf("cannot vendor Kubernetes %s (the patch is made for %s): %w", version, source.version, err)
	}
	if err := source.applyPatch(ctx, filepath.Join(scratch, "vendor", kubernetesModule), version); err != nil {
		return err
	}

	progress("compiling, which takes minutes the first time")
	if _, err := command(ctx, scratch, "go", "build", "-mod=vendor", "-trimpath", "-buildvcs=false",
		"-ldflags", versionFlags(version), "-o", output, kubernetesModule+"/cmd/kubelet"); err != nil {
		return fmt.Errorf("cannot compile Kubernetes %s with the patch, which is made for %s: %w", version, source.version, err)
	}
	progress("wrote %s", output)
	return nil
}

// applyPatch patches the Kubernetes tree in dir, with no fuzz.
func (c checkout) applyPatch(ctx context.Context, dir, version string, gitFlags ...string) error {
	args := append([]string{"apply", c.patchFile()}, gitFlags...)
	_, err := command(ctx, dir, "git", args...)
	if _, refused := errors.AsType[*exec.ExitError](err); refused && ctx.Err() == nil {
		return fmt.Errorf("the patch does not fit Kubernetes %s; it is made for %s: %w", version, c.version, err)
	}
	return err
}

// versionFlags makes the kubelet report its release, marked as a plegkit build,
// instead of v0.0.0.
func versionFlags(version string) string {
	var minor string
	if match := releasePattern.FindStringSubmatch(version); match != nil {
		minor = match[1]
	}
	var flags []string
	for _, pkg := range []string{"k8s.io/component-base/version", "k8s.io/client-go/pkg/version"} {
		flags = append(flags, fmt.Sprintf("-X %[1]s.gitVersion=%[2]s+plegkit -X %[1]s.gitMajor=1 -X %[1]s.gitMinor=%[3]s", pkg, version, minor))
	}
	return strings.Join(flags, " ")
}

// command returns the standard output of a program, even one that fails.
func command(ctx context.Context, dir, name string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir = dir
	// An interrupt lets go remove its temporary files.
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = 10 * time.Second
	// Inside some other repository, git apply would skip the patch without a word.
	cmd.Env = append(cmd.Environ(), "GOWORK=off", "GIT_DIR="+os.DevNull)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return stdout, fmt.Errorf("%s %s: %w\n%s", name, args[0], err, strings.TrimSpace(stderr.String()))
	}
	return stdout, nil
}
