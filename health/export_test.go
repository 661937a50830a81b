package health

import (
	"context"

	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/internal/diagnose/evidence"
	"github.com/plegkit/plegkit/internal/procfs"
	"github.com/plegkit/plegkit/pleg"
)

// DiagnoseWithProc is Diagnose on a machine whose /proc the test has made up.
func DiagnoseWithProc(ctx context.Context, runtime pleg.Runtime, proc procfs.FS) (Diagnosis, error) {
	return Diagnose(evidence.WithHost(ctx, &evidence.Host{Proc: proc}), runtime, DiagnoseOptions{Processes: true})
}

// DiagnoseOnHost is the same, and looks through all of that host.
func DiagnoseOnHost(ctx context.Context, runtime pleg.Runtime, host *evidence.Host) (Diagnosis, error) {
	host.Clock = clock.RealClock{}
	return Diagnose(evidence.WithHost(ctx, host), runtime, DiagnoseOptions{Processes: true, Host: true})
}
