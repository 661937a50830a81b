package feed

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/fakenode"
)

// setup says how a test's watch is made.
type setup struct {
	mode      fakenode.Mode
	generator pleg.Options
	feed      Options
}

// watch is a running generator and feed, and the lines so far.
type watch struct {
	*Feed
	stop func()

	mu    sync.Mutex
	lines []Line
	// unblocked, if set, holds each write until it is closed.
	unblocked chan struct{}
}

// inBothModes runs a test in fake time on each generator.
func inBothModes(t *testing.T, test func(*testing.T, setup)) {
	fakenode.InBothModes(t, func(t *testing.T, mode fakenode.Mode) { test(t, setup{mode: mode}) })
}

func (s setup) start(t *testing.T, node *fake.Runtime) *watch {
	gen := s.mode.Generator(t, node, s.generator)
	ctx, unsubscribe := context.WithCancel(fakenode.Quiet(t))
	feed, err := New(ctx, gen, s.feed)
	require.NoError(t, err)
	w := &watch{Feed: feed}
	stop := fakenode.Run(t, ctx, gen.Run, func(ctx context.Context) error { return w.Run(ctx, w.record) })
	w.stop = func() {
		unsubscribe()
		stop()
	}
	return w
}

// settled starts a watch, and lets it write the opening lines.
func (s setup) settled(t *testing.T, node *fake.Runtime) *watch {
	w := s.start(t, node)
	fakenode.Pass(3 * time.Second)
	return w
}

func (w *watch) record(line Line) error {
	w.mu.Lock()
	w.lines = append(w.lines, line)
	unblocked := w.unblocked
	w.mu.Unlock()
	if unblocked != nil {
		<-unblocked
	}
	return nil
}

func (w *watch) blockOutput() (unblock func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	unblocked := make(chan struct{})
	w.unblocked = unblocked
	return func() { close(unblocked) }
}

func (w *watch) all() []Line {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.lines)
}

func (w *watch) linesOf(id string) []Line {
	return slices.DeleteFunc(w.all(), func(line Line) bool { return line.ContainerRef().ID != id })
}

// summary sums up a container's lines, as in "Started, Died exit 1 (Error), Removed".
func (w *watch) summary(c *fake.Container) string {
	var parts []string
	for _, line := range w.linesOf(c.ID()) {
		part := strings.TrimSpace(fmt.Sprint(strings.TrimPrefix(string(line.Type), "Container"), " ", line.Details()))
		if line.Initial {
			part = "initial " + part
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ", ")
}

// nodeWithApp returns a node with one pod and its one container.
func nodeWithApp() (*fake.Runtime, *fake.Pod, *fake.Container) {
	node := fake.New(fake.Options{})
	pod := node.AddPods(1, 1)[0]
	return node, pod, pod.Container("app")
}
