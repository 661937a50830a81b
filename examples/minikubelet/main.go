// Command minikubelet keeps a set of pods running. It paces their starts by the
// health report's backlog, so that a crowd of pods does not bury a slow runtime.
// Static and critical pods never wait. On Ctrl-C it removes its pods.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/signal"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/cri"
	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
)

func main() {
	endpoint := flag.String("endpoint", "", "unix:///path of a scratch runtime that has no kubelet (default: a slow fake node)")
	image := flag.String("image", "registry.k8s.io/pause:3.10", "an image that the runtime has already")
	count := flag.Int("pods", 100, "how many ordinary pods arrive at once")
	flag.Parse()
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt)
	if err := run(ctx, *endpoint, *image, crowd(*count), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

// crowd returns so many ordinary pods, a static one and a critical one.
func crowd(count int) (pods []pod) {
	named := func(name string) pleg.PodRef { return pleg.PodRef{UID: "mini-" + name, Namespace: "mini", Name: name} }
	for i := range count {
		pods = append(pods, pod{PodRef: named(fmt.Sprint("web-", i))})
	}
	return append(pods, pod{PodRef: named("etcd"), static: true}, pod{PodRef: named("dns"), critical: true})
}

func run(ctx context.Context, endpoint, image string, pods []pod, out io.Writer) error {
	options := []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}
	if endpoint == "" {
		server, dialer := serveInMemory(slowNode())
		defer server.Close()
		endpoint = "passthrough:///fake"
		options = append(options, dialer)
	}
	conn, err := grpc.NewClient(endpoint, options...)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	// The PLEG shares the connection that starts the pods.
	runtime, err := cri.New(conn, cri.Options{})
	if err != nil {
		return err
	}
	starter := starter{service: runtimeapi.NewRuntimeServiceClient(conn), image: image}
	k, err := newKubelet(runtime, starter, pods, log.New(out, "", log.Ltime))
	if err != nil {
		return err
	}

	err = k.run(ctx)
	cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Minute)
	defer cancel()
	return errors.Join(err, starter.removeAll(cleanup))
}

// slowNode answers ten status calls a second, one after another.
func slowNode() *fake.Runtime {
	node := fake.New(fake.Options{})
	node.Inject(fake.Match{Calls: []pleg.Call{pleg.CallContainerStatus, pleg.CallPodSandboxStatus}},
		fake.Fault{Delay: 100 * time.Millisecond, Queue: true})
	return node
}

func serveInMemory(node *fake.Runtime) (*fake.Server, grpc.DialOption) {
	listener := bufconn.Listen(1 << 20)
	return node.Serve(listener), grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
		return listener.DialContext(ctx)
	})
}
