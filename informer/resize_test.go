package informer_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/informer"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/fakenode"
)

func TestAResizeIsAnUpdateWithinTheResyncPeriod(t *testing.T) {
	inBothModes(t, func(t *testing.T, n *node) {
		app := n.addContainer()
		gen := n.generator(pleg.Options{})
		n.run(gen.Run)
		pass(settled)
		a := newAgent(t, gen, informer.Options{})
		stop := fakenode.Run(t, fakenode.Quiet(t), a.Run)
		pass(noticed)

		app.Resize(&runtimeapi.LinuxContainerResources{MemoryLimitInBytes: 123 << 20})
		pass(time.Minute + 10*time.Second)
		a.expect(app, "start initial", "update")
		assert.EqualValues(t, 123<<20, a.told(app).Resources.GetLinux().GetMemoryLimitInBytes())
		assert.Equal(t, app.ID(), a.told(app).Status.GetId())

		calls := n.Count(statusCalls)
		pass(10 * time.Minute)
		assert.Equal(t, 10, calls().Total)
		a.expect(app, "start initial", "update")
		assert.Len(t, gen.Health().Events.Recent, 2, "only the two starts")

		stop()
		pass(10 * time.Second)
		calls = n.Count(statusCalls)
		pass(10 * time.Minute)
		assert.Zero(t, calls().Total, "once the informer has stopped")
	})
}

func TestAResyncLeavesASlowRuntimeMostlyIdle(t *testing.T) {
	inBothModes(t, func(t *testing.T, n *node) {
		n.AddPods(250, 1)
		n.startPlain()
		const perCall = 200 * time.Millisecond
		n.Inject(statusCalls, fake.Fault{Delay: perCall, Queue: true})
		calls := n.Count(statusCalls)
		pass(time.Hour)
		assert.InDelta(t, 0.1, (time.Duration(calls().Total) * perCall).Hours(), 0.01)
	})
}

func TestANegativeResyncPeriodMakesNoCall(t *testing.T) {
	inBothModes(t, func(t *testing.T, n *node) {
		n.addContainer()
		n.start(pleg.Options{}, informer.Options{ResyncPeriod: -1})
		calls := n.Count(fake.Match{Calls: statusCalls.Calls})
		pass(time.Hour)
		assert.Zero(t, calls().Total)
	})
}
