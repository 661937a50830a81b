// Command nodeagent reports crashes and OOM kills, and serves health and metrics.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/cri"
	"github.com/plegkit/plegkit/evented"
	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/health"
	"github.com/plegkit/plegkit/metrics"
	"github.com/plegkit/plegkit/pleg"
)

func main() {
	endpoint := flag.String("endpoint", "", "a CRI socket (default: a fake node)")
	listen := flag.String("listen", "127.0.0.1:9464", "where to serve /healthz, /metrics and /debug/pleg")
	flag.Parse()
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt)
	if err := run(ctx, *endpoint, *listen, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, endpoint, listen string, out io.Writer) error {
	runtime, err := connect(endpoint)
	if err != nil {
		return err
	}
	gen, err := evented.New(runtime, pleg.Options{})
	if err != nil {
		return err
	}

	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(ctx, gen, metrics.Options{}))
	checker := health.New(gen)
	mux := http.NewServeMux()
	mux.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.Handle("/healthz", checker.HealthzHandler())
	mux.Handle("/debug/pleg", checker.DebugHandler())

	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", listen)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	defer func() { _ = server.Close() }()
	go func() { _ = server.Serve(listener) }()
	_, _ = fmt.Fprintf(out, "see http://%s/debug/pleg\n", listener.Addr())

	done := make(chan error, 1)
	go func() { done <- gen.Run(ctx) }()
	reportCrashes(gen.Subscribe(ctx), out)
	return <-done
}

// reportCrashes reports each bad exit once, and again if its reason changes: a
// runtime may learn of an OOM kill after the exit, and that comes as a PodSync.
func reportCrashes(events <-chan pleg.Event, out io.Writer) {
	reasons := map[string]string{} // by container id
	report := func(pod *pleg.PodStatus, status *runtimeapi.ContainerStatus) {
		if status.GetExitCode() == 0 && status.GetReason() != "OOMKilled" {
			return
		}
		if last, reported := reasons[status.GetId()]; reported && last == status.GetReason() {
			return
		}
		reasons[status.GetId()] = status.GetReason()
		what := "crash"
		if status.GetReason() == "OOMKilled" {
			what = "OOM kill"
		}
		_, _ = fmt.Fprintf(out, "%s: pod=%q container=%q exitCode=%d\n", what, pod.Name, status.GetMetadata().GetName(), status.GetExitCode())
	}

	for event := range events {
		switch event.Type {
		case pleg.ContainerDied:
			report(event.Pod, event.Status)
		case pleg.PodSync:
			for _, container := range event.Pod.Containers {
				if container.State == pleg.StateExited {
					report(event.Pod, container.Status)
				}
			}
		case pleg.ContainerRemoved:
			delete(reasons, event.Container.ID)
		default:
		}
	}
}

func connect(endpoint string) (pleg.EventRuntime, error) {
	if endpoint != "" {
		return cri.Dial(endpoint)
	}
	node := fake.New(fake.Options{})
	pods := node.AddPods(3, 1)
	pods[0].Container("app").Exit(2)
	pods[1].Container("app").ExitWith(fake.Exit{Code: 137, Reason: "OOMKilled"})
	return node, nil
}
