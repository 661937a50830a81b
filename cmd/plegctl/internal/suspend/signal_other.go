//go:build !unix

package suspend

import "context"

// HandleCtrlZ does nothing where there is no job control.
func (r *Runtime) HandleCtrlZ(context.Context) {}
