package main

import (
	"context"
	"sync"

	"github.com/plegkit/plegkit/pleg"
)

// fakeKernel is the process watcher of the fake node, which runs no process.
type fakeKernel struct {
	watches sync.Map // of *fakeWatch
}

type fakeWatch struct {
	containerID string
	exited      func(pleg.ProcessExit)
}

func (k *fakeKernel) Watch(ctx context.Context, containerID string, _ pleg.Process, exited func(pleg.ProcessExit)) error {
	watch := &fakeWatch{containerID: containerID, exited: exited}
	k.watches.Store(watch, nil)
	context.AfterFunc(ctx, func() { k.watches.Delete(watch) })
	return nil
}

func (k *fakeKernel) exit(containerID string, code int32) {
	for key := range k.watches.Range {
		if watch := key.(*fakeWatch); watch.containerID == containerID {
			k.watches.Delete(watch)
			go watch.exited(pleg.ProcessExit{Code: code, CodeKnown: true})
		}
	}
}
