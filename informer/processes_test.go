package informer_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/informer"
	"github.com/plegkit/plegkit/pleg"
)

type readerFunc func(ctx context.Context, id string) (pleg.Process, error)

func (f readerFunc) ContainerProcess(ctx context.Context, id string) (pleg.Process, error) {
	return f(ctx, id)
}

func TestAStartHasItsProcess(t *testing.T) {
	inBothModes(t, func(t *testing.T, n *node) {
		app, dead, process := n.addContainer(), n.addContainer(), pleg.Process{PID: 4321, CgroupPath: "/kubepods/app"}
		n.AddPod(fake.PodSpec{Namespace: "other"}).RunContainer(fake.ContainerSpec{})
		app.SetProcess(process)
		dead.Exit(0)
		var calls atomic.Int32
		a := n.start(pleg.Options{}, informer.Options{Namespace: "default", Processes: readerFunc(func(ctx context.Context, id string) (pleg.Process, error) {
			calls.Add(1)
			time.Sleep(time.Second)
			return n.ContainerProcess(ctx, id)
		})})
		assert.False(t, a.HasSynced())
		pass(settled)
		a.expect(app, "start initial")
		found, _ := a.ByPID(4321)
		assert.Same(t, a.told(app), found)
		assert.Equal(t, process.CgroupPath, found.CgroupPath)

		app.Exit(1)
		pass(settled)
		_, ok := a.ByPID(4321)
		assert.False(t, ok, "another process may have it now")
		assert.Equal(t, 4321, a.told(app).PID)
		assert.EqualValues(t, 1, calls.Load(), "none for the dead or the filtered")
	})
}

func TestAProcessThatComesLateIsAnUpdate(t *testing.T) {
	for name, trouble := range map[string]func() error{
		"slow":   func() error { time.Sleep(10 * time.Second); return nil },
		"failed": func() error { return errors.New("broken") },
		"panic":  func() error { panic("overturned") },
	} {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, func(t *testing.T, n *node) {
				app := n.addContainer()
				var calls atomic.Int32
				a := n.start(pleg.Options{}, informer.Options{Processes: readerFunc(func(context.Context, string) (pleg.Process, error) {
					if calls.Add(1) <= 2 {
						return pleg.Process{PID: 7}, trouble()
					}
					return pleg.Process{PID: 7}, nil
				})})
				pass(2 * time.Second)
				a.expect(app, "start initial")
				assert.True(t, a.HasSynced())
				pass(settled)
				a.expect(app, "start initial", "update")
				assert.Equal(t, 7, a.told(app).PID)
			})
		})
	}
}

func TestARuntimeThatCannotTellAProcessIsAskedOnce(t *testing.T) {
	for _, err := range []error{status.Error(codes.Unimplemented, "no"), pleg.ErrInvalidReply} {
		inBubble(t, false, func(t *testing.T, n *node) {
			app := n.addContainer()
			var calls atomic.Int32
			a := n.start(pleg.Options{}, informer.Options{Processes: readerFunc(func(context.Context, string) (pleg.Process, error) {
				calls.Add(1)
				return pleg.Process{}, err
			})})
			pass(settled)
			a.expect(app, "start initial")
			assert.EqualValues(t, 1, calls.Load())
		})
	}
}

func TestHungProcessCallsArePacedAndEndWithTheirContainers(t *testing.T) {
	inBothModes(t, func(t *testing.T, n *node) {
		pods := n.AddPods(20, 1)
		var out atomic.Int32
		a := n.start(pleg.Options{}, informer.Options{Processes: readerFunc(func(ctx context.Context, _ string) (pleg.Process, error) {
			out.Add(1)
			defer out.Add(-1)
			<-ctx.Done()
			return pleg.Process{}, ctx.Err()
		})})
		assert.EqualValues(t, 16, out.Load(), "half the generator's window")
		pass(settled)
		assert.EqualValues(t, 20, out.Load(), "one for each, never repeated")
		assert.True(t, a.HasSynced())
		for _, pod := range pods {
			pod.Remove()
		}
		pass(2 * settled)
		assert.Zero(t, out.Load())
		assert.Zero(t, a.Held())
	})
}

func TestAStartThatWaitsForItsProcessStillComesBeforeTheExit(t *testing.T) {
	inBothModes(t, func(t *testing.T, n *node) {
		app := n.addContainer()
		a := n.start(pleg.Options{}, informer.Options{Processes: readerFunc(func(ctx context.Context, _ string) (pleg.Process, error) {
			<-ctx.Done()
			return pleg.Process{}, ctx.Err()
		})})
		app.Exit(3)
		pass(noticed)
		a.expect(app, "start initial", "exit 3")
	})
}

func TestAHealthyContainersPIDDoesNotWaitBehindHungVerboseStatuses(t *testing.T) {
	for _, hung := range []int{40, 1000} {
		inBothModes(t, func(t *testing.T, n *node) {
			for _, pod := range n.AddPods(hung, 1) {
				n.Inject(fake.Match{ID: pod.Container("app").ID(), Verbose: true}, fake.Fault{Hang: true})
			}
			a := n.start(pleg.Options{}, informer.Options{Processes: n.Runtime})
			pass(5 * time.Second)
			healthy := n.addContainer()
			healthy.SetProcess(pleg.Process{PID: 4321})
			pass(10 * time.Second)
			assert.Equal(t, healthy.ID(), idOf(a.ByPID(4321)), hung)
		})
	}
}
