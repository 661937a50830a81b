package server

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	runtime "k8s.io/cri-api/pkg/apis/runtime/v1"
)

func TestCuredReadersAnswerDuringAnUpdate(t *testing.T) {
	f := newFixture(t)
	held := f.running("held")
	f.hold(held)

	var list *runtime.ListContainersResponse
	listed := inGoroutine(func() (err error) {
		list, err = f.cri.ListContainers(context.Background(), &runtime.ListContainersRequest{})
		return err
	})
	require.NoError(t, receive(t, listed, "ListContainers"))
	require.Len(t, list.GetContainers(), 1)
	assert.Equal(t, shownRunning, list.GetContainers()[0].GetState())
	assert.Equal(t, shownRunning, f.status(held).GetState())

	// A start builds an event, which has the status of each container in the pod.
	other := f.created("other")
	other.task.startResult <- nil
	assert.NoError(t, receive(t, f.start(other), "another container's start"))
}

func TestCuredNRIListsDuringAnUpdate(t *testing.T) {
	f := newFixture(t)
	f.hold(f.running("held"))

	states := make(chan []string, 1)
	go func() { states <- nriStates(f.cri) }()

	assert.Equal(t, []string{"CONTAINER_RUNNING"}, receive(t, states, "NRI's list"))
}

func TestCuredStartIsShownBeforeItIsWritten(t *testing.T) {
	f := newFixture(t)
	c := f.created("app")
	started := f.start(c)
	receive(t, c.task.starting, "the task's start")
	release := f.hold(c)
	c.task.startResult <- nil

	early := f.awaitState(c, shownRunning)

	release()
	assert.Equal(t, shownRunning, f.status(c).GetState(), "the held update knew nothing of the start")
	require.NoError(t, receive(t, started, "StartContainer"))
	assert.Equal(t, early.GetStartedAt(), f.status(c).GetStartedAt())
}

func TestCuredFailedStartIsShownBeforeItIsWritten(t *testing.T) {
	f := newFixture(t)
	c := f.created("app")
	started := f.start(c)
	receive(t, c.task.starting, "the task's start")
	release := f.hold(c)
	refusal := errors.New("no such program")
	c.task.startResult <- refusal

	assert.Equal(t, errorStartReason, f.awaitState(c, shownExited).GetReason())

	release()
	require.ErrorIs(t, receive(t, started, "StartContainer"), refusal)
	assert.Equal(t, shownExited, f.status(c).GetState())
}

func TestKeptStartThatCannotBeWrittenIsUndone(t *testing.T) {
	f := newFixture(t)
	c := f.created("app")
	f.breakDisk(c)
	c.task.startResult <- nil

	require.Error(t, receive(t, f.start(c), "StartContainer"))

	assert.Len(t, c.task.deleted, 1, "the process is killed")
	assert.Equal(t, shownCreated, f.status(c).GetState())
}

func TestKeptResizeThatCannotBeWrittenIsNotShown(t *testing.T) {
	f := newFixture(t)
	c := f.running("app")
	f.breakDisk(c)

	err := c.stored.Status.UpdateSync(func(status storedStatus) (storedStatus, error) {
		status.Resources = &runtime.ContainerResources{Linux: &runtime.LinuxContainerResources{CpuShares: 512}}
		return status, nil
	})

	require.Error(t, err)
	assert.Nil(t, f.status(c).GetResources())
}

func TestCuredExitIsShownBeforeItIsWritten(t *testing.T) {
	f := newFixture(t)
	c := f.running("app")
	release := f.hold(c)
	handled := inGoroutine(func() error { return handleFixtureEvent(f.cri, exitEvent("app", 7)) })

	assert.EqualValues(t, 7, f.awaitState(c, shownExited).GetExitCode())

	release()
	require.NoError(t, receive(t, handled, "the exit's write"))
	assert.Equal(t, shownExited, c.stored.Status.Get().State())
}

func TestCuredExitThatCannotBeWrittenStaysShown(t *testing.T) {
	f := newFixture(t)
	c := f.running("app")
	f.breakDisk(c)

	require.Error(t, handleFixtureEvent(f.cri, exitEvent("app", 7)))
	require.NoError(t, c.stored.Status.Update(func(status storedStatus) (storedStatus, error) { return status, nil }))

	assert.Equal(t, shownExited, f.status(c).GetState(), "a later update takes nothing back")
	assert.Equal(t, shownRunning, c.stored.Status.Get().State(), "the write is still due")
}
