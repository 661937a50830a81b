// Package evented is the PLEG that the runtime's event stream wakes. It has the
// engine and the guarantees of package relist, and reports starts, exits and
// removals as they happen.
//
// Stream events are only hints of where to look, so it stays right whatever the
// stream drops, repeats, reorders or replays. While the stream announces the
// changes that lists find, and on containerd 2 from the start, the period between
// lists doubles up to [pleg.Options.MaxPeriod].
//
// A missed change or a broken stream puts it back, and on a runtime with no stream
// the generator simply polls. So it does where a subscriber could harm the node: see
// [pleg.Options.AllowSharedStream].
//
// # A suspended process
//
// containerd 2 stops creating, starting and removing containers when one reader of
// its stream falls far enough behind. A slow subscriber cannot cause that, as
// the generator always drains the stream. A process that does not run at all
// can: one that is stopped by a signal, paused in a debugger or in a frozen
// cgroup. So the stream is a lease, which containerd ends by itself within a
// minute: see [pleg.Options.DisableStreamLease]. Package relist opens no stream.
package evented

import (
	"github.com/plegkit/plegkit/internal/driver"
	"github.com/plegkit/plegkit/pleg"
)

// New returns an evented generator, which does nothing until it is run. An
// option that makes no sense gives a [*pleg.OptionError].
func New(runtime pleg.EventRuntime, options pleg.Options) (pleg.Generator, error) {
	return driver.New(runtime, runtime, options)
}
