package procwatch_test

import (
	"context"
	"fmt"

	"github.com/plegkit/plegkit/cri"
	"github.com/plegkit/plegkit/evented"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/procwatch"
)

// Hear of each exit from the kernel, before the runtime knows of it.
func Example() {
	run := func(ctx context.Context) error {
		client, err := cri.Dial("unix:///run/containerd/containerd.sock")
		if err != nil {
			return err
		}
		defer client.Close()
		watcher, err := procwatch.New(procwatch.Options{})
		if err != nil {
			return err
		}
		gen, err := evented.New(client, pleg.Options{ProcessWatcher: watcher})
		if err != nil {
			return err
		}
		gen.Observe(ctx, pleg.Observer{ExitSeen: func(notice pleg.ExitNotice) {
			if notice.Source == pleg.ExitSeenByKernel {
				fmt.Println(notice.Pod.Name, notice.Container.Name, "has exited")
			}
		}})
		return gen.Run(ctx)
	}
	if err := run(context.Background()); err != nil {
		fmt.Println(err)
	}
}
