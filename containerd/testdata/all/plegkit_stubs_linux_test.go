package server

import (
	"context"

	specs "github.com/opencontainers/runtime-spec/specs-go"
)

const stubPID = 42

// stubContainer stands in for containerd's own record of a container.
type stubContainer struct {
	clientContainer
	id   string
	task *stubTask
}

func (c stubContainer) Info(context.Context, ...clientInfoOpts) (clientInfo, error) {
	return clientInfo{ID: c.id}, nil
}

func (stubContainer) Spec(context.Context) (*specs.Spec, error) { return &specs.Spec{}, nil }

func (c stubContainer) NewTask(context.Context, ioCreator, ...clientNewTaskOpts) (clientTask, error) {
	return c.task, nil
}

func (c stubContainer) Task(context.Context, ioAttach) (clientTask, error) { return c.task, nil }

// stubTask is a process whose start a test controls.
type stubTask struct {
	clientTask
	// starting is closed when Start is called, which then returns the next of startResult.
	starting    chan struct{}
	startResult chan error
	// deleted gets a value for each Delete.
	deleted chan struct{}
}

func newStubTask() *stubTask {
	const maxDeletes = 100
	return &stubTask{
		starting:    make(chan struct{}),
		startResult: make(chan error, 1),
		deleted:     make(chan struct{}, maxDeletes),
	}
}

func (*stubTask) Pid() uint32 { return stubPID }

func (*stubTask) Wait(context.Context) (<-chan clientExitStatus, error) {
	return make(chan clientExitStatus), nil
}

func (t *stubTask) Start(context.Context) error {
	close(t.starting)
	return <-t.startResult
}

func (t *stubTask) Delete(context.Context, ...clientDeleteOpts) (*clientExitStatus, error) {
	t.deleted <- struct{}{}
	return &clientExitStatus{}, nil
}
