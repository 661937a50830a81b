//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// activity is one thing that a node does, with its right outcome.
type activity struct {
	name string
	// createsPod is set if no pod runs beforehand.
	createsPod bool
	// wholeNode is set if no pod of its can be a culprit.
	wholeNode bool
	// resize holds the resources of the resize that it begins with, if any.
	resize string
	// updatesAll is set if it needs an update of every container to complete.
	updatesAll bool
	// laterStep is set if it waits a while before its second step.
	laterStep bool
	// period is that of the kubelet's own timer which it waits for, if any.
	period time.Duration

	// prepare comes before the kubelet starts, and beforeFault just before the fault.
	prepare     step
	beforeFault step
	// act does it, and returns nil once the right outcome has come about.
	act step
	// log is all that the pod should have written by the end.
	log string
	// holds, if set, checks at the end that the outcome has lasted.
	holds func(p *pod) error
}

type step func(ctx context.Context, p *pod) error

func (s step) call(ctx context.Context, p *pod) error {
	if s == nil {
		return nil
	}
	return s(ctx, p)
}

// withSpec is a step that only changes the pod's spec.
func withSpec(change func(p *pod)) step {
	return func(_ context.Context, p *pod) error {
		change(p)
		return nil
	}
}

func create(ctx context.Context, p *pod) error { return p.create(ctx) }

func start() activity {
	return activity{name: "start", createsPod: true, act: create, log: "start"}
}

// The exec hook waits for the server that the next container's hook calls.
func initContainers() activity {
	const untilServing = "until grep -q start /shared/log; do sleep 0.2; done"
	return activity{
		name: "init containers and postStart hooks", createsPod: true, act: create, log: "first second start hook",
		prepare: withSpec(func(p *pod) {
			p.serveHTTP()
			p.app().Lifecycle = &v1.Lifecycle{PostStart: &v1.LifecycleHandler{Exec: &v1.ExecAction{Command: []string{"sh", "-c", untilServing}}}}
			next := p.sibling("next", "exec sleep 100000")
			next.Lifecycle = &v1.Lifecycle{PostStart: httpHook().handler}
			p.spec.Containers = append(p.spec.Containers, next)
			for _, name := range []string{"first", "second"} {
				p.spec.InitContainers = append(p.spec.InitContainers, p.sibling(name, "echo "+name+" >>/shared/log"))
			}
		}),
	}
}

func crash() activity {
	return activity{name: "crash", log: "start start", act: func(ctx context.Context, p *pod) error {
		if err := p.tell("exit 1"); err != nil {
			return err
		}
		return awaitRestart(ctx, p)
	}}
}

func awaitRestart(ctx context.Context, p *pod) error {
	return await(ctx, "restarted", func() bool { return p.status().RestartCount > 0 && p.status().State.Running != nil })
}

type hook struct {
	kind    string
	handler *v1.LifecycleHandler
	// log is what a pod that is stopped with it writes.
	log string
}

func noHook() hook { return hook{kind: "no", log: "start term"} }

func execHook() hook {
	command := []string{"sh", "-c", "echo hook >>/shared/log"}
	return hook{kind: "exec", log: "start hook term", handler: &v1.LifecycleHandler{Exec: &v1.ExecAction{Command: command}}}
}

func httpHook() hook {
	get := &v1.HTTPGetAction{Path: "/cgi-bin/hook", Port: intstr.FromInt32(httpPort)}
	return hook{kind: "httpGet", log: "start hook term", handler: &v1.LifecycleHandler{HTTPGet: get}}
}

func sleepHook() hook {
	return hook{kind: "sleep", log: "start term", handler: &v1.LifecycleHandler{Sleep: &v1.SleepAction{Seconds: 2}}}
}

func deletion(h hook) activity {
	return activity{
		name: "deletion with " + h.kind + " hook", log: h.log,
		prepare: withSpec(func(p *pod) {
			p.serveHTTP()
			p.app().Lifecycle = &v1.Lifecycle{PreStop: h.handler}
		}),
		act: func(ctx context.Context, p *pod) error {
			deletedAt := time.Now()
			if err := p.delete(ctx); err != nil || h.handler == nil || h.handler.Sleep == nil {
				return err
			}
			written, err := os.Stat(p.path("log"))
			if err != nil {
				return err
			}
			if after := written.ModTime().Sub(deletedAt); slices.Contains(p.log(), "term") && after.Seconds() < float64(h.handler.Sleep.Seconds) {
				return fmt.Errorf("SIGTERM came after %v, before the hook's end", after)
			}
			return nil
		},
	}
}
