package health

import (
	"context"

	"github.com/plegkit/plegkit/internal/diagnose/evidence"
	"github.com/plegkit/plegkit/internal/procfs"
	"github.com/plegkit/plegkit/pleg"
)

// DiagnoseWithProc is Diagnose on a machine whose /proc the test has made up.
func DiagnoseWithProc(ctx context.Context, runtime pleg.Runtime, proc procfs.FS) (Diagnosis, error) {
	return diagnose(ctx, runtime, DiagnoseOptions{Processes: true}, &evidence.Host{Proc: proc})
}

// DiagnoseOnHost is the same, and looks through all of that host.
func DiagnoseOnHost(ctx context.Context, runtime pleg.Runtime, host *evidence.Host) (Diagnosis, error) {
	return diagnose(ctx, runtime, DiagnoseOptions{Processes: true, Host: true}, host)
}
