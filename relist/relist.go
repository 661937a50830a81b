// Package relist is the PLEG that polls. It lists the node every period,
// inspects the pods that changed side by side, and lets no container hold up
// another. It needs nothing of a runtime but lists and statuses, and never opens
// the event stream.
package relist

import (
	"github.com/plegkit/plegkit/internal/driver"
	"github.com/plegkit/plegkit/pleg"
)

// New returns a relisting generator, which does nothing until it is run. An
// option that makes no sense gives a [*pleg.OptionError].
func New(runtime pleg.Runtime, options pleg.Options) (pleg.Generator, error) {
	return driver.New(runtime, nil, options)
}
