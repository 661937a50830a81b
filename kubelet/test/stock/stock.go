// Package stock runs the kubelet's own PLEG outside a kubelet: its CRI client,
// runtime manager, cache, GenericPLEG and EventedPLEG, wired as NewMainKubelet
// wires them. It is the reference for the parity tests and the comparison.
package stock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	utilfeature "k8s.io/apiserver/pkg/util/feature"
	internalapi "k8s.io/cri-api/pkg/apis"
	"k8s.io/kubernetes/pkg/features"
	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"
	"k8s.io/kubernetes/pkg/kubelet/metrics"
	kubepleg "k8s.io/kubernetes/pkg/kubelet/pleg"
)

// The kubelet's own settings, which it does not export.
const (
	defaultPeriod          = time.Second
	defaultHealthThreshold = 3 * time.Minute
	defaultCallTimeout     = 2 * time.Minute
	defaultMaxPods         = 110
	eventChannelCapacity   = 1000
	actuatedFile           = "actuated_pods_state"
)

// Options configures a [Stack]. A zero duration is the kubelet's default.
type Options struct {
	// Dir is an existing scratch folder for the runtime manager's state. It is
	// required, and the caller removes it.
	Dir string
	// Evented adds the EventedPLEG. It sets the feature gate of that name, which
	// is global: stacks that run at the same time must agree on it.
	Evented bool
	// OnList, if set, is called after each good list of the node, before any pod
	// is inspected.
	OnList func()

	Period          time.Duration
	HealthThreshold time.Duration
	CallTimeout     time.Duration
}

// Stack is the kubelet's PLEG with all that it stands on.
type Stack struct {
	Runtime kubecontainer.Runtime
	Cache   kubecontainer.Cache
	// PLEG can be stepped with Relist instead of being started.
	PLEG PLEG

	// startEvented and dialed may be nil.
	startEvented func(context.Context)
	dialed       internalapi.RuntimeService
	cancel       context.CancelFunc
}

// Dial builds a stack on the kubelet's CRI client. The runtime must be up: the
// client asks for its version.
func Dial(ctx context.Context, endpoint string, opts Options) (*Stack, error) {
	service, err := dial(ctx, endpoint, cmp.Or(opts.CallTimeout, defaultCallTimeout))
	if err != nil {
		return nil, fmt.Errorf("connect the kubelet's CRI client: %w", err)
	}
	stack, err := New(ctx, service, opts)
	if err != nil {
		return nil, errors.Join(err, hangUp(service))
	}
	stack.dialed = service
	return stack, nil
}

// New builds a stack on any runtime service.
func New(ctx context.Context, service internalapi.RuntimeService, opts Options) (*Stack, error) {
	if opts.Dir == "" {
		return nil, errors.New("stock: Options.Dir is required")
	}
	if utilfeature.DefaultFeatureGate.Enabled(features.EventedPLEG) != opts.Evented {
		gates := map[string]bool{string(features.EventedPLEG): opts.Evented}
		if err := utilfeature.DefaultMutableFeatureGate.SetFromMap(gates); err != nil {
			return nil, fmt.Errorf("set the EventedPLEG feature gate: %w", err)
		}
	}
	// Unregistered metrics record nothing, which would make the PLEG cheaper
	// than it is in a kubelet.
	metrics.Register()

	runtime, err := newRuntimeManager(ctx, answeringFromContext{service}, opts.Dir)
	if err != nil {
		return nil, fmt.Errorf("build the kubelet's runtime manager: %w", err)
	}
	if opts.OnList != nil {
		runtime = listReporter{Runtime: runtime, onList: opts.OnList}
	}
	cache := kubecontainer.NewCache()
	durations := &kubepleg.RelistDuration{
		RelistPeriod:    cmp.Or(opts.Period, defaultPeriod),
		RelistThreshold: cmp.Or(opts.HealthThreshold, defaultHealthThreshold),
	}
	events := make(chan *kubepleg.PodLifecycleEvent, eventChannelCapacity)
	generic, ok := newGeneric(ctx, runtime, events, durations, cache).(*kubepleg.GenericPLEG)
	if !ok {
		return nil, errors.New("NewGenericPLEG no longer returns a *GenericPLEG")
	}
	stack := &Stack{Runtime: runtime, Cache: cache, PLEG: PLEG{generic}, cancel: func() {}}
	if opts.Evented {
		stack.startEvented = newEvented(service, stack.PLEG)
		if stack.startEvented == nil {
			return nil, errors.New("the EventedPLEG of this release is not wired up")
		}
	}
	return stack, nil
}

// Start starts the PLEGs and returns. Call it at most once.
func (s *Stack) Start(ctx context.Context) {
	ctx, s.cancel = context.WithCancel(ctx)
	s.PLEG.Start(ctx)
	if s.startEvented != nil {
		s.startEvented(ctx)
	}
}

// Close stops the PLEGs, without waiting for a relist that is under way, and
// closes what [Dial] opened. The kubelet's cache never releases a reader that
// waits in GetNewerThan.
func (s *Stack) Close() error {
	s.PLEG.Stop()
	s.cancel()
	if s.dialed == nil {
		return nil
	}
	return hangUp(s.dialed)
}

type listReporter struct {
	kubecontainer.Runtime
	onList func()
}

func (r listReporter) GetPods(ctx context.Context, all bool) ([]*kubecontainer.Pod, error) {
	pods, err := r.Runtime.GetPods(ctx, all)
	if err == nil {
		r.onList()
	}
	return pods, err
}
