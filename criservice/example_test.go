package criservice_test

import (
	"context"
	"fmt"
	"log"
	"time"

	internalapi "k8s.io/cri-api/pkg/apis"
	critesting "k8s.io/cri-api/pkg/apis/testing"

	"github.com/plegkit/plegkit/criservice"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/relist"
)

func ExampleNew() {
	// In a kubelet, this is kubeDeps.RemoteRuntimeService.
	var service internalapi.RuntimeService = critesting.NewFakeRuntimeService()

	client, err := criservice.New(service)
	if err != nil {
		log.Fatal(err)
	}
	gen, err := relist.New(client, pleg.Options{})
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() { _ = gen.Run(ctx) }()

	pod, err := gen.Cache().GetNewerThan(ctx, "some-uid", time.Now())
	fmt.Println(len(pod.Containers), err)
	// Output: 0 <nil>
}
