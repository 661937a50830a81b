package pleg_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"k8s.io/klog/v2"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/relist"
)

// The reader of a stuck pod learns which call hangs, and the node stays healthy.
func ExampleInspectError() {
	ctx, cancel := context.WithCancel(klog.NewContext(context.Background(), klog.Logger{}))
	defer cancel()
	runtime := fake.New(fake.Options{})
	pod := runtime.AddPod(fake.PodSpec{Name: "uploads"})
	pod.RunContainer(fake.ContainerSpec{Name: "nfs-client"}).Hang()

	generator, err := relist.New(runtime, pleg.Options{InspectTimeout: 100 * time.Millisecond})
	if err != nil {
		log.Print(err)
		return
	}
	go func() { _ = generator.Run(ctx) }() // It fails only if run twice.

	_, err = generator.Cache().GetNewerThan(ctx, pod.UID(), time.Now())
	var stuck *pleg.InspectError
	if errors.As(err, &stuck) {
		fmt.Println(stuck.Pod.Name, stuck.Container.Name, stuck.Call, errors.Is(err, pleg.ErrStuck))
	}
	fmt.Println(generator.Healthy())
	// Output:
	// uploads nfs-client ContainerStatus true
	// true <nil>
}

func ExampleOptions() {
	_, err := relist.New(fake.New(fake.Options{}), pleg.Options{Window: 64, MaxCalls: 10})
	fmt.Println(err)
	// Output: invalid option MaxCalls: 10 is less than Window (64)
}
