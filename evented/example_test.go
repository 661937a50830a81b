package evented_test

import (
	"context"
	"fmt"
	"log"

	"github.com/plegkit/plegkit/cri"
	"github.com/plegkit/plegkit/evented"
	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
)

func ExampleNew() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	runtime := fake.New(fake.Options{}) // On a node, use cri.Dial.
	job := runtime.AddPod(fake.PodSpec{Name: "backup"}).RunContainer(fake.ContainerSpec{Name: "dump"})

	generator, err := evented.New(runtime, pleg.Options{})
	if err != nil {
		log.Print(err)
		return
	}
	go func() { _ = generator.Run(ctx) }() // It fails only if run twice.

	for event := range generator.Subscribe(ctx) {
		switch {
		case event.Container.Sandbox:
		case event.Type == pleg.ContainerStarted:
			fmt.Println(event.Pod.Name, event.Container.Name, "started")
			job.Exit(3)
		case event.Type == pleg.ContainerDied:
			fmt.Println(event.Pod.Name, event.Container.Name, "exited with", event.Status.GetExitCode())
			return
		}
	}
	// Output:
	// backup dump started
	// backup dump exited with 3
}

// This one needs a node, so it is compiled and not run.
func Example() {
	watch := func(ctx context.Context) error {
		runtime, err := cri.Dial("unix:///run/containerd/containerd.sock")
		if err != nil {
			return err
		}
		defer runtime.Close()
		gen, err := evented.New(runtime, pleg.Options{}) // or relist.New, which only polls
		if err != nil {
			return err
		}
		go func() { _ = gen.Run(ctx) }() // It fails only if run twice.
		for event := range gen.Subscribe(ctx) {
			fmt.Printf("%s %q %q\n", event.Type, event.Pod.Name, event.Container.Name)
		}
		return nil
	}
	if err := watch(context.Background()); err != nil {
		log.Print(err)
	}
}
