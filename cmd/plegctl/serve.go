package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/klog/v2"

	"github.com/plegkit/plegkit/health"
	"github.com/plegkit/plegkit/metrics"
	"github.com/plegkit/plegkit/pleg"
)

const (
	requestTimeout = 30 * time.Second
	idleTimeout    = 2 * time.Minute
)

func validateListen(address string) error {
	if address == "" {
		return nil
	}
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return usageError{fmt.Errorf("--listen %q is not a host and a port; write it as in 127.0.0.1:9464", address)}
	}
	return nil
}

// serve serves gen's health and metrics, and the readiness check, at address until stop is called.
func serve(ctx context.Context, address string, gen pleg.Generator, ready readyCheck) (stop func(), err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; give --listen a free port on an address of this host", err)
	}
	logger := klog.FromContext(ctx)
	logger.Info("Serving /healthz, /readyz, /metrics and /debug/pleg", "url", "http://"+listener.Addr().String())

	server := &http.Server{Handler: newMux(ctx, gen, ready), ReadTimeout: requestTimeout, WriteTimeout: requestTimeout, IdleTimeout: idleTimeout}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			logger.Error(err, "The HTTP server stopped")
		}
	}()
	return func() { _ = server.Close() }, nil
}

func newMux(ctx context.Context, gen pleg.Generator, ready readyCheck) *http.ServeMux {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		metrics.NewCollector(ctx, gen, metrics.Options{}),
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	checker := health.New(gen)

	mux := http.NewServeMux()
	mux.Handle("GET /healthz", checker.HealthzHandler())
	mux.Handle("GET /readyz", ready)
	mux.Handle("GET /debug/pleg", checker.DebugHandler())
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.Handle("GET /{$}", http.RedirectHandler("/debug/pleg", http.StatusFound))
	return mux
}

// readyCheck answers 200 while it returns nil, and otherwise 503 with the cause.
type readyCheck func(*http.Request) error

func (check readyCheck) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	if err := check(request); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	_, _ = w.Write([]byte("ok\n")) // An error means that the client has gone.
}
