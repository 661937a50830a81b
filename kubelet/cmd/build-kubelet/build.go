package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"

	"github.com/plegkit/plegkit/internal/patchbuild"
)

const (
	kubeletModule    = patchbuild.RootModule + "/kubelet"
	kubernetesModule = "k8s.io/kubernetes"
)

// releasePattern matches a release or a minor release, and captures the minor's number.
var releasePattern = regexp.MustCompile(`^v1\.(\d+)(\.\d+(-[a-z]+\.\d+)?)?$`)

// job is one release of Kubernetes to put plegkit in.
type job struct {
	source   checkout
	target   target
	version  string
	progress patchbuild.Progress
}

func (o *options) build(ctx context.Context, output string, progress patchbuild.Progress) error {
	source, err := findCheckout(ctx)
	if err != nil {
		return err
	}
	j := job{source: source, version: cmp.Or(o.version, source.version), progress: progress}
	j.target, err = source.target(ctx, j.version)
	if err != nil {
		return err
	}
	if j.version == minorOf(j.version) {
		j.version = j.target.version
	}
	if o.module != "" {
		return j.exportModule(ctx, o.module)
	}
	return j.compile(ctx, output)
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
	if err := j.target.patch().Apply(ctx, kubernetes.Dir, j.version, "--check"); err != nil {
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

func (j job) compile(ctx context.Context, output string) error {
	build := patchbuild.Build{
		Patch:       j.target.patch(),
		Version:     j.version,
		WriteModule: j.prepare,
		Program:     kubernetesModule + "/cmd/kubelet",
		Flags:       []string{"-ldflags", versionFlags(j.version)},
		Progress:    j.progress,
	}
	return build.Run(ctx, output)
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
		flags = append(flags, fmt.Sprintf("-X %[1]s.gitVersion=%[2]s -X %[1]s.gitMajor=1 -X %[1]s.gitMinor=%[3]s", pkg, version+patchbuild.VersionSuffix, minor))
	}
	return strings.Join(flags, " ")
}
