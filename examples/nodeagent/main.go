// Command nodeagent reports each crash and OOM kill once, across its own restarts, and
// serves a table of the running containers, health and metrics.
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
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/plegkit/plegkit/cri"
	"github.com/plegkit/plegkit/evented"
	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/health"
	"github.com/plegkit/plegkit/informer"
	"github.com/plegkit/plegkit/metrics"
	"github.com/plegkit/plegkit/pleg"
)

func main() {
	endpoint := flag.String("endpoint", "", "a CRI socket (default: a fake node)")
	listen := flag.String("listen", "127.0.0.1:9464", "where to serve /containers, /healthz, /readyz, /metrics and /debug/pleg")
	state := flag.String("state", "", "a folder in which to remember reports (default: a temporary one)")
	flag.Parse()
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	if err := run(ctx, *endpoint, *listen, *state, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, endpoint, listen, state string, out io.Writer) error {
	runtime, err := connect(endpoint)
	if err != nil {
		return err
	}
	gen, err := evented.New(runtime, pleg.Options{})
	if err != nil {
		return err
	}
	if state == "" {
		state, err = os.MkdirTemp("", "nodeagent")
		defer func() { _ = os.RemoveAll(state) }()
	} else {
		err = os.MkdirAll(state, 0o700)
	}
	if err != nil {
		return err
	}
	crashes := reporter{dir: state, out: out}
	var containers *informer.Informer
	containers, err = informer.New(gen, informer.Options{Handler: informer.Handler{
		OnExit:   func(c *informer.Container, _ bool) { crashes.report(awaitReason(ctx, containers, c)) },
		OnUpdate: func(_, c *informer.Container) { crashes.report(awaitReason(ctx, containers, c)) }, // a late code or reason
	}})
	if err != nil {
		return err
	}

	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(ctx, gen, metrics.Options{}))
	mux := http.NewServeMux()
	mux.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.Handle("/healthz", health.New(gen).HealthzHandler())
	mux.Handle("/debug/pleg", health.New(gen).DebugHandler())
	mux.Handle("/readyz", containers.ReadyzHandler())
	mux.HandleFunc("/containers", func(w http.ResponseWriter, _ *http.Request) {
		for _, c := range containers.List() {
			if c.State == pleg.StateRunning {
				_, _ = fmt.Fprintf(w, "pod=%q container=%q image=%q ips=%v\n", c.Pod.Namespace+"/"+c.Pod.Name, c.Name, c.Image, c.IPs)
			}
		}
	})
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", listen)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	defer func() { _ = server.Close() }()
	go func() { _ = server.Serve(listener) }()
	_, _ = fmt.Fprintf(out, "see http://%s/containers\n", listener.Addr())

	go func() { _ = gen.Run(ctx) }() // It fails only if it has been run before.
	go crashes.prune(ctx, containers)
	return containers.Run(ctx)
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
