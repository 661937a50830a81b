package evidence

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/internal/calls/sidebyside"
	"github.com/plegkit/plegkit/internal/procfs"
)

// Host is where to look. Keep one for all examinations, so that reads which hang do not pile up.
type Host struct {
	Proc procfs.FS
	// Cgroups is where the cgroup file systems are mounted.
	Cgroups string
	Clock   clock.Clock

	mu sync.Mutex
	// reading holds the PIDs of which a read is out.
	reading map[int]bool
}

// ThisHost returns the machine that the program runs on.
func ThisHost(clock clock.Clock) *Host {
	return &Host{Proc: procfs.Default, Cgroups: "/sys/fs/cgroup", Clock: clock}
}

type hostKey struct{}

// WithHost has every examination under the context share one host.
func WithHost(ctx context.Context, host *Host) context.Context {
	return context.WithValue(ctx, hostKey{}, host)
}

// HostOf returns the context's host, or else a new [ThisHost].
func HostOf(ctx context.Context, clock clock.Clock) *Host {
	if host, found := ctx.Value(hostKey{}).(*Host); found {
		return host
	}
	return ThisHost(clock)
}

var errStillReading = errors.New("an earlier read has not returned")

// readEach reads each process side by side, and returns within the timeout. A read that has
// not returned leaves a zero result, and that process is not read again until it has.
func readEach[Result any](ctx context.Context, h *Host, timeout time.Duration, processes []*hostProcess,
	read func(*hostProcess) Result,
) (results []Result, complete bool) {
	complete = true
	for _, outcome := range sidebyside.Call(ctx, h.Clock, timeout, processes, func(_ context.Context, p *hostProcess) (result Result, err error) {
		if !h.beginRead(p.PID) {
			return result, errStillReading
		}
		defer h.endRead(p.PID)
		return read(p), nil
	}) {
		results = append(results, outcome.Result)
		complete = complete && outcome.Err == nil
	}
	return results, complete
}

func (h *Host) beginRead(pid int) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.reading[pid] || len(h.reading) >= sidebyside.MaxCalls {
		return false
	}
	if h.reading == nil {
		h.reading = map[int]bool{}
	}
	h.reading[pid] = true
	return true
}

func (h *Host) endRead(pid int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.reading, pid)
}
