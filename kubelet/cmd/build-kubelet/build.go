package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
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

// releasePattern matches a release or a minor release, and captures the minor's number.
var releasePattern = regexp.MustCompile(`^v1\.(\d+)(\.\d+(-[a-z]+\.\d+)?)?$`)

// job is one release of Kubernetes to put plegkit in.
type job struct {
	source   checkout
	target   target
	version  string
	progress func(format string, args ...any)
}

func build(ctx context.Context, opts options, progress func(format string, args ...any)) error {
	source, err := findCheckout(ctx)
	if err != nil {
		return err
	}
	j := job{source: source, version: cmp.Or(opts.version, source.version), progress: progress}
	if j.target, err = source.target(ctx, j.version); err != nil {
		return err
	}
	if j.version == minorOf(j.version) {
		j.version = j.target.version
	}
	if opts.module != "" {
		return j.exportModule(ctx, opts.module)
	}
	return j.compile(ctx, opts.output)
}

func (j job) exportModule(ctx context.Context, dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("-write-module: %w", err)
	}
	if len(entries) > 0 {
		return fmt.Errorf("-write-module: %s is not empty", dir)
	}
	if err := j.prepare(ctx, dir); err != nil {
		return err
	}
	j.progress("wrote the module for Kubernetes %s to %s", j.version, dir)
	return nil
}

// prepare makes dir the kubelet module for the job's release.
func (j job) prepare(ctx context.Context, dir string) error {
	if err := j.source.writeModule(ctx, j.target, dir); err != nil {
		return err
	}
	j.progress("fetching Kubernetes %s", j.version)
	kubernetes, err := download(ctx, dir, j.version)
	if err != nil {
		return err
	}
	// Checking first saves fetching the dependencies of a release that cannot work.
	if err := j.target.applyPatch(ctx, kubernetes.Dir, j.version, "--check"); err != nil {
		return err
	}
	if j.version == j.target.version {
		return nil
	}
	j.progress("warning: the patch is tested on %s only", j.target.version)
	if err := pin(ctx, dir, kubernetes); err != nil {
		return fmt.Errorf("cannot use Kubernetes %s (the patch is made for %s): %w", j.version, j.target.version, err)
	}
	return nil
}

func (j job) compile(ctx context.Context, output string) (err error) {
	if output, err = filepath.Abs(output); err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "plegkit-kubelet-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	if err := j.prepare(ctx, scratch); err != nil {
		return err
	}

	// The module names the kubelet as a tool, so that is vendored too.
	j.progress("vendoring and patching")
	if _, err := command(ctx, scratch, "go", "mod", "vendor"); err != nil {
		return fmt.Errorf("cannot vendor Kubernetes %s: %w", j.version, err)
	}
	if err := j.target.applyPatch(ctx, filepath.Join(scratch, "vendor", kubernetesModule), j.version); err != nil {
		return err
	}

	j.progress("compiling, which takes minutes the first time")
	if _, err := command(ctx, scratch, "go", "build", "-mod=vendor", "-trimpath", "-buildvcs=false",
		"-ldflags", versionFlags(j.version), "-o", output, kubernetesModule+"/cmd/kubelet"); err != nil {
		return fmt.Errorf("cannot compile Kubernetes %s with the patch, which is made for %s: %w", j.version, j.target.version, err)
	}
	j.progress("wrote %s", output)
	return nil
}

// applyPatch patches the Kubernetes tree in dir, with no fuzz.
func (t target) applyPatch(ctx context.Context, dir, version string, gitFlags ...string) error {
	args := append([]string{"apply", t.patchFile()}, gitFlags...)
	_, err := command(ctx, dir, "git", args...)
	var refusal *exec.ExitError
	if errors.As(err, &refusal) && ctx.Err() == nil {
		return fmt.Errorf("the patch does not fit Kubernetes %s; it is made for %s: %w", version, t.version, err)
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
