//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	undoAfter = 15 * time.Second
	// managerPeriod is how often the CPU manager updates containers.
	managerPeriod = 10 * time.Second
)

func grow() activity {
	const larger = "512Mi"
	return activity{
		name: "resize up", resize: memoryLimit(larger), log: "start",
		act: func(ctx context.Context, p *pod) error {
			if err := p.resize(ctx, p.activity.resize); err != nil {
				return err
			}
			return p.awaitMemory(ctx, larger)
		},
		holds: func(p *pod) error { return p.hasMemory(larger) },
	}
}

func shrinkAndUndo() activity {
	return activity{
		name: "resize down, undone 15 s later", resize: memoryLimit("64Mi"), laterStep: true, log: "start",
		act: func(ctx context.Context, p *pod) error {
			if err := p.resize(ctx, p.activity.resize); err != nil {
				return err
			}
			sleep(ctx, undoAfter)
			if err := p.resize(ctx, memoryLimit(firstMemory)); err != nil {
				return err
			}
			return p.awaitMemory(ctx, firstMemory)
		},
		holds: func(p *pod) error { return p.hasMemory(firstMemory) },
	}
}

func memoryLimit(limit string) string { return fmt.Sprintf(`{"limits": {"memory": %q}}`, limit) }

func (p *pod) awaitMemory(ctx context.Context, limit string) error {
	if await(ctx, "resized", func() bool { return p.hasMemory(limit) == nil }) != nil {
		return p.hasMemory(limit)
	}
	return nil
}

// hasMemory checks that the API and the kernel agree on a limit, with no resize under way.
func (p *pod) hasMemory(limit string) error {
	want := resource.MustParse(limit)
	current := p.current()
	reported := p.status().Resources
	if reported == nil {
		return errors.New("it reports no resources")
	}
	kernel, err := p.trial.node.MemoryLimit(p.containerID())
	if err != nil {
		return err
	}
	if kernel != want.Value() || !reported.Limits.Memory().Equal(want) {
		return fmt.Errorf("the API says %v and the cgroup %dMi, not %s", reported.Limits.Memory(), kernel>>20, limit)
	}
	asked := current.Spec.Containers[0].Resources.Limits.Memory().Equal(want) && current.Status.ObservedGeneration == current.Generation
	if !asked || p.condition(v1.PodResizeInProgress) == v1.ConditionTrue || p.condition(v1.PodResizePending) == v1.ConditionTrue {
		return errors.New("a resize is still under way")
	}
	return nil
}

// exclusiveCPU runs a pod that takes a CPU and pinned memory for itself, and then deletes
// it. The kernel must move every other pod off that CPU, and back. A node may have only
// one CPU to give, so this is one cell for all.
func exclusiveCPU() activity {
	return activity{
		name: "CPU and memory managers", createsPod: true, wholeNode: true, updatesAll: true, log: "start term", period: 2 * managerPeriod,
		prepare: withSpec(func(p *pod) {
			// It must be admitted under disk pressure too.
			p.spec.PriorityClassName = "system-node-critical"
			p.app().Resources = v1.ResourceRequirements{Limits: v1.ResourceList{
				v1.ResourceCPU: resource.MustParse("1"), v1.ResourceMemory: resource.MustParse(firstMemory),
			}}
		}),
		act: func(ctx context.Context, p *pod) error {
			others := p.trial.runningPods()
			all, err := p.trial.node.CPUSet(others[0].containerID())
			if err != nil {
				return err
			}
			onAllCPUs := func() (count int) {
				for _, other := range others {
					if cpus, _ := p.trial.node.CPUSet(other.containerID()); cpus == all { // A pod that has gone is on none.
						count++
					}
				}
				return count
			}
			if err := p.create(ctx); err != nil {
				return err
			}
			if err := await(ctx, "alone on its CPU", func() bool { return onAllCPUs() == 0 }); err != nil {
				return err
			}
			if err := p.delete(ctx); err != nil {
				return err
			}
			return await(ctx, "followed by the others on its CPU", func() bool { return onAllCPUs() == len(others) })
		},
	}
}
