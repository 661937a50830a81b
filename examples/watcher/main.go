// Command watcher prints pod lifecycle events until it is interrupted.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"

	"github.com/plegkit/plegkit/cri"
	"github.com/plegkit/plegkit/evented"
	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
)

func main() {
	endpoint := flag.String("endpoint", "", "a CRI socket (default: a fake node)")
	flag.Parse()
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt)
	if err := run(ctx, *endpoint, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, endpoint string, out io.Writer) error {
	runtime, err := connect(endpoint)
	if err != nil {
		return err
	}
	gen, err := evented.New(runtime, pleg.Options{})
	if err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() { done <- gen.Run(ctx) }()

	for event := range gen.Subscribe(ctx) {
		// Names come from the runtime, and %q keeps them harmless on a terminal.
		_, _ = fmt.Fprintf(out, "%s pod=%q container=%q\n", event.Type, event.Pod.Name, event.Container.Name)
	}
	return <-done
}

func connect(endpoint string) (pleg.EventRuntime, error) {
	if endpoint != "" {
		return cri.Dial(endpoint)
	}
	node := fake.New(fake.Options{})
	node.AddPods(2, 1)
	return node, nil
}
