//go:build !linux

package procwatch

import (
	"context"
	"runtime"

	"github.com/plegkit/plegkit/pleg"
)

type processSet struct {
	limit int
}

func (*processSet) watch(context.Context, string, pleg.Process, func(pleg.ProcessExit)) error {
	return unwatched(pleg.UnwatchedUnsupported, "processes can be watched on linux, but not on %s", runtime.GOOS)
}
