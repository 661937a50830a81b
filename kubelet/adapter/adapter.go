package adapter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"
	internalapi "k8s.io/cri-api/pkg/apis"
	"k8s.io/klog/v2"
	kubepleg "k8s.io/kubernetes/pkg/kubelet/pleg"
	kubepod "k8s.io/kubernetes/pkg/kubelet/pod"
	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/cri"
	"github.com/plegkit/plegkit/evented"
	"github.com/plegkit/plegkit/health"
	"github.com/plegkit/plegkit/internal/options/defaults"
	"github.com/plegkit/plegkit/internal/runtimes/extras"
	"github.com/plegkit/plegkit/kubelet/adapter/internal/announce"
	"github.com/plegkit/plegkit/kubelet/adapter/internal/brief"
	"github.com/plegkit/plegkit/kubelet/adapter/internal/service"
	"github.com/plegkit/plegkit/kubelet/adapter/internal/stall"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/procwatch"
	"github.com/plegkit/plegkit/relist"
	"github.com/plegkit/plegkit/updateguard"
)

var _ PodGetter = kubepod.Manager(nil)

// Adapter is the kubelet's PLEG and pod cache. Its methods are safe for
// concurrent use.
type Adapter struct {
	generator pleg.Generator
	// brief is the same generator, for those who read only its problems.
	brief       pleg.Generator
	stall       *stall.Watcher
	runtime     pleg.EventRuntime
	pods        PodGetter
	converter   Converter
	mode        Mode
	clock       clock.Clock
	period      time.Duration
	callTimeout time.Duration
	// kubeletClient is nil until WrapRuntimeService is called.
	kubeletClient atomic.Pointer[internalapi.RuntimeService]
	// guard is nil if it is disabled.
	guard      *updateguard.Guard
	announce   announce.Options
	registerer prometheus.Registerer
	workerWait prometheus.Histogram
	// podRelistDuration may be nil.
	podRelistDuration prometheus.Observer
	resizes           *interruptedResizes
	workers           extras.PodWorkers
	// hasWorkers is set once Syncing has shown that the events are for pod workers.
	hasWorkers atomic.Bool
	unlisted   unlistedPods

	events     chan *kubepleg.PodLifecycleEvent
	start      sync.Once
	disconnect func() error
}

// Dial returns an adapter with a connection of its own to the runtime at
// endpoint. The connection closes when the context given to [Adapter.Start] ends.
func Dial(endpoint string, converter Converter, opts Options) (*Adapter, error) {
	client, err := cri.Dial(endpoint)
	if err != nil {
		return nil, err
	}
	adapter, err := New(client, converter, opts)
	if err != nil {
		return nil, errors.Join(err, client.Close())
	}
	adapter.disconnect = client.Close
	return adapter, nil
}

// New returns an adapter that watches runtime. The converter is the kubelet's
// runtime manager.
func New(runtime pleg.EventRuntime, converter Converter, opts Options) (*Adapter, error) {
	switch {
	case runtime == nil:
		return nil, errors.New("the runtime is nil")
	case converter == nil:
		return nil, errors.New("the converter is nil")
	case opts.PLEG.StatusHook != nil:
		return nil, &pleg.OptionError{Option: "StatusHook", Problem: "the adapter sets it, so it must be nil"}
	}
	a := &Adapter{
		runtime:           &kubeletRuntime{EventRuntime: runtime},
		pods:              opts.Pods,
		converter:         converter,
		mode:              cmp.Or(opts.Mode, ModeRelist),
		clock:             opts.PLEG.Clock,
		period:            cmp.Or(opts.PLEG.Period, defaults.Period),
		callTimeout:       cmp.Or(opts.PLEG.CallTimeout, defaults.CallTimeout),
		registerer:        opts.Registerer,
		workerWait:        newWorkerWait(),
		podRelistDuration: opts.PodRelistDuration,
		events:            make(chan *kubepleg.PodLifecycleEvent),
		disconnect:        func() error { return nil },
	}
	if a.clock == nil {
		a.clock = clock.RealClock{}
	}
	a.resizes = &interruptedResizes{startedAt: a.clock.Now(), resent: map[string]bool{}}
	a.announce = announce.Options{Recorder: opts.Recorder, Node: opts.Node, HasPod: opts.hasPod, Clock: a.clock}
	plegOpts := opts.PLEG
	plegOpts.Critical = opts.critical
	plegOpts.StatusHook = a.convertContainer
	// While a kubelet is stopped, nothing makes the events that would hang containerd.
	plegOpts.DisableStreamLease = true
	// A short runtimeRequestTimeout is valid, and must not keep the kubelet from starting.
	if plegOpts.InspectTimeout == 0 && a.callTimeout > 0 && a.callTimeout < defaults.InspectTimeout {
		plegOpts.InspectTimeout = a.callTimeout / 2
	}

	var err error
	if plegOpts.ProcessWatcher == nil && !opts.DisableProcessWatcher {
		if plegOpts.ProcessWatcher, err = procwatch.New(procwatch.Options{}); err != nil {
			return nil, fmt.Errorf("the process watcher: %w", err)
		}
	}
	switch a.mode {
	case ModeRelist:
		a.generator, err = relist.New(a.runtime, plegOpts)
	case ModeEvented:
		a.generator, err = evented.New(a.runtime, plegOpts)
	default:
		err = &pleg.OptionError{Option: "Mode", Problem: fmt.Sprintf("%q is neither %q nor %q", a.mode, ModeRelist, ModeEvented)}
	}
	if err != nil {
		return nil, err
	}
	a.generator.Observe(extras.WithPodWorkers(context.Background(), &a.workers), pleg.Observer{})
	a.brief = brief.Wrap(a.generator, a.clock)
	a.stall = stall.Watch(a.generator, a.clock)
	if !opts.DisableUpdateGuard {
		a.guard, err = updateguard.New(a.guardOptions(opts))
		if err != nil {
			return nil, fmt.Errorf("the update guard: %w", err)
		}
		// The guard goes outside, as observers hear of a cut only after the next list.
		a.generator = a.guard.Wrap(a.generator)
		a.brief = a.guard.Wrap(a.brief)
	}
	return a, nil
}

