package stock

import (
	"context"

	kubepleg "k8s.io/kubernetes/pkg/kubelet/pleg"
)

// PLEG is the kubelet's GenericPLEG, with the methods of the newest release's.
type PLEG struct{ *kubepleg.GenericPLEG }

// Start starts relisting in the background.
func (p PLEG) Start(ctx context.Context) { call(ctx, p.GenericPLEG.Start) }

// Relist relists once.
func (p PLEG) Relist(ctx context.Context) { call(ctx, p.GenericPLEG.Relist) }

// call gives ctx to a method that takes one. Before Kubernetes 1.37 the PLEG's do not.
func call[Method func() | func(context.Context)](ctx context.Context, method Method) {
	switch method := any(method).(type) {
	case func(context.Context):
		method(ctx)
	case func():
		method()
	}
}
