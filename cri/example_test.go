package cri_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/plegkit/plegkit/cri"
	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
)

// serveNode stands in for containerd, with three pods of two containers.
func serveNode() (endpoint string, stop func()) {
	dir, err := os.MkdirTemp("", "cri")
	if err != nil {
		log.Fatal(err)
	}
	node := fake.New(fake.Options{})
	node.AddPods(3, 2)
	server, err := node.Listen(filepath.Join(dir, "cri.sock"))
	if err != nil {
		log.Fatal(err)
	}
	return server.Endpoint(), func() {
		server.Close()
		_ = os.RemoveAll(dir)
	}
}

func ExampleDial() {
	endpoint, stop := serveNode() // on a node: "unix:///run/containerd/containerd.sock"
	defer stop()

	runtime, err := cri.Dial(endpoint)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer runtime.Close()

	containers, err := runtime.ListContainers(context.Background(), nil)
	fmt.Println(len(containers), err)
	// Output: 6 <nil>
}

// A connection of your own can carry interceptors, and takes other limits.
func ExampleNew() {
	endpoint, stop := serveNode()
	defer stop()

	conn, err := grpc.NewClient(endpoint, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		fmt.Println(err)
		return
	}
	defer conn.Close()
	runtime, err := cri.New(conn, cri.Options{MaxListItems: 5})
	if err != nil {
		fmt.Println(err)
		return
	}

	_, err = runtime.ListContainers(context.Background(), nil)
	fmt.Println(errors.Is(err, pleg.ErrTooLarge))
	fmt.Println(err)
	// Output:
	// true
	// reply is too large: the list reached 6 items, and the limit is 5; remove exited containers and stopped sandboxes, or raise cri.Options.MaxListItems
}
