package updateguard_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/go-logr/logr"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"k8s.io/klog/v2"

	"github.com/plegkit/plegkit/updateguard"
)

func ExampleGuard_Intercept() {
	guard, err := updateguard.New(updateguard.Options{})
	if err != nil {
		log.Fatal(err)
	}
	conn, err := grpc.NewClient("unix:///path/to/containerd.sock",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithChainUnaryInterceptor(guard.Intercept))
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	// Each UpdateContainerResources call on conn is now guarded.
}

func ExampleGuard_Do() {
	ctx := klog.NewContext(context.Background(), logr.Discard())
	guard, err := updateguard.New(updateguard.Options{Allowance: 100 * time.Millisecond})
	if err != nil {
		log.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
	defer cancel()
	// Here both stand for calls to a runtime that is stalled.
	update := func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
	list := update

	err = guard.Do(ctx, "3f9a", update, list)
	fmt.Println(errors.Is(err, updateguard.ErrCut))
	// Output: true
}
