package conformance

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/plegkit/plegkit/fake"
)

// Guarantee 6: whatever the stream does, cache and subscribers reach the truth.

// churn takes so many random steps in the life of a small node, a moment apart.
func (n *node) churn(random *rand.Rand, steps int) {
	for range steps {
		pods := n.Pods()
		if len(pods) < 4 {
			n.addPod()
			continue
		}
		pod := pods[random.IntN(len(pods))]
		app := pod.Container([]string{"app", "app-2"}[random.IntN(2)])
		choices := []func(){
			func() { n.addPod() },
			func() { pod.CreateContainer(fake.ContainerSpec{Name: app.Name()}) },
			func() { app.Restart() },
			func() { app.Exit(int32(random.IntN(3))) },
			func() { pod.Stop(); pod.AddSandbox() },
			app.Start, app.Remove, pod.Stop, pod.Remove,
		}
		choices[random.IntN(len(choices))]()
		n.pass(time.Duration(random.IntN(400)) * time.Millisecond)
	}
}

func TestConvergence(t *testing.T) {
	for name, fault := range map[string]fake.StreamFault{
		"faithful":          {},
		"drops all":         {Drop: 1},
		"drops some":        {Drop: 0.3},
		"repeats":           {Repeat: 3},
		"has no payloads":   {NoPayload: true},
		"is late":           {Hold: true},
		"reorders":          {Hold: true, Reverse: true},
		"replays":           {Replay: true},
		"replays backwards": {Replay: true, Reverse: true},
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(t *testing.T, n *node) {
				n.settle()
				n.inject(fake.Match{}, fake.Fault{Delay: 20 * time.Millisecond, AnswerEarly: true})
				random := rand.New(rand.NewPCG(6, uint64(len(name))))
				for range 4 {
					lift := n.InjectStream(fault)
					n.churn(random, 30)
					lift()
					n.pass(n.nextList())
					n.requireConverged()
				}
			})
		})
	}
}
