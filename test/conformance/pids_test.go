package conformance

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/informer"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/fakenode"
)

// A PID costs no second call, and no event waits long for one.

var verboseCalls = fake.Match{Calls: []pleg.Call{pleg.CallContainerStatus}, Verbose: true}

// startWithPIDs runs a generator with a process watcher, and an informer that wants PIDs too.
func (n *node) startWithPIDs() (*kernel, *informer.Informer) {
	n.t.Helper()
	k := n.newKernel()
	gen, err := n.newGenerator(n.watched, pleg.Options{ProcessWatcher: k})
	require.NoError(n.t, err)
	table, err := informer.New(gen, informer.Options{Processes: n.Runtime, ResyncPeriod: -1})
	require.NoError(n.t, err)
	n.gen = gen
	n.events = n.subscribe()
	n.events.read()
	fakenode.Run(n.t, fakenode.Quiet(n.t), gen.Run, table.Run)
	return k, table
}

func TestOneVerboseStatusServesTheEngineTheWatcherAndTheInformer(t *testing.T) {
	type start struct {
		pods   int
		fault  fake.Fault
		within time.Duration
	}
	onContainerdForEach(t, map[string]start{
		"250 pods at 20 ms":     {250, fake.Fault{Delay: 20 * time.Millisecond}, 750 * time.Millisecond},
		"40 in a queue, 200 ms": {40, fake.Fault{Delay: 200 * time.Millisecond, Queue: true}, 25 * time.Second},
	}, func(t *testing.T, n *node, c start) {
		n.AddPods(c.pods, 2)
		n.inject(statusCalls, c.fault)
		k, table := n.startWithPIDs()

		n.pass(c.within)

		assert.True(t, table.HasSynced())
		assert.Equal(t, 2*c.pods, k.watching())
		for _, container := range table.List() {
			require.Positive(t, container.PID)
		}
		n.pass(time.Minute)
		assert.Equal(t, 2*c.pods, n.Calls(pleg.CallContainerStatus).Total)
	})
}

func (n *node) runWithPID() *fake.Container {
	app := n.AddPod(fake.PodSpec{}).CreateContainer(fake.ContainerSpec{})
	app.SetProcess(pleg.Process{PID: 4321})
	app.Start()
	return app
}

func TestTroubleWithVerboseStatusesDelaysOneStartAndEndsWithIt(t *testing.T) {
	onContainerdForEach(t, map[string]fake.Fault{
		"slow":   {Delay: 2500 * time.Millisecond},
		"hung":   hang,
		"failed": failure,
	}, func(t *testing.T, n *node, fault fake.Fault) {
		k, table := n.startWithPIDs()
		n.pass(3 * period)
		lift := n.inject(verboseCalls, fault)

		first := n.runWithPID()
		require.Equal(t, types{started}, n.after(n.prompt()+inspectTimeout).of(first))
		n.pass(45 * time.Second)
		second := n.runWithPID()
		require.Equal(t, types{started}, n.after(n.prompt()).of(second))
		n.pass(2 * inspectTimeout)
		n.requireState(pleg.HealthHealthy)

		lift()
		n.pass(maxBackoff + slack)
		assert.Equal(t, 2, k.watching())
		found, _ := table.Get(first.ID())
		assert.Equal(t, 4321, found.PID)

		// One more lookup shows that verbose statuses are quick again.
		n.runWithPID()
		n.pass(n.prompt())
		calls := n.Count(only(pleg.CallContainerStatus))
		n.runWithPID()
		n.pass(time.Minute)
		assert.Equal(t, 4, k.watching())
		assert.Equal(t, 1, calls().Total)
	})
}

func TestAPIDDoesNotWaitBehindThoseThatHang(t *testing.T) {
	onContainerdForEach(t, map[string]int{"40": 40, "1000": 1000}, func(t *testing.T, n *node, hung int) {
		for _, pod := range n.AddPods(hung, 1) {
			n.inject(fake.Match{ID: pod.Container("app").ID(), Verbose: true}, hang)
		}
		_, table := n.startWithPIDs()
		require.Len(t, n.after(inspectTimeout+slack).ofType(started), 2*hung)

		app := n.runWithPID()

		n.pass(10 * time.Second)
		found, _ := table.ByPID(4321)
		require.NotNil(t, found)
		assert.Equal(t, app.ID(), found.ID)
	})
}
