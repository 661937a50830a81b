package adapter_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/kubelet/adapter"
	"github.com/plegkit/plegkit/kubelet/test/stock"
)

// In a kubelet the endpoint is the configured one, and the converter is
// klet.containerRuntime. Here both stand on a fake runtime.
func Example() {
	ctx, cancel := context.WithCancel(klog.NewContext(context.Background(), logr.Discard()))
	defer cancel()
	runtime := fake.New(fake.Options{})
	runtime.AddPod(fake.PodSpec{Name: "web"}).RunContainer(fake.ContainerSpec{Name: "nginx"}).Exit(3)
	endpoint, converter, cleanUp := serve(ctx, runtime)
	defer cleanUp()

	pleg, err := adapter.Dial(endpoint, converter, adapter.Options{Mode: adapter.ModeEvented})
	if err != nil {
		fmt.Println(err)
		return
	}
	pleg.Start(ctx)

	// The sync loop takes an event, and the pod's worker reads the status.
	event := <-pleg.Watch()
	status, err := pleg.GetNewerThan(event.ID, time.Now())
	if err != nil {
		fmt.Println(err)
		return
	}
	nginx := status.FindContainerStatusByName("nginx")
	fmt.Println(status.Name, nginx.State, nginx.ExitCode)
	// Output: web exited 3
}

// serve puts the runtime on a socket, and the kubelet's runtime manager on that.
func serve(ctx context.Context, runtime *fake.Runtime) (endpoint string, converter adapter.Converter, cleanUp func()) {
	dir, err := os.MkdirTemp("", "plegkit-")
	if err != nil {
		log.Fatal(err)
	}
	server, err := runtime.Listen(filepath.Join(dir, "cri.sock"))
	if err != nil {
		log.Fatal(err)
	}
	kubelet, err := stock.Dial(ctx, server.Endpoint(), stock.Options{Dir: dir})
	if err != nil {
		log.Fatal(err)
	}
	return server.Endpoint(), kubelet, func() {
		_ = kubelet.Close()
		server.Close()
		_ = os.RemoveAll(dir)
	}
}
