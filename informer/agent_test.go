package informer_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/informer"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/fakenode"
)

const (
	// noticed is long enough for either generator to find a change that has an event.
	noticed = 1500 * time.Millisecond
	// settled is longer than every period and every wait.
	settled = time.Minute
)

var (
	statusCalls = fake.Match{Calls: []pleg.Call{pleg.CallPodSandboxStatus, pleg.CallContainerStatus}}
	listCalls   = fake.Match{Calls: []pleg.Call{pleg.CallListPodSandbox, pleg.CallListContainers}}
)

// node is a fake runtime inside a bubble, and the mode in which agents watch it.
type node struct {
	*fake.Runtime
	t       *testing.T
	evented bool
	// watched is the fake, unless a test wraps it.
	watched pleg.EventRuntime
}

func newNode(t *testing.T, evented bool) *node {
	runtime := fake.New(fake.Options{})
	return &node{Runtime: runtime, t: t, evented: evented, watched: runtime}
}

func inBothModes(t *testing.T, test func(t *testing.T, n *node)) {
	fakenode.InBothModes(t, func(t *testing.T, mode fakenode.Mode) { test(t, newNode(t, mode == fakenode.Evented)) })
}

func inBubble(t *testing.T, evented bool, test func(t *testing.T, n *node)) {
	synctest.Test(t, func(t *testing.T) { test(t, newNode(t, evented)) })
}

func pass(d time.Duration) { fakenode.Pass(d) }

func (n *node) addContainer() *fake.Container { return n.AddPods(1, 1)[0].Container("app") }

func (n *node) generator(options pleg.Options) pleg.Generator {
	return fakenode.EventedIf(n.evented).Generator(n.t, n.watched, options)
}

// run runs the functions until the test ends, or stop is called.
func (n *node) run(runs ...func(context.Context) error) (stop func()) {
	stop = fakenode.Run(n.t, fakenode.Quiet(n.t), runs...)
	synctest.Wait()
	return stop
}

// start runs a generator and an agent on it.
func (n *node) start(genOptions pleg.Options, options informer.Options) *agent {
	gen := n.generator(genOptions)
	a := newAgent(n.t, gen, options)
	a.stop = n.run(gen.Run, a.Run)
	return a
}

func (n *node) startPlain() *agent { return n.start(pleg.Options{}, informer.Options{}) }

// agent records its handler's calls, and holds each to the package's guarantees.
type agent struct {
	*informer.Informer
	t    *testing.T
	gen  pleg.Generator
	stop func()

	mu    sync.Mutex
	calls map[string][]string
	order []string
	// table is what the calls add up to, and last outlives a deletion.
	table, last map[string]*informer.Container
	gate        chan struct{}
}

func newAgent(t *testing.T, gen pleg.Generator, options informer.Options) *agent {
	a := &agent{t: t, gen: gen, calls: map[string][]string{}, table: map[string]*informer.Container{}, last: map[string]*informer.Container{}}
	options.Handler = informer.Handler{
		OnStart: func(c *informer.Container, initial bool) {
			assert.Equal(t, pleg.StateRunning, c.State)
			assert.Nil(t, a.note("start", c, initial), "a start after another call")
		},
		OnExit: func(c *informer.Container, initial bool) {
			assert.Equal(t, pleg.StateExited, c.State)
			if shown, found := a.Get(c.ID); found && shown.StartedAt.Equal(c.StartedAt) {
				assert.Equal(t, pleg.StateExited, shown.State, "lookups are behind the handler")
			}
			if before := a.note("exit", c, initial); before != nil {
				assert.NotEqual(t, pleg.StateExited, before.State, "a second exit")
			}
		},
		OnUpdate: func(old, c *informer.Container) {
			assert.Equal(t, old.State == pleg.StateExited, c.State == pleg.StateExited)
			assert.Same(t, a.note("update", c, false), old)
		},
		OnDelete: func(c *informer.Container) {
			if before := a.note("delete", c, false); assert.NotNil(t, before, "a deletion alone") {
				assert.Equal(t, pleg.StateExited, before.State, "a deletion without an exit")
			}
		},
	}
	var err error
	a.Informer, err = informer.New(gen, options)
	require.NoError(t, err)
	return a
}

// note records a call, as in "exit 137 OOMKilled initial", and returns the state before it.
func (a *agent) note(call string, c *informer.Container, initial bool) (before *informer.Container) {
	assert.True(a.t, c.Exit.Known || c.Exit.Code == -1, "%+v", c.Exit)
	assert.Equal(a.t, call == "delete", c.Removed)
	text := call
	if c.State == pleg.StateExited && call != "delete" {
		text += " unknown"
		if c.Exit.Known {
			text = fmt.Sprint(call, " ", c.Exit.Code)
		}
		if c.Exit.Reason == informer.ReasonOOMKilled {
			text += " OOMKilled"
		}
	}
	if initial {
		text += " initial"
	}
	a.mu.Lock()
	before, gate := a.table[c.ID], a.gate
	a.calls[c.ID], a.order = append(a.calls[c.ID], text), append(a.order, fmt.Sprint(c.Name, "/", c.Attempt, " ", text))
	a.table[c.ID], a.last[c.ID] = c, c
	if call == "delete" {
		delete(a.table, c.ID)
	}
	a.mu.Unlock()
	if gate != nil {
		<-gate
	}
	return before
}

// block has the handler hang in its next call.
func (a *agent) block() (release func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	gate := make(chan struct{})
	a.gate = gate
	release = sync.OnceFunc(func() { close(gate) })
	a.t.Cleanup(release)
	return release
}

func (a *agent) heard(c *fake.Container) []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.calls[c.ID()])
}

func (a *agent) heardAll() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.order)
}

func (a *agent) expect(c *fake.Container, calls ...string) {
	a.t.Helper()
	assert.Equal(a.t, calls, a.heard(c))
}

// told returns the container as the handler last had it.
func (a *agent) told(c *fake.Container) *informer.Container {
	a.t.Helper()
	a.mu.Lock()
	defer a.mu.Unlock()
	require.Contains(a.t, a.last, c.ID())
	return a.last[c.ID()]
}

func (a *agent) get(c *fake.Container) *informer.Container {
	a.t.Helper()
	container, found := a.Get(c.ID())
	require.True(a.t, found)
	return container
}

func ids(containers []*informer.Container) (ids []string) {
	for _, c := range containers {
		ids = append(ids, c.ID)
	}
	return ids
}