func (a *Adapter) guardOptions(opts Options) updateguard.Options {
	guard := opts.UpdateGuard
	guard.Timeout = cmp.Or(guard.Timeout, a.callTimeout)
	if guard.Clock == nil {
		guard.Clock = a.clock
	}
	if guard.Stopping == nil && opts.Terminating != nil {
		guard.Stopping = stopping(a.generator.Cache(), opts.Terminating)
	}
	if guard.Repaired == nil {
		// The API server would go on showing the resources that the repair has replaced.
		generator := a.generator
		guard.Repaired = func(containerID string) {
			if podUID, found := podOf(generator.Cache(), containerID); found {
				generator.RequestReinspect(podUID)
			}
		}
	}
	return guard
}

// WrapRuntimeService returns the runtime service for the rest of the kubelet to
// use. Its updates go through the update guard. While a known container blocks the
// container lists, those of [ForHousekeeping] and [ForScrapes] fail at once.
func (a *Adapter) WrapRuntimeService(runtime internalapi.RuntimeService) internalapi.RuntimeService {
	a.kubeletClient.Store(&runtime)
	wrapped := service.Wrap(runtime, service.Options{Generator: a.generator, Stall: a.stall, Guard: a.guard, Clock: a.clock})
	wrapped = notingCreations{RuntimeService: wrapped, unlisted: &a.unlisted}
	return notingResizes{RuntimeService: wrapped, resizes: a.resizes}
}

// DebugHandler is [health.Checker.DebugHandler]. It authenticates nobody. It is nil for a
// nil adapter, which a kubelet has in [ModeOff].
func (a *Adapter) DebugHandler() http.Handler {
	if a == nil {
		return nil
	}
	return health.New(a.generator).DebugHandler()
}

// Generator returns the generator underneath, for its health report, its
// metrics or another subscription. [Adapter.Start] runs it: do not call Run.
func (a *Adapter) Generator() pleg.Generator { return a.generator }

// Start runs the generator in the background until ctx ends. Later calls do
// nothing.
func (a *Adapter) Start(ctx context.Context) {
	a.start.Do(func() {
		logger := klog.FromContext(ctx)
		logger.Info("Starting the plegkit PLEG", "mode", a.mode, "updateGuard", a.guard != nil,
			"processWatcher", a.generator.Health().Processes.Enabled)
		a.generator.Observe(ctx, a.kubeletMetrics())
		if a.registerer != nil {
			if err := a.registerMetrics(ctx); err != nil {
				logger.Error(err, "Failed to register the plegkit metrics")
			}
		}
		if a.announce.Recorder != nil {
			go announce.Run(ctx, a.brief.Health, a.announce)
		}
		go a.retryFailingStatuses(ctx)
		go a.forward(ctx, a.generator.Subscribe(ctx))
		go func() {
			if err := errors.Join(a.generator.Run(ctx), a.disconnect()); err != nil {
				logger.Error(err, "The plegkit PLEG stopped with an error")
			}
		}()
	})
}

// Watch returns the channel of events, which has one reader. It is never closed,
// because the kubelet's sync loop would take that for a nil event.
func (a *Adapter) Watch() chan *kubepleg.PodLifecycleEvent { return a.events }

// Healthy is [pleg.Generator.Healthy].
func (a *Adapter) Healthy() (bool, error) { return a.generator.Healthy() }

// RequestRelist is [pleg.Generator.RequestRelist].
func (a *Adapter) RequestRelist(_ klog.Logger, podUID types.UID) {
	a.unlisted.take(podUID)
	a.generator.RequestRelist(string(podUID))
}

// RequestReinspect is [pleg.Generator.RequestReinspect].
func (a *Adapter) RequestReinspect(podUID types.UID) {
	a.generator.RequestReinspect(string(podUID))
}
