package health_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/plegkit/plegkit/evented"
	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/health"
	"github.com/plegkit/plegkit/pleg"
)

func ExampleChecker() {
	gen, err := evented.New(fake.New(fake.Options{}), pleg.Options{})
	if err != nil {
		log.Fatal(err)
	}
	checker := health.New(gen)

	mux := http.NewServeMux()
	mux.Handle("/healthz", checker.HealthzHandler())
	mux.Handle("/debug/pleg", checker.DebugHandler())

	// The generator is not running yet.
	response := httptest.NewRecorder()
	mux.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/healthz", nil))
	fmt.Println(response.Code)
	// Output: 503
}

func ExampleChecker_Watch() {
	gen, err := evented.New(fake.New(fake.Options{}), pleg.Options{})
	if err != nil {
		log.Fatal(err)
	}
	reports := health.New(gen).Watch(context.Background())

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() { _ = gen.Run(ctx) }()

	for report := range reports {
		fmt.Println(report.State)
		if report.State == pleg.HealthHealthy {
			stop()
		}
	}
	// Output:
	// Starting
	// Healthy
	// Stopped
}

func ExampleDiagnose() {
	runtime := fake.New(fake.Options{})
	pod := runtime.AddPod(fake.PodSpec{Namespace: "shop", Name: "db-0", Containers: []fake.ContainerSpec{{Name: "postgres"}}})
	pod.Container("postgres").Hang()

	diagnosis, err := health.Diagnose(context.Background(), runtime, health.DiagnoseOptions{Timeout: time.Second})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(diagnosis.Verdict())
	// Output: shop/db-0: StatusStuck: ContainerStatus of postgres hangs
}
