package main

import (
	"errors"
	"fmt"
	"maps"
	"sync"

	"github.com/plegkit/plegkit/informer"
	"github.com/plegkit/plegkit/pleg"
)

// containerd gives this code to a container that exited while it was down. An informer
// then has the kernel's code, or none.
const lostExitCode = 255

// agent builds its view of the containers from an informer's calls alone.
type agent struct {
	informer *informer.Informer

	mu    sync.Mutex
	view  state
	exits int
	err   error // the first call that came out of order
}

func newAgent(generator pleg.Generator, processes informer.ProcessReader) (a *agent, err error) {
	a = &agent{view: state{}}
	a.informer, err = informer.New(generator, informer.Options{Processes: processes, Handler: informer.Handler{
		OnStart:  func(c *informer.Container, _ bool) { a.hear("start", c) },
		OnExit:   func(c *informer.Container, _ bool) { a.hear("exit", c) },
		OnUpdate: func(_, c *informer.Container) { a.hear("update", c) },
		OnDelete: func(c *informer.Container) { a.hear("deletion", c) },
	}})
	return a, err
}

func (a *agent) hear(call string, c *informer.Container) {
	a.mu.Lock()
	defer a.mu.Unlock()
	before, known := a.view[c.ID]
	exited := before.state == pleg.StateExited
	inOrder := map[string]bool{"start": !known, "update": known, "exit": !exited, "deletion": exited}[call]
	if !inOrder && a.err == nil {
		a.err = fmt.Errorf("the informer's handler heard of the %s of %s, which it had as %+v", call, c.ID, before)
	}
	a.view[c.ID] = itemOf(c)
	switch call {
	case "exit":
		a.exits++
	case "deletion":
		delete(a.view, c.ID)
	}
}

func itemOf(c *informer.Container) item {
	found := item{podUID: c.Pod.UID, state: c.State}
	if c.State == pleg.StateExited {
		found.exitCode = c.Exit.Code
	}
	return found
}

func (a *agent) exitCount() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.exits
}

func (a *agent) check(truth state) error {
	containers, table := maps.Clone(truth), state{}
	maps.DeleteFunc(containers, func(_ string, it item) bool { return it.sandbox })
	for _, c := range a.informer.List() {
		table[c.ID] = itemOf(c)
		if want := containers[c.ID]; want.exitCode == lostExitCode {
			want.exitCode = c.Exit.Code
			containers[c.ID] = want
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return errors.Join(a.err, compare("informer's table", table, containers), compareHeard("informer's handler", a.view, containers))
}
