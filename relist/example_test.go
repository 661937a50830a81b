package relist_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/relist"
)

// A caller that has just changed a pod waits for a status that shows the change.
func ExampleNew() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	runtime := fake.New(fake.Options{}) // On a node, use cri.Dial.
	pod := runtime.AddPod(fake.PodSpec{Name: "web"})

	generator, err := relist.New(runtime, pleg.Options{InspectTimeout: 5 * time.Second})
	if err != nil {
		log.Print(err)
		return
	}
	go func() { _ = generator.Run(ctx) }() // It fails only if run twice.

	pod.RunContainer(fake.ContainerSpec{Name: "nginx"})
	status, err := generator.Cache().GetNewerThan(ctx, pod.UID(), time.Now())
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println(status.Name, status.Containers[0].Name, status.Containers[0].State)
	// Output: web nginx running
}
