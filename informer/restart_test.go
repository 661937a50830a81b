package informer_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/informer"
	"github.com/plegkit/plegkit/pleg"
)

// docker is a runtime whose one container can be restarted under its id.
type docker struct {
	*fake.Runtime
	restartedAt atomic.Int64
	// listedAs, unless it is negative, is what lists show whatever the status says.
	listedAs atomic.Int32
}

func newDocker(n *node) *docker {
	n.RestartAs(fake.Options{Profile: fake.CRIDockerd})
	d := &docker{Runtime: n.Runtime}
	d.listedAs.Store(-1)
	n.watched = d
	return d
}

func (d *docker) ListContainers(ctx context.Context, filter *runtimeapi.ContainerFilter) ([]*runtimeapi.Container, error) {
	containers, err := d.Runtime.ListContainers(ctx, filter)
	for i := 0; d.listedAs.Load() >= 0 && i < len(containers); i++ {
		containers[i] = proto.CloneOf(containers[i])
		containers[i].State = runtimeapi.ContainerState(d.listedAs.Load())
	}
	return containers, err
}

func (d *docker) ContainerStatus(ctx context.Context, id string) (*runtimeapi.ContainerStatus, error) {
	status, err := d.Runtime.ContainerStatus(ctx, id)
	if err == nil && d.restartedAt.Load() > 0 {
		status = proto.CloneOf(status)
		status.StartedAt = d.restartedAt.Load()
	}
	return status, err
}

func TestAContainerThatRestartsBetweenTwoStatusesRunsWithItsNewPID(t *testing.T) {
	for name, test := range map[string]struct {
		hint func(*testing.T, *docker, *kernel, *fake.Container)
		exit string
	}{
		"nothing tells": {func(*testing.T, *docker, *kernel, *fake.Container) {}, "exit unknown"},
		"the kernel tells": {func(t *testing.T, _ *docker, k *kernel, app *fake.Container) {
			k.exit(t, app, pleg.ProcessExit{Code: 143, CodeKnown: true})
		}, "exit 143"},
		"one list shows the exit": {func(_ *testing.T, d *docker, _ *kernel, _ *fake.Container) {
			d.listedAs.Store(int32(runtimeapi.ContainerState_CONTAINER_EXITED))
			pass(time.Second)
			d.listedAs.Store(-1)
		}, "exit unknown"},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, false, func(t *testing.T, n *node) {
				runtime := newDocker(n)
				app := n.addContainer()
				app.SetProcess(pleg.Process{PID: 100})
				watcher := &kernel{}
				a := n.start(pleg.Options{ProcessWatcher: watcher}, informer.Options{Processes: runtime})
				pass(noticed)

				app.SetProcess(pleg.Process{PID: 200})
				runtime.restartedAt.Store(time.Now().UnixNano())
				test.hint(t, runtime, watcher, app)
				pass(2 * settled)

				a.expect(app, "start initial", test.exit, "delete", "start")
				assert.Equal(t, pleg.StateRunning, a.get(app).State)
				assert.Equal(t, 200, a.get(app).PID)
				report := a.gen.Health()
				assert.Empty(t, report.Problems)
				assert.Equal(t, 1, report.Processes.Watched)
			})
		})
	}
}

// cri-dockerd lists a container that failed to start as created.
func TestAnExitThatTheListHidesIsStillInitial(t *testing.T) {
	inBubble(t, false, func(t *testing.T, n *node) {
		runtime := newDocker(n)
		app := n.addContainer()
		app.Exit(128)
		runtime.listedAs.Store(int32(runtimeapi.ContainerState_CONTAINER_CREATED))
		pass(time.Second)
		a := n.startPlain()
		a.expect(app, "exit 128 initial")
		for _, event := range a.gen.Health().Events.Recent {
			assert.True(t, event.Initial, event.Container)
		}
	})
}
