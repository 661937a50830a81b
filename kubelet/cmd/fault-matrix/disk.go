//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/test/realnode"
)

const (
	// These are the kubelet's own periods.
	evictionPeriod = 10 * time.Second
	gcPeriod       = time.Minute

	// diskThreshold is the free room below which the kubelet reclaims. The disk is filled
	// to just below it, and the unused image frees more than that.
	diskThreshold = 200 << 20
	diskShortfall = 4 << 20
	unusedSize    = 16 << 20
	unusedImage   = "localhost/plegkit/unused:test"
)

// eviction has a container log more than its limit. The kubelet evicts pods one by one.
func eviction() activity {
	return activity{
		name: "eviction", log: "start term", period: 2 * evictionPeriod,
		prepare: withSpec(func(p *pod) { p.app().Resources.Limits[v1.ResourceEphemeralStorage] = resource.MustParse("256Ki") }),
		act: func(ctx context.Context, p *pod) error {
			if err := p.tell("head -c 500000 /dev/zero | tr '\\0' x"); err != nil {
				return err
			}
			return await(ctx, "evicted", func() bool {
				phase := p.current().Status.Phase
				return phase == v1.PodFailed || phase == v1.PodSucceeded
			})
		},
	}
}

// garbageCollection leaves a stopped pod that the kubelet does not know.
func garbageCollection() activity {
	return activity{
		name: "garbage collection", createsPod: true, period: gcPeriod,
		beforeFault: func(ctx context.Context, p *pod) error {
			orphan, err := p.trial.node.RunPod(ctx, realnode.PodSpec{Name: p.name, HostNetwork: true})
			if err != nil {
				return err
			}
			return p.trial.node.StopPod(ctx, orphan)
		},
		act: func(ctx context.Context, p *pod) error {
			request := &runtimeapi.ListPodSandboxRequest{Filter: &runtimeapi.PodSandboxFilter{LabelSelector: map[string]string{"io.kubernetes.pod.name": p.name}}}
			return await(ctx, "removed", func() bool {
				sleep(ctx, time.Second)
				reply, err := p.trial.node.Runtime.ListPodSandbox(ctx, request)
				return err == nil && len(reply.GetItems()) == 0
			})
		},
	}
}

// diskReclaim fills containerd's disk, which removing one unused image cures. An
// eviction would show in a pod's log.
func diskReclaim() activity {
	return activity{
		name: "disk reclaim", wholeNode: true, log: "start", period: 2 * evictionPeriod,
		prepare: func(ctx context.Context, p *pod) error {
			return p.trial.node.LoadImage(ctx, realnode.ImageSpec{Name: unusedImage, Programs: map[string][]byte{"unused": make([]byte, unusedSize)}})
		},
		beforeFault: func(_ context.Context, p *pod) error {
			free, err := freeRoom(p.trial.node)
			if err != nil {
				return err
			}
			filler, err := os.Create(filepath.Join(diskOf(p.trial.node), "filler"))
			if err != nil {
				return err
			}
			return errors.Join(unix.Fallocate(int(filler.Fd()), 0, 0, free-diskThreshold+diskShortfall), filler.Close())
		},
		act: func(ctx context.Context, p *pod) error {
			return await(ctx, "reclaimed", func() bool {
				free, err := freeRoom(p.trial.node)
				return err == nil && free > diskThreshold
			})
		},
	}
}

func diskOf(node *realnode.Node) string { return node.Inside(node.RootDir()) }

func freeRoom(node *realnode.Node) (int64, error) {
	var disk unix.Statfs_t
	if err := unix.Statfs(diskOf(node), &disk); err != nil {
		return 0, fmt.Errorf("measure containerd's disk: %w", err)
	}
	return int64(disk.Bavail) * disk.Bsize, nil
}
