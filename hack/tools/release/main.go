// Command release builds what a release of plegkit ships: static plegctl binaries, a
// multi-architecture image, and their checksums. One commit and one version of Go always give
// the same bytes. It needs no daemon, and pulls no image.
package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
)

const (
	imageFile     = "plegctl-image.tar"
	checksumsFile = "SHA256SUMS"
)

type platform struct{ os, arch string }

func (p platform) fileName() string {
	name := "plegctl-" + p.os + "-" + p.arch
	if p.os == "windows" {
		return name + ".exe"
	}
	return name
}

type options struct {
	source string
	out    string
	push   string
}

func main() {
	var opts options
	flag.StringVar(&opts.source, "source", "../../..", "the root `folder` of the repository")
	flag.StringVar(&opts.out, "out", "../../../bin/release", "write the files to this `folder`")
	flag.StringVar(&opts.push, "push", "", "also push the image as this `name:tag`, with Docker's or Podman's login")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, opts, flag.Args())
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, opts options, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("unexpected argument %q", args[0])
	}
	push, err := pusher(opts.push)
	if err != nil {
		return fmt.Errorf("-push: %w", err)
	}
	files := map[string][]byte{}
	linux := map[string][]byte{}
	for _, p := range []platform{{"linux", "amd64"}, {"linux", "arm64"}, {"windows", "amd64"}} {
		program, err := build(ctx, opts.source, p)
		if err != nil {
			return fmt.Errorf("build for %s/%s: %w", p.os, p.arch, err)
		}
		files[p.fileName()] = program
		if p.os == "linux" {
			linux[p.arch] = program
		}
	}
	image, err := newImage(linux)
	if err != nil {
		return fmt.Errorf("make the image: %w", err)
	}
	files[imageFile], err = archiveOf(image)
	if err != nil {
		return fmt.Errorf("write the image: %w", err)
	}
	if err := write(opts.out, files); err != nil {
		return err
	}
	return push(ctx, image)
}

// build overrides what a builder's own settings could change. Go stamps the version, from the
// commit and its tag.
func build(ctx context.Context, source string, p platform) (program []byte, err error) {
	folder, err := os.MkdirTemp("", "plegkit-release-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(folder)) }()
	file := filepath.Join(folder, p.fileName())
	cmd := exec.CommandContext(ctx, "go", "build", "-C", source, "-buildvcs=auto", "-trimpath", "-ldflags=-s -w", "-o", file, "./cmd/plegctl")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+p.os, "GOARCH="+p.arch, "GOAMD64=v1", "GOARM64=v8.0", "GOFLAGS=-mod=readonly", "GOWORK=off")
	if output, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w: %s", err, output)
	}
	return os.ReadFile(file)
}

// write adds the checksums, in the format of sha256sum.
func write(folder string, files map[string][]byte) error {
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	var checksums []byte
	for _, name := range slices.Sorted(maps.Keys(files)) {
		mode := os.FileMode(0o755)
		if name == imageFile {
			mode = 0o644
		}
		if err := os.WriteFile(filepath.Join(folder, name), files[name], mode); err != nil {
			return err
		}
		checksums = fmt.Appendf(checksums, "%x  %s\n", sha256.Sum256(files[name]), name)
	}
	return os.WriteFile(filepath.Join(folder, checksumsFile), checksums, 0o644)
}
