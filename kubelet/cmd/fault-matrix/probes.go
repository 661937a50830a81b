//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/plegkit/plegkit/test/realnode"
)

const (
	probePeriod = 4 * time.Second
	// A busy machine must not fail a probe. A busy shim fails it whatever its timeout.
	probeTimeout = 20 * time.Second
)

func probe(handler v1.ProbeHandler) *v1.Probe {
	return &v1.Probe{ProbeHandler: handler, PeriodSeconds: int32(probePeriod.Seconds()), TimeoutSeconds: int32(probeTimeout.Seconds()), FailureThreshold: 1}
}

// One failure of this probe would kill the container, and so show in its log.
func passingProbe() activity {
	return activity{
		name: "exec liveness probe that passes", log: "start", period: probePeriod,
		prepare: withSpec(func(p *pod) {
			p.app().LivenessProbe = probe(v1.ProbeHandler{Exec: &v1.ExecAction{Command: []string{"touch", "/shared/probed"}}})
		}),
		act: func(ctx context.Context, p *pod) error {
			if err := os.RemoveAll(p.path("probed")); err != nil {
				return err
			}
			return await(ctx, "probed", func() bool {
				_, err := os.Stat(p.path("probed"))
				return err == nil
			})
		},
	}
}

// passingProbeAcrossRestart times a culprit's probe only after the fault. Before that, one gets
// through only if it happens to fall between the restart and the kubelet's next update.
func passingProbeAcrossRestart() activity {
	probed := passingProbe()
	act := probed.act
	probed.act = func(ctx context.Context, p *pod) error {
		if p.role == culprit {
			sleep(ctx, p.trial.lasts-p.trial.actAfter())
		}
		return act(ctx, p)
	}
	return probed
}

// The startup probe keeps the liveness probe from meeting a server that is not up yet.
func failingTCPProbe() activity {
	return activity{
		name: "tcpSocket liveness probe that fails", log: "start term start", period: probePeriod,
		prepare: withSpec(func(p *pod) {
			p.serveHTTP()
			handler := v1.ProbeHandler{TCPSocket: &v1.TCPSocketAction{Port: intstr.FromInt32(httpPort)}}
			p.app().LivenessProbe = probe(handler)
			p.app().StartupProbe = probe(handler)
			p.app().StartupProbe.FailureThreshold = 100
		}),
		act: func(ctx context.Context, p *pod) error {
			if err := p.tell("killall httpd"); err != nil {
				return err
			}
			return awaitRestart(ctx, p)
		},
	}
}

func failingHTTPProbe() activity {
	return activity{
		name: "httpGet readiness probe that fails", log: "start", period: probePeriod,
		prepare: func(_ context.Context, p *pod) error {
			p.serveHTTP()
			p.app().ReadinessProbe = probe(v1.ProbeHandler{HTTPGet: &v1.HTTPGetAction{Path: "/ready", Port: intstr.FromInt32(httpPort)}})
			return os.WriteFile(p.path("ready"), nil, 0o600)
		},
		act: func(ctx context.Context, p *pod) error {
			if err := os.Remove(p.path("ready")); err != nil {
				return err
			}
			return awaitNotReady(ctx, p)
		},
	}
}

// The image has no gRPC server, so the pod is on the node's network and this process serves.
func failingGRPCProbe() activity {
	const firstPort = 9000
	portOf := func(p *pod) int {
		if p.role == culprit {
			return firstPort + 1
		}
		return firstPort
	}
	return activity{
		name: "grpc readiness probe that fails", log: "start", period: probePeriod,
		prepare: func(ctx context.Context, p *pod) error {
			p.spec.HostNetwork = true
			p.app().ReadinessProbe = probe(v1.ProbeHandler{GRPC: &v1.GRPCAction{Port: int32(portOf(p))}})
			listener, err := p.trial.node.Listen(ctx, fmt.Sprint(realnode.IP, ":", portOf(p)))
			if err != nil {
				return err
			}
			p.server = grpc.NewServer()
			p.health = health.NewServer()
			healthpb.RegisterHealthServer(p.server, p.health)
			go func() { _ = p.server.Serve(listener) }() // If it fails, the pod is never Ready.
			return nil
		},
		act: func(ctx context.Context, p *pod) error {
			p.health.Shutdown()
			return awaitNotReady(ctx, p)
		},
	}
}

func awaitNotReady(ctx context.Context, p *pod) error {
	return await(ctx, "not Ready", func() bool { return p.condition(v1.PodReady) == v1.ConditionFalse })
}
