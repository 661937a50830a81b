package fake_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plegkit/plegkit/cri"
	"github.com/plegkit/plegkit/evented"
	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
)

// A generator watches the fake as it would a real runtime.
func Example() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()

	rt := fake.New(fake.Options{})
	pod := rt.AddPod(fake.PodSpec{Name: "web", Containers: []fake.ContainerSpec{{Name: "nginx"}}})
	gen, err := evented.New(rt, pleg.Options{})
	if err != nil {
		panic(err)
	}
	go func() { _ = gen.Run(ctx) }()

	for event := range gen.Subscribe(ctx) {
		switch {
		case event.Container.Sandbox:
		case event.Type == pleg.ContainerStarted:
			pod.Container("nginx").ExitWith(fake.Exit{Code: 137, Reason: "OOMKilled"})
		case event.Type == pleg.ContainerDied:
			fmt.Println(event.Pod.Name, event.Container.Name, event.Status.GetReason())
			return
		}
	}
	// Output: web nginx OOMKilled
}

func ExampleRuntime_Inject() {
	rt := fake.New(fake.Options{})
	app := rt.AddPods(1, 1)[0].Container("app")
	inspect := func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		_, err := rt.ContainerStatus(ctx, app.ID())
		fmt.Println(status.Code(err))
	}

	lift := rt.Inject(fake.Match{ID: app.ID()}, fake.Fault{Err: status.Error(codes.Internal, "the shim has gone")})
	inspect()
	lift()
	inspect()
	fmt.Println(rt.Calls(pleg.CallContainerStatus).Total, "calls")
	// Output:
	// Internal
	// OK
	// 2 calls
}

func ExampleContainer_Restart() {
	pod := fake.New(fake.Options{}).AddPods(1, 1)[0]
	pod.Container("app").Exit(1)
	pod.Container("app").Restart()

	for _, container := range pod.Containers() {
		truth := container.Status()
		fmt.Println(container.Name(), truth.GetMetadata().GetAttempt(), truth.GetState())
	}
	// Output:
	// app 0 CONTAINER_EXITED
	// app 1 CONTAINER_RUNNING
}

// Any CRI client can reach the fake on a socket.
func ExampleRuntime_Listen() {
	dir, err := os.MkdirTemp("", "fake")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	rt := fake.New(fake.Options{})
	rt.AddPods(3, 2)
	server, err := rt.Listen(filepath.Join(dir, "cri.sock"))
	if err != nil {
		panic(err)
	}
	defer server.Close()

	client, err := cri.Dial(server.Endpoint())
	if err != nil {
		panic(err)
	}
	defer func() { _ = client.Close() }()
	containers, err := client.ListContainers(context.Background(), nil)
	fmt.Println(len(containers), err)
	// Output: 6 <nil>
}
