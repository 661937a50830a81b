package cri

import (
	"cmp"
	"fmt"

	"github.com/plegkit/plegkit/pleg"
)

const (
	defaultMaxReplyBytes = 96 << 20
	defaultMaxListItems  = 100_000
	defaultMaxListBytes  = 256 << 20
)

// Options sets a client's limits. The zero value of every field is its default,
// and a negative one is refused with a [*pleg.OptionError].
type Options struct {
	// MaxReplyBytes caps one gRPC message: a status, an event, a unary list or
	// one batch of a streamed list. It replaces the connection's own limit. The
	// default is 96 MiB, above what containerd and CRI-O will send.
	MaxReplyBytes int

	// MaxListItems caps the sandboxes or containers in one list. The default is
	// 100,000.
	MaxListItems int

	// MaxListBytes caps one list's encoded size, over all its batches. The
	// default is 256 MiB.
	MaxListBytes int
}

func (o Options) withDefaults() (Options, error) {
	for _, limit := range []struct {
		name     string
		value    *int
		fallback int
	}{
		{"MaxReplyBytes", &o.MaxReplyBytes, defaultMaxReplyBytes},
		{"MaxListItems", &o.MaxListItems, defaultMaxListItems},
		{"MaxListBytes", &o.MaxListBytes, defaultMaxListBytes},
	} {
		if *limit.value < 0 {
			return Options{}, &pleg.OptionError{Option: limit.name, Problem: fmt.Sprintf("%d is negative", *limit.value)}
		}
		*limit.value = cmp.Or(*limit.value, limit.fallback)
	}
	return o, nil
}
