package informer_test

import (
	"context"
	"fmt"
	"log"

	"github.com/plegkit/plegkit/evented"
	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/informer"
	"github.com/plegkit/plegkit/pleg"
)

func Example() {
	runtime := fake.New(fake.Options{}) // or cri.Dial("unix:///run/containerd/containerd.sock")
	app := runtime.AddPod(fake.PodSpec{Name: "web"}).RunContainer(fake.ContainerSpec{Name: "nginx"})

	gen, err := evented.New(runtime, pleg.Options{})
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	containers, err := informer.New(gen, informer.Options{Handler: informer.Handler{
		OnStart: func(c *informer.Container, isInInitialList bool) {
			fmt.Println(c.Pod.Name, c.Name, "runs, initial:", isInInitialList)
			app.Exit(42)
		},
		OnExit: func(c *informer.Container, isInInitialList bool) {
			fmt.Printf("%s %s exited with %d, initial: %t\n", c.Pod.Name, c.Name, c.Exit.Code, isInInitialList)
			stop()
		},
	}})
	if err != nil {
		log.Print(err)
		return
	}
	go func() { _ = gen.Run(ctx) }()
	_ = containers.Run(ctx)
	// Output:
	// web nginx runs, initial: true
	// web nginx exited with 42, initial: false
}

// A tracer sees a PID or a cgroup, and wants the pod.
func ExampleInformer_ByPID() {
	runtime := fake.New(fake.Options{})
	pod := runtime.AddPod(fake.PodSpec{Name: "web", Labels: map[string]string{"team": "red"}})
	app := pod.RunContainer(fake.ContainerSpec{Name: "nginx"})
	app.SetProcess(pleg.Process{PID: 4321})

	gen, err := evented.New(runtime, pleg.Options{})
	if err != nil {
		log.Fatal(err)
	}
	containers, err := informer.New(gen, informer.Options{Processes: runtime, LabelSelector: "team in (red,blue)"})
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() { _ = gen.Run(ctx) }()
	go func() { _ = containers.Run(ctx) }()
	if err := containers.WaitForCacheSync(ctx); err != nil {
		log.Print(err)
		return
	}

	if c, found := containers.ByPID(4321); found {
		fmt.Println(c.Pod.Name, c.Name, c.PodLabels["team"])
	}
	if c, found := containers.ByCgroup("/kubepods.slice/cri-containerd-" + app.ID() + ".scope"); found {
		fmt.Println(c.PID)
	}
	// Output:
	// web nginx red
	// 4321
}
