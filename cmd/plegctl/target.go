package main

import (
	"context"
	"errors"

	"github.com/spf13/pflag"

	"github.com/plegkit/plegkit/cmd/plegctl/internal/endpoint"
	"github.com/plegkit/plegkit/cri"
)

// target holds the flags that choose the runtime, and say what may be asked of it.
type target struct {
	finder   endpoint.Finder
	endpoint string
	config   string
	demo     bool
	// allowSharedStream is for watch, and for doctor --events.
	allowSharedStream bool
}

func (t *target) addFlags(flags *pflag.FlagSet) {
	flags.StringVarP(&t.endpoint, "runtime-endpoint", "r", "", "the runtime's `socket`, such as unix:///run/containerd/containerd.sock")
	flags.StringVarP(&t.config, "config", "c", "", "crictl's config `file` (default $"+endpoint.ConfigEnv+", then "+endpoint.DefaultConfigFile+")")
	flags.BoolVar(&t.demo, "demo", false, "use a built-in fake node, with a container that hangs")
	flags.BoolVar(&t.allowSharedStream, "allow-shared-stream", false,
		"open the event stream even where that takes events from the kubelet (containerd 1.7, CRI-O up to 1.27) or can crash the runtime (CRI-O 1.28 to 1.32)")
}

func (t *target) validate() error {
	if t.demo && (t.endpoint != "" || t.config != "") {
		return usageError{errors.New("--demo uses no real runtime; drop either it, or --runtime-endpoint and --config")}
	}
	return nil
}

// dial returns a client for an endpoint at which something listens. A bad setting
// gives a usageError, and a missing runtime an *endpoint.UnreachableError.
func (t *target) dial(ctx context.Context) (*cri.Client, endpoint.Endpoint, error) {
	found, err := t.finder.Find(ctx, t.endpoint, t.config)
	if errors.As(err, new(*endpoint.UnreachableError)) {
		return nil, found, err
	}
	if err != nil {
		return nil, found, usageError{err}
	}
	if err := found.Reach(ctx); err != nil {
		return nil, found, err
	}
	client, err := cri.Dial(found.Address)
	return client, found, err
}
