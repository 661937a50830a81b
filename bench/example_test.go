package bench_test

import (
	"context"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/bench"
	"github.com/plegkit/plegkit/cri"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/relist"
)

// A command that measures one option against the defaults.
func ExampleForGenerator() {
	defaults := bench.Relist()
	defaults.Baseline = true
	wide := bench.ForGenerator("window-128", func(runtime pleg.EventRuntime, options pleg.Options) (pleg.Generator, error) {
		options.Window = 128
		return relist.New(runtime, options)
	})
	bench.Main(defaults, wide)
}

// A command that measures a PLEG of your own against plegkit's.
func ExampleMain() {
	bench.Main(bench.Side{Name: "mine", Baseline: true, Run: pollLists}, bench.Relist(), bench.Evented())
}

// pollLists is about the least that a PLEG can be: it compares lists, and
// inspects nothing.
func pollLists(ctx context.Context, host *bench.Host) error {
	client, err := cri.Dial(host.Endpoint())
	if err != nil {
		return err
	}
	defer client.Close()
	host.SetHealthCheck(func() (bool, error) { return true, nil })

	var before map[string]bool
	for ; ctx.Err() == nil; time.Sleep(host.Period()) {
		now, err := listRunning(ctx, client)
		if err != nil {
			return err
		}
		host.ReportList()
		for id, running := range now {
			if running && !before[id] {
				host.ReportEvent(pleg.ContainerStarted, id)
			}
		}
		for id, wasRunning := range before {
			running, listed := now[id]
			if wasRunning && !running {
				host.ReportEvent(pleg.ContainerDied, id)
			}
			if !listed {
				host.ReportEvent(pleg.ContainerRemoved, id)
			}
		}
		before = now
	}
	return nil
}

func listRunning(ctx context.Context, runtime pleg.Runtime) (map[string]bool, error) {
	running := map[string]bool{}
	sandboxes, err := runtime.ListPodSandbox(ctx, nil)
	if err != nil {
		return nil, err
	}
	for _, sandbox := range sandboxes {
		running[sandbox.GetId()] = sandbox.GetState() == runtimeapi.PodSandboxState_SANDBOX_READY
	}
	containers, err := runtime.ListContainers(ctx, nil)
	for _, container := range containers {
		running[container.GetId()] = container.GetState() == runtimeapi.ContainerState_CONTAINER_RUNNING
	}
	return running, err
}
