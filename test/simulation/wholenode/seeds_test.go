package wholenode

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/fakenode"
	"github.com/plegkit/plegkit/updateguard"
)

var seeds = flag.Uint64("sim.seeds", 8, "how many seeds to run")

const (
	steps = 25
	// recovery covers a retry's pause, a stretched period and the guard's memory of a cut.
	recovery = 8 * time.Minute
	// budgetRefills is the longest that one container's retries put another's off.
	budgetRefills = 4 * time.Minute
)

func TestGuaranteesHold(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				n := startNode(t, seed)
				fakenode.Pass(5 * time.Second)
				for range steps {
					pick(n.random, n.churn, n.churn, n.disturb, n.resize)()
					fakenode.Pass(n.upTo(20 * time.Second))
				}
				n.busy.Wait()
				fakenode.Pass(recovery)
				n.requireAsIfNothingHadHappened()
			})
		})
	}
}

func (n *node) upTo(d time.Duration) time.Duration { return time.Duration(n.random.Int64N(int64(d))) }

func (n *node) churn() {
	if len(n.running) > n.resized+1 && n.random.IntN(2) == 0 {
		n.exitNewest()
	} else {
		n.start()
	}
}

// disturb makes a fault that ends by itself.
func (n *node) disturb() {
	statuses := fake.Match{Calls: []pleg.Call{pleg.CallContainerStatus, pleg.CallPodSandboxStatus}}
	lists := fake.Match{Calls: []pleg.Call{pleg.CallListPodSandbox, pleg.CallListContainers}}
	broken := errors.New("broken")
	end := pick(n.random,
		pick(n.random, n.running...).Hang,
		func() func() { return n.Inject(statuses, fake.Fault{Delay: n.upTo(3 * time.Second)}) },
		func() func() { return n.Inject(statuses, fake.Fault{Delay: n.upTo(time.Second), Queue: true}) },
		func() func() { return n.Inject(statuses, fake.Fault{Err: broken, Times: 3}) },
		func() func() { return n.Inject(lists, fake.Fault{Delay: n.upTo(5 * time.Second)}) },
		func() func() { return n.InjectStream(fake.StreamFault{Repeat: 2}) },
		func() func() {
			n.outages++
			return n.Down()
		},
	)()
	lasts := n.upTo(40 * time.Second)
	n.busy.Go(func() {
		time.Sleep(lasts)
		end()
	})
}

// resize waits for the other faults, so that the guard alone decides how the node fares.
func (n *node) resize() {
	n.busy.Wait()
	fakenode.Pass(15 * time.Second)
	const wedged = time.Hour
	takes := pick(n.random, time.Second, 8*time.Second, 20*time.Second, wedged)
	// The fake's runc ends with its call, so a second wedge of one container would pass for a slow update.
	culprit := n.start()
	n.running = slices.Insert(n.running[:len(n.running)-1], 0, culprit)
	n.resized++
	id := culprit.ID()
	lift := n.Inject(fake.Match{Calls: []pleg.Call{pleg.CallUpdateContainerResources}, ID: id}, fake.Fault{Delay: takes})
	cuts := n.profile == fake.Containerd || n.profile == fake.Containerd17
	if takes == wedged && !cuts {
		time.AfterFunc(time.Minute, lift)
	}
	n.busy.Go(func() {
		defer lift()
		request := &runtimeapi.UpdateContainerResourcesRequest{ContainerId: id, Linux: &runtimeapi.LinuxContainerResources{CpuShares: 512}}
		_, err := n.guarded.UpdateContainerResources(fakenode.Quiet(n.t), request)
		if takes == wedged && cuts {
			assert.ErrorIs(n.t, err, updateguard.ErrCut)
		} else {
			assert.NoError(n.t, err, "an update of %v", takes)
		}
	})

	// However long the update takes, a new pod is seen before the second allowance has passed.
	fakenode.Pass(time.Second)
	bystander := n.start()
	fakenode.Until(n.t, 40*time.Second, "a bystander's start", func() bool { return len(n.eventsOf(bystander)) > 0 })
	n.busy.Wait()
	healthy, err := n.gen.Healthy()
	require.True(n.t, healthy, err)
	if takes == wedged {
		// Only a runc that is seen to finish frees a retry from the budget, and the fake has none.
		fakenode.Pass(budgetRefills)
	}
}

func (n *node) eventsOf(container *fake.Container) []pleg.EventType {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.events[container.ID()])
}

func (n *node) requireAsIfNothingHadHappened() {
	t := n.t
	report := n.gen.Health()
	require.Empty(t, report.Problems)
	assert.Equal(t, len(n.running), report.Processes.Watched)
	for _, container := range n.running {
		assert.Equal(t, []pleg.EventType{pleg.ContainerStarted}, n.eventsOf(container))
		known, found := n.informer.Get(container.ID())
		require.True(t, found)
		assert.Positive(t, known.PID)
	}
	for _, container := range n.exited {
		assert.Regexp(t, `^\[(ContainerStarted )?ContainerDied\]$`, fmt.Sprint(n.eventsOf(container)))
		assert.Equal(t, 1, n.exitsOf(container))
	}

	streams := n.Calls(pleg.CallGetContainerEvents)
	assert.LessOrEqual(t, streams.Peak, 2, "one lease and the next")
	if n.profile == fake.Containerd && n.mode == fakenode.Evented {
		assert.Equal(t, pleg.StreamConnected, report.Stream.State)
		assert.GreaterOrEqual(t, streams.Total, int(recovery/time.Minute), "it is a lease")
		assert.Equal(t, n.outages > 0, report.Stream.Failures > 0, "the end of a lease is no failure")
	}
	if n.profile == fake.Containerd17 || n.profile == fake.CRIO127 || n.mode == fakenode.Relist {
		assert.Zero(t, streams.Total)
	}

	statuses := n.Count(fake.Match{Calls: []pleg.Call{pleg.CallContainerStatus, pleg.CallPodSandboxStatus}})
	fakenode.Pass(time.Minute)
	assert.LessOrEqual(t, statuses().Total, report.Census.RunningContainers, "an idle node is only listed, and resynced for the informer")
	last := n.exitNewest()
	fakenode.Pass(10 * time.Millisecond)
	assert.Contains(t, n.eventsOf(last), pleg.ContainerDied, "the kernel's word is as quick as ever")
}

func (n *node) exitsOf(container *fake.Container) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.exits[container.ID()]
}
