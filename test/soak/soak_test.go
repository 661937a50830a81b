package main

import (
	"bytes"
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/klog/v2"

	"github.com/plegkit/plegkit/evented"
	"github.com/plegkit/plegkit/informer"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/realnode"
)

func requireSoakPasses(t *testing.T, args string) {
	var output bytes.Buffer
	require.Equal(t, 0, run(t.Context(), strings.Fields(args), &output, &output), "%s", &output)
	assert.Contains(t, output.String(), "caches, subscribers and informers equal the runtime's")
}

func TestBriefSoakOnTheFake(t *testing.T) {
	requireSoakPasses(t, "-pods 10 -duration 3s")
}

func TestBriefSoakOnContainerd(t *testing.T) {
	realnode.SkipUnlessOptedIn(t)
	requireSoakPasses(t, "-runtime containerd -pods 3 -duration 15s")
}

// forgetful never tells its subscribers of a death.
type forgetful struct{ pleg.Generator }

func (f forgetful) Subscribe(ctx context.Context) <-chan pleg.Event {
	passed := make(chan pleg.Event)
	go func() {
		defer close(passed)
		for event := range f.Generator.Subscribe(ctx) {
			if event.Type == pleg.ContainerDied {
				continue
			}
			select {
			case passed <- event:
			case <-ctx.Done():
			}
		}
	}()
	return passed
}

func TestSoakFailsAGeneratorThatLosesEvents(t *testing.T) {
	build := func(runtime pleg.EventRuntime, options pleg.Options) (pleg.Generator, error) {
		generator, err := evented.New(runtime, options)
		return forgetful{generator}, err
	}
	err := soak(klog.NewContext(t.Context(), logr.Discard()), config{
		startNode: startFakeNode, modes: []mode{{"forgetful", build}},
		pods: 3, duration: time.Second, seed: 1, patience: 3 * time.Second,
	}, io.Discard)
	assert.ErrorContains(t, err, "the prompt subscriber")
}

func TestTheAgentSeesCallsOutOfOrder(t *testing.T) {
	for calls, inOrder := range map[string]bool{
		"start update exit update deletion": true, "exit deletion": true,
		"update": false, "start start": false, "exit exit": false, "exit start": false, "start deletion": false,
	} {
		a, container := &agent{view: state{}}, &informer.Container{ID: "a", State: pleg.StateRunning}
		for call := range strings.FieldsSeq(calls) {
			if call == "exit" {
				container.State = pleg.StateExited
			}
			a.hear(call, container)
		}
		assert.Equal(t, inOrder, a.err == nil, calls)
	}
}

func TestCompareSeesEveryKindOfDifference(t *testing.T) {
	truth := state{"a": {podUID: "p", state: pleg.StateExited, exitCode: 1}}
	require.NoError(t, compare("cache", truth, truth))
	assert.ErrorContains(t, compare("cache", state{}, truth), "lacks a")
	assert.ErrorContains(t, compare("cache", truth, state{}), "it is gone")
	assert.ErrorContains(t, compare("cache", state{"a": {podUID: "p", state: pleg.StateExited}}, truth), "exitCode:0")
}

func TestHeapVerdict(t *testing.T) {
	assert.NoError(t, heapSamples{1, 5, 10, 14, 10, 12, 19, 10}.judge(io.Discard), "a warm-up and peaks")
	assert.ErrorContains(t, heapSamples{9, 9.5, 10, 10.5, 11, 11.5, 12, 12.5}.judge(io.Discard), "grew from 10.00 to 12.00")
}

func TestGoroutineVerdictShowsTheStacks(t *testing.T) {
	assert.ErrorContains(t, checkGoroutines("now", 0, 0), "TestGoroutineVerdictShowsTheStacks")
}

func TestBadFlags(t *testing.T) {
	for _, args := range []string{"-runtime docker", "-mode fast", "-pods -1", "-duration 0", "extra"} {
		var stderr bytes.Buffer
		assert.Equal(t, 2, run(t.Context(), strings.Fields(args), io.Discard, &stderr), args)
		assert.Contains(t, stderr.String(), strings.Fields(args)[0])
	}
}
