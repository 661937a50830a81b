package fake

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/pleg"
)

// shim is the process through which the runtime reaches a sandbox's processes.
type shim struct {
	stops int
	// unreported holds the exits that the runtime will hear of when the shim resumes.
	unreported []func()
}

// StopShim stops the sandbox's shim, as SIGSTOP does. Lists and statuses still
// answer, but the runtime hears of no [Container.Exit] or [Sandbox.Die] in that
// sandbox until the shim resumes, so its dead containers stay running. Calls that
// start, stop, remove or resize what runs there wait. On [Containerd], all but a
// start give up after 2 s, with DeadlineExceeded.
//
// On containerd, ListContainerStats waits too, unless its filter matches some
// container and none that runs in this sandbox.
func (s *Sandbox) StopShim() (resume func()) {
	r := s.runtime
	r.mu.Lock()
	defer r.mu.Unlock()
	s.shim.stops++
	r.stoppedShims++
	return r.undo(func() {
		s.shim.stops--
		r.stoppedShims--
		if !s.shim.stopped() {
			s.shim.flush()
		}
		r.shimResumed.fire()
	})
}

func (s *shim) stopped() bool { return s.stops > 0 }

// report has the runtime record an exit, now or when the shim resumes.
func (s *shim) report(record func()) {
	if s.stopped() {
		s.unreported = append(s.unreported, record)
		return
	}
	record()
}

func (s *shim) flush() {
	for _, record := range s.unreported {
		record()
	}
	s.unreported = nil
}

// runsBehindStoppedShim is false for a container with no process to ask about.
func (c *Container) runsBehindStoppedShim() bool {
	return c.in(runtimeapi.ContainerState_CONTAINER_RUNNING) && c.sandbox.shim.stopped()
}

// statsWait says whether the statistics of those containers wait for a shim.
// containerd turns the filter into a list of ids, and takes an empty list for all.
func (r *Runtime) statsWait(filter *runtimeapi.ContainerFilter) bool {
	if !r.traits.statsCallShims || r.stoppedShims == 0 {
		return false
	}
	selected := r.selectContainers(filter)
	return filter == nil || len(selected) == 0 || slices.ContainsFunc(selected, func(c *runtimeapi.Container) bool {
		return r.containers[c.GetId()].runsBehindStoppedShim()
	})
}

func (p *pendingCall) waitsForShim() bool {
	switch p.call {
	case pleg.CallListContainerStats:
		return p.runtime.statsWait(p.statsFilter)
	case pleg.CallPodSandboxStatus:
		sandbox := p.runtime.sandboxes[p.id]
		return p.verbose && p.runtime.traits.statsCallShims && sandbox != nil && sandbox.shim.stopped()
	case "StopContainer", "RemoveContainer", pleg.CallUpdateContainerResources:
		return p.container != nil && p.container.runsBehindStoppedShim()
	case "StartContainer":
		return p.container != nil && p.container.sandbox.shim.stopped()
	case "StopPodSandbox", "RemovePodSandbox":
		sandbox := p.runtime.sandboxes[p.id]
		return sandbox != nil && sandbox.state == runtimeapi.PodSandboxState_SANDBOX_READY && sandbox.shim.stopped()
	default:
		return false
	}
}

// awaitShims heeds the context even behind a server, as a call to a shim does.
func (p *pendingCall) awaitShims(ctx context.Context) error {
	if !p.waitsForShim() {
		return nil
	}
	r := p.runtime
	limit := p.shimTimeout()
	began := r.clock.Now()
	var expired <-chan time.Time
	if limit > 0 {
		timer := r.clock.NewTimer(limit)
		defer timer.Stop()
		expired = timer.C()
	}
	for p.waitsForShim() {
		if limit > 0 && r.clock.Since(began) >= limit {
			return status.Errorf(codes.DeadlineExceeded, "the shim of %q does not answer", p.id)
		}
		if err := p.wait(ctx, true, r.shimResumed.next(), expired); err != nil {
			return err
		}
	}
	return nil
}

// shimTimeout is zero for a call that waits for as long as its caller does.
func (p *pendingCall) shimTimeout() time.Duration {
	if p.call == pleg.CallListContainerStats || p.call == "StartContainer" {
		return 0
	}
	return p.runtime.traits.shimTimeout
}
