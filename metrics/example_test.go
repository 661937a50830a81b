package metrics_test

import (
	"context"
	"fmt"
	"log"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/plegkit/plegkit/evented"
	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/metrics"
	"github.com/plegkit/plegkit/pleg"
)

func ExampleNewCollector() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	gen, err := evented.New(fake.New(fake.Options{}), pleg.Options{})
	if err != nil {
		log.Print(err)
		return
	}

	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(ctx, gen, metrics.Options{}))

	families, err := registry.Gather()
	fmt.Println(families[0].GetName(), err)
	// Output: kubelet_evented_pleg_connection_error_count <nil>
}
