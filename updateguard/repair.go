package updateguard

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/klog/v2"

	"github.com/plegkit/plegkit/internal/calls/safely"
	"github.com/plegkit/plegkit/internal/times"
)

const (
	// repairAfter leaves a caller the time to try again, which makes the repair needless.
	repairAfter = 5 * time.Second
	// afterRefusal is the least pause before a repair that was refused is sent again.
	afterRefusal = 30 * time.Second
	// noLimit lifts a limit, where zero would leave it as it is.
	noLimit = -1
)

// repair undoes updates that failed for their callers, though their runc may have
// applied them. Otherwise a caller that takes such an update back sends nothing, and
// the kernel stays tighter than it believes.
type repair struct {
	// baseline is the resources before the first of them, or nil if those are not known.
	baseline *runtimeapi.LinuxContainerResources
	// memory and swap are the highest limits that those updates asked for.
	memory int64
	swap   int64
	// limitsCPU is set if one of them set a CPU quota.
	limitsCPU bool
}

// resources returns what to send over the stored resources, which the runtime applies
// again whole. A higher memory limit stays, as that memory may be in use by now.
func (r repair) resources(stored *runtimeapi.LinuxContainerResources) *runtimeapi.LinuxContainerResources {
	resources := &runtimeapi.LinuxContainerResources{}
	if r.baseline != nil {
		stored = r.baseline
		proto.Merge(resources, r.baseline)
	}
	switch limit := stored.GetMemoryLimitInBytes(); {
	case limit <= 0 && r.memory > 0:
		resources.MemoryLimitInBytes = noLimit
	case limit > 0 && r.memory > limit:
		resources.MemoryLimitInBytes = r.memory
		resources.MemorySwapLimitInBytes = r.swap
	}
	if r.limitsCPU && stored.GetCpuQuota() <= 0 {
		resources.CpuQuota = noLimit
	}
	return resources
}

// planRepair follows an update that failed for its caller.
func (g *Guard) planRepair(ctx context.Context, runtime runtimeCalls, request *runtimeapi.UpdateContainerResourcesRequest, baseline *runtimeapi.LinuxContainerResources) {
	g.mu.Lock()
	defer g.mu.Unlock()
	id := request.GetContainerId()
	asked := request.GetLinux()
	r := g.ledger.records[id]
	if r == nil || asked == nil {
		return
	}
	if r.repair == nil {
		r.repair = &repair{baseline: baseline}
		go g.runRepair(context.WithoutCancel(ctx), runtime, id, r)
	}
	r.repair.memory = max(r.repair.memory, asked.GetMemoryLimitInBytes())
	r.repair.swap = max(r.repair.swap, asked.GetMemorySwapLimitInBytes())
	r.repair.limitsCPU = r.repair.limitsCPU || asked.GetCpuQuota() > 0
}

// runRepair is guarded like any retry. It lasts until it or any other update succeeds, or
// it proves needless.
func (g *Guard) runRepair(ctx context.Context, runtime runtimeCalls, containerID string, r *record) {
	c := &caller{timeout: g.options.Timeout}
	pause := repairAfter
	for times.Sleep(ctx, g.options.Clock, pause) {
		pause = repairAfter
		permit, planned, step := g.nextRepairStep(containerID, r, g.options.Stopping(containerID))
		if step == waitToRepair {
			continue
		}
		if step == dropRepair {
			return
		}
		u := runtime.update(containerID, func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, c.timeout)
			defer cancel()
			return safely.Call(func() error { return runtime.restore(ctx, containerID, planned) })
		})
		sentAt := g.options.Clock.Now()
		result := g.attempt(ctx, u, permit, c)
		if result.kind != answered {
			continue
		}
		klog.FromContext(ctx).Info("Sent a container's earlier resources again after a failed update", "containerID", containerID, "err", result.err)
		// The container may have gone, or the connection been closed.
		if code := status.Code(result.err); code == codes.OK || code == codes.NotFound || code == codes.Canceled {
			g.endRepair(r)
			g.options.Repaired(containerID)
			return
		}
		pause = afterRefusal + g.options.pauseFor(g.options.Clock.Since(sentAt))
	}
}

func (g *Guard) endRepair(r *record) {
	g.mu.Lock()
	defer g.mu.Unlock()
	r.repair = nil
	r.mayHaveApplied = false
	r.repaired = true
}

type repairStep int

const (
	waitToRepair repairStep = iota
	sendRepair
	dropRepair
)

func (g *Guard) nextRepairStep(containerID string, r *record, stopping bool) (permit, repair, repairStep) {
	g.mu.Lock()
	defer g.mu.Unlock()
	needless := !r.mayHaveApplied && !r.shimBusy
	if g.ledger.records[containerID] != r || needless || stopping || g.stops[containerID] > 0 {
		r.repair = nil
		return permit{}, repair{}, dropRepair
	}
	if len(g.callers[containerID]) > 0 {
		return permit{}, repair{}, waitToRepair
	}
	p, ok := g.ledger.admit(containerID, unlimited, g.options.Clock.Now())
	if !ok {
		return permit{}, repair{}, waitToRepair
	}
	return p, *r.repair, sendRepair
}
