package informer_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/informer"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

// TestRandomHistories leaves the order of each container's calls to the agent's own checks.
func TestRandomHistories(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			inBothModes(t, func(t *testing.T, n *node) { runHistory(t, n, seed) })
		})
	}
}

func runHistory(t *testing.T, n *node, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	// Half the seeds have a stream that is late or repeats itself, but loses nothing.
	lossy := seed%2 == 1
	pods, codes := n.AddPods(3, 0), map[*fake.Container]int32{}
	a := n.start(pleg.Options{}, informer.Options{Processes: n})
	faults := []func() (lift func()){
		a.block,
		func() func() { return n.Inject(statusCalls, fake.Fault{Hang: true}) },
		func() func() { return n.Inject(statusCalls, fake.Fault{Err: errors.New("broken")}) },
		func() func() { return n.Inject(statusCalls, fake.Fault{Delay: time.Second, AnswerEarly: true}) },
		func() func() { return n.Inject(listCalls, fake.Fault{Delay: 2 * time.Second, AnswerEarly: true}) },
		func() func() { return n.Inject(listCalls, fake.Fault{Hang: true}) },
		func() func() { return n.InjectStream(fake.StreamFault{Replay: true, Reverse: true}) },
	}
	if lossy {
		faults = append(faults, n.Down,
			func() func() { return n.InjectStream(fake.StreamFault{Drop: 0.5}) },
			func() func() { return n.InjectStream(fake.StreamFault{NoPayload: true}) },
			func() func() { return n.InjectStream(fake.StreamFault{Hold: true, Reverse: true}) })
	}

	lift := func() {}
	for step := range int32(150) {
		pod := pods[random.IntN(len(pods))]
		containers := pod.Containers()
		switch choice := random.IntN(10); {
		case choice == 0:
			lift()
			lift = faults[random.IntN(len(faults))]()
		case choice < 4 || len(containers) == 0:
			pod.RunContainer(fake.ContainerSpec{})
		default:
			c := containers[random.IntN(len(containers))]
			if _, exited := codes[c]; !exited {
				codes[c] = step % 100
				c.Exit(codes[c])
			}
			if choice >= 7 {
				c.Remove()
			}
		}
		pass([]time.Duration{0, 10 * time.Millisecond, time.Second, 6 * time.Second}[random.IntN(4)])
	}
	lift()
	pass(3 * settled)

	var want []string
	for _, pod := range pods {
		for _, c := range pod.Containers() {
			want = append(want, c.ID())
			require.Equal(t, reply.ContainerState(c.Status().GetState()), a.get(c).State)
			require.Equal(t, a.get(c).State, a.told(c).State)
			require.Equal(t, pod.Ref(), a.told(c).Pod)
		}
	}
	assert.ElementsMatch(t, want, ids(a.List()))
	assert.Len(t, a.table, len(want))
	for c, code := range codes {
		if heard := a.heard(c); len(heard) > 0 {
			assert.NotContains(t, heard[:len(heard)-1], "delete", "it came back")
		}
		if told := a.last[c.ID()]; c.Status() != nil || n.evented && !lossy || told != nil && told.Exit.Known {
			assert.Equal(t, code, a.told(c).Exit.Code)
		}
	}

	for _, pod := range pods {
		pod.Remove()
	}
	pass(2 * settled)
	assert.Zero(t, a.Held())
}
