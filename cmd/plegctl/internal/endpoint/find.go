// Package endpoint finds the container runtime as crictl does, and explains in
// one line why it cannot be reached.
package endpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/plegkit/plegkit/internal/transport/socket"
)

// The variables that crictl reads.
const (
	EndpointEnv = "CONTAINER_RUNTIME_ENDPOINT"
	ConfigEnv   = "CRI_CONFIG_FILE"
)

// DefaultConfigFile is where crictl's config is, except on Windows.
const DefaultConfigFile = "/etc/crictl.yaml"

// probeTimeout keeps a doctor that has to look for the runtime within its 4 s.
const probeTimeout = 500 * time.Millisecond

// Endpoint is a runtime's address, and where that came from.
type Endpoint struct {
	Address string
	Source  string
	socket  socket.Address
}

func newEndpoint(address, source string) (Endpoint, error) {
	parsed, err := socket.Parse(address)
	if err != nil {
		return Endpoint{}, fmt.Errorf("%s: %w", source, err)
	}
	return Endpoint{Address: address, Source: source, socket: parsed}, nil
}

// Finder holds the places to look. Its zero value looks nowhere.
type Finder struct {
	Getenv func(name string) string
	// ConfigFiles are tried when no config file is named. The first that exists is read.
	ConfigFiles []string
	// Sockets are probed when nothing names an endpoint.
	Sockets []string
}

// SystemFinder looks where crictl does, and then where the distributions that
// bring their own containerd put its socket.
func SystemFinder() Finder {
	finder := Finder{
		Getenv:      os.Getenv,
		ConfigFiles: []string{DefaultConfigFile},
		Sockets: []string{
			"unix:///run/containerd/containerd.sock",
			"unix:///run/crio/crio.sock",
			"unix:///var/run/cri-dockerd.sock",
			"unix:///run/k3s/containerd/containerd.sock", // k3s and RKE2
			"unix:///run/k0s/containerd.sock",
			"unix:///var/snap/microk8s/common/run/containerd.sock",
		},
	}
	if runtime.GOOS == "windows" {
		finder.ConfigFiles = []string{filepath.Join(os.Getenv("USERPROFILE"), ".crictl", "crictl.yaml")}
		finder.Sockets = []string{"npipe:////./pipe/containerd-containerd", "npipe:////./pipe/cri-dockerd"}
	}
	if program, err := os.Executable(); err == nil {
		finder.ConfigFiles = append(finder.ConfigFiles, filepath.Join(filepath.Dir(program), "crictl.yaml"))
	}
	return finder
}

// Find takes the endpoint from the flag, the environment, the config file or the
// usual sockets, in that order. The error is an [*UnreachableError] if it came
// to the sockets, and otherwise names a bad endpoint or config file.
func (f Finder) Find(ctx context.Context, endpointFlag, configFlag string) (Endpoint, error) {
	if address := strings.TrimSpace(endpointFlag); address != "" {
		return newEndpoint(address, "--runtime-endpoint")
	}
	if address := f.env(EndpointEnv); address != "" {
		return newEndpoint(address, EndpointEnv)
	}
	if found, err := f.fromConfig(configFlag); err != nil || found.Address != "" {
		return found, err
	}
	return f.probe(ctx)
}

func (f Finder) env(name string) string {
	if f.Getenv == nil {
		return ""
	}
	return strings.TrimSpace(f.Getenv(name))
}

func (f Finder) fromConfig(named string) (Endpoint, error) {
	if named == "" {
		named = f.env(ConfigEnv)
	}
	paths := f.ConfigFiles
	if named != "" {
		paths = []string{named}
	}
	for _, path := range paths {
		address, err := readConfig(path)
		if named == "" && errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return Endpoint{}, fmt.Errorf("config file %s: %w; fix it, or pass --runtime-endpoint", path, err)
		}
		if address == "" {
			break
		}
		return newEndpoint(address, path)
	}
	return Endpoint{}, nil
}

// probe takes the first socket that may have a CRI runtime behind it. One that
// hangs or is starting counts: a later socket must not hide the node's problem.
func (f Finder) probe(ctx context.Context) (Endpoint, error) {
	var refused, withoutCRI error
	for _, address := range f.Sockets {
		candidate, err := newEndpoint(address, "the usual sockets")
		if err != nil {
			return Endpoint{}, err
		}
		if err := candidate.Reach(ctx); err != nil {
			if !errors.Is(err, fs.ErrNotExist) {
				refused = cmp.Or(refused, err)
			}
			continue
		}
		err = candidate.Greet(ctx, probeTimeout)
		if err == nil {
			return candidate, nil
		}
		withoutCRI = cmp.Or(withoutCRI, err)
	}
	// A socket without CRI is usually Docker's containerd, so one that refuses
	// is more likely to be the node's runtime.
	if err := cmp.Or(refused, withoutCRI); err != nil {
		return Endpoint{}, err
	}
	return Endpoint{}, &UnreachableError{
		Cause:  "no container runtime found at " + strings.Join(f.Sockets, ", "),
		Remedy: "start one, name its socket with --runtime-endpoint, or try --demo",
		err:    fs.ErrNotExist,
	}
}
