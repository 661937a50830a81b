//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/test/realnode"
)

// fault is a real fault, aimed at every culprit pod of a node at once.
type fault struct {
	name    string
	lengths []time.Duration
	// wholeNode is set if it has no culprit.
	wholeNode bool
	ownDisk   bool
	deadMount bool
	// holdsOwnUpdates is set if the kubelet's own updates block the lists.
	holdsOwnUpdates bool
	// slowsEachUpdate is set if its length is that of each update, and it has no end.
	slowsEachUpdate bool
	// rationsCPU is set if chance decides which calls are served, and which time out, while it lasts.
	rationsCPU bool
	// hidesExits is set if all that it may show is exits which the runtime has yet to report.
	hidesExits bool
	// verdict matches the start of doctor's first line.
	verdict string
	// curedByPatch is set if the patched containerd is not held up at all.
	curedByPatch bool
	// begin makes the fault, and has the node run into it.
	begin func(ctx context.Context, t *trial) (realnode.Mend, error)
}

func faults() []fault {
	both := []time.Duration{brief, lasting}
	// Between two attempts at an update, the lists answer and runc is what is left.
	const update = aCulprit + `(ListBlocked: ListContainers hangs|HelperStuck: runc update)`
	const disk = `DiskStuck: containerd waits for (/dev/loop|the disk at /)`
	return []fault{
		{
			name: "slow update", lengths: []time.Duration{5 * time.Second, brief, 90 * time.Second},
			holdsOwnUpdates: true, slowsEachUpdate: true, begin: slowUpdate, verdict: update,
		},
		{name: "hung update", lengths: both, holdsOwnUpdates: true, begin: hungUpdate, verdict: update},
		{name: "another client's update", lengths: both, begin: anotherClientsUpdate, verdict: update},
		{name: "hung kill", lengths: both, begin: hungVerb("kill"), verdict: aCulprit + `HelperStuck: runc kill`},
		// containerd ends runc delete after 10 s, and pauses before it tries again.
		{name: "hung delete", lengths: both, hidesExits: true, begin: hungVerb("delete"), verdict: aCulprit + `(HelperStuck: runc delete|ProcessGone)`},
		{name: "hung status write", lengths: both, begin: hungStatusWrite, verdict: disk},
		{name: "hung disk", lengths: both, wholeNode: true, ownDisk: true, begin: hungDisk, verdict: disk},
		{name: "dead mount", lengths: both, deadMount: true, begin: deadMount, verdict: aCulprit + `ProcessStuck: cat waits for ` + deadMountPath},
		{name: "hung CNI plugin", lengths: both, begin: hungPlugin, verdict: aCulprit + `HelperStuck: ptp (ADD|DEL)`},
		{name: "starved containerd", lengths: both, wholeNode: true, rationsCPU: true, begin: starvedContainerd, verdict: `Overloaded: .*short of CPU`},
		{name: "stopped subscriber", lengths: both, wholeNode: true, curedByPatch: true, begin: stoppedSubscriber, verdict: `ClientStopped: subscriber`},
	}
}

func hungPlugin(ctx context.Context, t *trial) (realnode.Mend, error) {
	return t.node.HangCNI(ctx, string(culprit))
}

func starvedContainerd(_ context.Context, t *trial) (realnode.Mend, error) {
	return t.node.StarveContainerd()
}

func slowUpdate(ctx context.Context, t *trial) (realnode.Mend, error) {
	if err := t.node.SlowRunc("update", string(culprit), t.lasts); err != nil {
		return nil, err
	}
	return func() error { return nil }, resizeCulprits(ctx, t)
}

func hungUpdate(ctx context.Context, t *trial) (realnode.Mend, error) {
	mend, err := t.node.HangRunc("update", string(culprit))
	if err != nil {
		return nil, err
	}
	return mend, resizeCulprits(ctx, t)
}

// resizeCulprits lets their updates reach containerd together. Otherwise the first would
// stall the kubelet, and chance would decide how many follow it one by one.
func resizeCulprits(ctx context.Context, t *trial) error {
	defer t.proxy.HoldUpdates()()
	culprits := t.runningCulprits()
	if err := eachPod(culprits, func(p *pod) error {
		return p.resize(ctx, cmp.Or(p.activity.resize, `{"requests": {"cpu": "20m"}}`))
	}); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return await(ctx, "all updated at once", func() bool { return t.proxy.Waiting() >= len(culprits) })
}

func anotherClientsUpdate(ctx context.Context, t *trial) (realnode.Mend, error) {
	mend, err := t.node.HangRunc("update", string(culprit))
	if err != nil {
		return nil, err
	}
	for _, p := range t.runningCulprits() {
		request := &runtimeapi.UpdateContainerResourcesRequest{ContainerId: p.containerID(), Linux: &runtimeapi.LinuxContainerResources{}}
		// It fails if containerd is restarted, which is not the kubelet's doing.
		go func() { _, _ = t.node.Runtime.UpdateContainerResources(ctx, request) }()
	}
	return mend, nil
}

func hungVerb(verb string) func(context.Context, *trial) (realnode.Mend, error) {
	return func(_ context.Context, t *trial) (realnode.Mend, error) {
		return t.node.HangRunc(verb, string(culprit))
	}
}

// The trigger's exit is the first write, so that its lock is held from the start.
func hungStatusWrite(ctx context.Context, t *trial) (realnode.Mend, error) {
	ids := []string{t.trigger.containerID()}
	for _, p := range t.runningCulprits() {
		ids = append(ids, p.containerID())
	}
	mend, err := t.node.FreezeStatus(ctx, ids...)
	if err != nil {
		return nil, err
	}
	return mend, t.trigger.tell("exit 1")
}

func hungDisk(_ context.Context, t *trial) (realnode.Mend, error) {
	mend, err := t.node.FreezeDisk()
	if err != nil {
		return nil, err
	}
	return mend, t.trigger.tell("exit 1")
}

func deadMount(_ context.Context, t *trial) (realnode.Mend, error) {
	mend := func() error {
		t.mount.Revive()
		return nil
	}
	var err error
	for _, p := range t.runningCulprits() {
		err = errors.Join(err, p.tell("cat "+deadMountPath+"/file &"))
	}
	return mend, err
}

func stoppedSubscriber(ctx context.Context, t *trial) (realnode.Mend, error) {
	sandboxID, err := t.trigger.sandboxID(ctx)
	if err != nil {
		return nil, err
	}
	return t.node.StopSubscriber(ctx, sandboxID)
}
