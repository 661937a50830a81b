package evented_test

import (
	"context"
	"fmt"
	"log"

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
