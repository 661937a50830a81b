package driver

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/calls/safely"
	"github.com/plegkit/plegkit/internal/engine"
	"github.com/plegkit/plegkit/internal/engine/inspections"
	"github.com/plegkit/plegkit/internal/engine/lists"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/runtimes/extras"
	"github.com/plegkit/plegkit/internal/runtimes/lease"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

// returnGrace is how long Run waits for cancelled calls to return. It is real
// time, as nobody steps a fake clock while stopping.
const returnGrace = 500 * time.Millisecond

// caller makes the machine's calls. Its methods run on the machine's goroutine.
type caller struct {
	runtime pleg.Runtime
	stream  *lease.Holder
	finder  *extras.Finder
	version versionCheck
	config  engine.Config
	mailbox *mailbox

	// ctx is Run's, from which every call descends.
	ctx       context.Context
	cancelAll context.CancelFunc
	cancels   map[step.CallID]context.CancelFunc
	// running counts the goroutines of calls, and one more until end. Unlike a
	// WaitGroup, it can be given up on without leaving a goroutine behind.
	running  atomic.Int64
	returned chan struct{}
}

func newCaller(runtime pleg.Runtime, events pleg.EventRuntime, config engine.Config, mailbox *mailbox) *caller {
	c := &caller{
		runtime: runtime, finder: extras.NewFinder(runtime), config: config, mailbox: mailbox,
		cancels: map[step.CallID]context.CancelFunc{}, returned: make(chan struct{}),
	}
	c.stream = lease.NewHolder(events, lease.Options{AllowShared: config.AllowSharedStream, Disable: config.DisableStreamLease, Spawn: c.spawn})
	return c
}

func (c *caller) begin(ctx context.Context) {
	c.ctx, c.cancelAll = context.WithCancel(ctx)
	c.running.Store(1)
}

// end cancels every call and waits for those that heed it.
func (c *caller) end() {
	c.cancelAll()
	c.leave()
	grace := time.NewTimer(returnGrace)
	defer grace.Stop()
	select {
	case <-c.returned:
	case <-grace.C:
	}
}

func (c *caller) leave() {
	if c.running.Add(-1) == 0 {
		close(c.returned)
	}
}

func (c *caller) spawn(work func()) {
	c.running.Add(1)
	go func() {
		defer c.leave()
		work()
	}()
}

func (c *caller) callContext(id step.CallID) context.Context {
	ctx, cancel := context.WithCancel(c.ctx)
	c.cancels[id] = cancel
	return ctx
}

func (c *caller) do(call step.Call) {
	switch call.Kind {
	case step.List:
		c.startList(call.ID, call.Pod.UID)
	case step.Inspect:
		c.startInspection(call.ID, call.Pod, call.Container)
	case step.Cancel:
		c.cancel(call.ID)
	case step.OpenStream:
		c.startStream()
	case step.Watch:
		c.startWatch(call.ID, call.Container.ID)
	case step.Survey:
		c.startSurvey(call.ID, call.Known)
	}
}

func (c *caller) cancel(id step.CallID) {
	if cancel := c.cancels[id]; cancel != nil {
		cancel()
		delete(c.cancels, id)
	}
}

// release frees the contexts of the calls that have ended.
func (c *caller) release(inputs *engine.Inputs) {
	for i := range inputs.Answers {
		c.cancel(inputs.Answers[i].ID)
	}
	for i := range inputs.Lists {
		c.cancel(inputs.Lists[i].ID)
	}
	for i := range inputs.Surveys {
		c.cancel(inputs.Surveys[i].ID)
	}
}

func (c *caller) startList(id step.CallID, podUID string) {
	ctx := c.callContext(id)
	c.spawn(func() {
		result := lists.Result{ID: id}
		result.Err = safely.Call(func() error { return c.list(ctx, podUID, &result) })
		if result.Err != nil {
			c.version.expire()
		}
		c.mailbox.post(func(in *engine.Inputs) { in.Lists = append(in.Lists, result) })
	})
}

func (c *caller) list(ctx context.Context, podUID string, result *lists.Result) (err error) {
	// Empty filters, as the kubelet sends. For a nil one cri-dockerd adds leftovers that it cannot inspect.
	sandboxFilter, containerFilter := &runtimeapi.PodSandboxFilter{}, &runtimeapi.ContainerFilter{}
	if podUID != "" {
		selector := map[string]string{reply.PodUIDLabel: podUID}
		sandboxFilter.LabelSelector, containerFilter.LabelSelector = selector, selector
	}
	start := c.config.Clock.Now()
	if result.Sandboxes, err = c.runtime.ListPodSandbox(c.finder.Context(ctx), sandboxFilter); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	// A runtime that is saturated is spared the question.
	if c.config.Clock.Since(start) < c.config.InspectTimeout {
		c.askVersionIfDue()
	}
	c.mailbox.post(func(in *engine.Inputs) { in.SandboxesListed = append(in.SandboxesListed, result.ID) })
	result.Containers, err = c.runtime.ListContainers(ctx, containerFilter)
	return err
}

func (c *caller) startInspection(id step.CallID, pod pleg.PodRef, container pleg.ContainerRef) {
	ctx := c.callContext(id)
	c.spawn(func() {
		answer := inspections.Answer{ID: id}
		answer.Status, answer.Err = reply.ReadStatus(ctx, c.runtime, container)
		if hook := c.config.StatusHook; hook != nil && answer.Err == nil && !container.Sandbox {
			var err error
			answer.HookResult, err = safely.Result(func() (any, error) { return hook(ctx, pod, answer.Container) })
			if err != nil {
				answer.Err, answer.HookFailed = fmt.Errorf("status hook: %w", err), true
			}
		}
		c.mailbox.post(func(in *engine.Inputs) { in.Answers = append(in.Answers, answer) })
	})
}
