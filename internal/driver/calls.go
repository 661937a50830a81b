package driver

import (
	"context"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/calls/safely"
	"github.com/plegkit/plegkit/internal/engine"
	"github.com/plegkit/plegkit/internal/engine/lists"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/runtimes/extras"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

// The functions in this file run on a call's own goroutine.

func (c *caller) list(ctx context.Context, call step.Call) {
	result := lists.Result{ID: call.ID}
	result.Err = safely.Call(func() error { return c.listBoth(ctx, call.Pod.UID, &result) })
	result.Err = reply.Shorten(result.Err)
	c.mailbox.post(func(in *engine.Inputs) { in.Lists = append(in.Lists, result) })
}

func (c *caller) listBoth(ctx context.Context, podUID string, result *lists.Result) (err error) {
	// Empty filters, as the kubelet sends. For a nil one cri-dockerd adds leftovers that it cannot inspect.
	var selector map[string]string
	if podUID != "" {
		selector = map[string]string{reply.PodUIDLabel: podUID}
	}
	result.Sandboxes, err = c.runtime.ListPodSandbox(c.finder.Context(ctx), &runtimeapi.PodSandboxFilter{LabelSelector: selector})
	if err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	c.mailbox.post(func(in *engine.Inputs) {
		in.SandboxLists = append(in.SandboxLists, engine.SandboxList{ID: result.ID, Sandboxes: result.Sandboxes})
	})
	result.Containers, err = c.runtime.ListContainers(ctx, &runtimeapi.ContainerFilter{LabelSelector: selector})
	return err
}

// ask makes a call that has passed the limiter.
func (c *caller) ask(ctx context.Context, call step.Call) {
	answer := step.Answer{ID: call.ID}
	answer.Err = safely.Call(func() error {
		switch call.Kind {
		case step.ReadProcess:
			return c.readProcess(ctx, call, &answer)
		case step.ReadStats:
			return c.readStats(ctx, call, &answer)
		case step.ReadVersion:
			return c.readVersion(ctx, &answer)
		default:
			return c.inspect(ctx, call, &answer)
		}
	})
	answer.Err = reply.Shorten(answer.Err)
	c.mailbox.post(func(in *engine.Inputs) { in.Answers = append(in.Answers, answer) })
}

func (c *caller) inspect(ctx context.Context, call step.Call, answer *step.Answer) (err error) {
	if call.Verbose {
		verboseCtx, verbose := extras.WithVerbose(ctx, call.Container.ID)
		answer.Status, err = reply.ReadStatus(verboseCtx, c.runtime, call.Container)
		answer.Process = verbose.Process()
	} else {
		answer.Status, err = reply.ReadStatus(ctx, c.runtime, call.Container)
	}
	hook := c.config.StatusHook
	if err != nil || hook == nil || call.Container.Sandbox || call.NoHook {
		return err
	}
	answer.HookResult, err = safely.Result(func() (any, error) { return hook(ctx, call.Pod, answer.Container) })
	if err != nil {
		answer.HookFailed = true
		return fmt.Errorf("status hook: %w", err)
	}
	return nil
}

func (c *caller) readProcess(ctx context.Context, call step.Call, answer *step.Answer) (err error) {
	answer.Process = &pleg.Process{}
	id := call.Container.ID
	switch {
	case call.Reader != 0:
		*answer.Process, err = c.informers.read(ctx, call.Reader, id)
	case call.Container.Sandbox:
		reader, found := extras.Find[extras.SandboxProcessReader](c.finder)
		if !found {
			return noMethod("SandboxProcess")
		}
		*answer.Process, err = reader.SandboxProcess(ctx, id)
	default:
		reader, found := extras.Find[extras.ProcessReader](c.finder)
		if !found {
			return noMethod("ContainerProcess")
		}
		*answer.Process, err = reader.ContainerProcess(ctx, id)
	}
	return err
}

func (c *caller) readStats(ctx context.Context, call step.Call, answer *step.Answer) (err error) {
	lister, found := extras.Find[extras.StatsLister](c.finder)
	if !found {
		return noMethod("ListContainerStats")
	}
	answer.Stats, err = lister.ListContainerStats(ctx, &runtimeapi.ContainerStatsFilter{PodSandboxId: call.Container.ID})
	return err
}

func (c *caller) readVersion(ctx context.Context, answer *step.Answer) (err error) {
	versioner, found := extras.Find[extras.Versioner](c.finder)
	if !found {
		return noMethod("Version")
	}
	answer.Version, err = versioner.Version(ctx)
	return err
}

func noMethod(name string) error {
	return status.Errorf(codes.Unimplemented, "the Runtime has no %s method", name)
}
