package bench

import (
	"context"
	"time"

	"github.com/plegkit/plegkit/bench/internal/result"
	"github.com/plegkit/plegkit/bench/internal/side"
	"github.com/plegkit/plegkit/cri"
	"github.com/plegkit/plegkit/evented"
	"github.com/plegkit/plegkit/internal/options/defaults"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/procwatch"
	"github.com/plegkit/plegkit/relist"
)

// Relist is plegkit's relisting PLEG with its default options, named "plegkit-relist".
func Relist() Side {
	return ForGenerator("plegkit-relist", func(runtime pleg.EventRuntime, options pleg.Options) (pleg.Generator, error) {
		return relist.New(runtime, options)
	})
}

// Evented is plegkit's evented PLEG with its default options, named "plegkit-evented".
func Evented() Side { return eventedSide("plegkit-evented", "", evented.New) }

// EventedVariants returns [Evented] with one option changed: "plegkit-minute" has
// a MaxPeriod of a minute, and "plegkit-watcher" has the process watcher. They
// run only on containerd, in the scenarios that the option is for.
func EventedVariants() []Side {
	return []Side{
		eventedSide("plegkit-minute", result.MinutePeriod, func(runtime pleg.EventRuntime, options pleg.Options) (pleg.Generator, error) {
			options.MaxPeriod = 60 * options.Period
			return evented.New(runtime, options)
		}),
		eventedSide("plegkit-watcher", result.Watcher, func(runtime pleg.EventRuntime, options pleg.Options) (pleg.Generator, error) {
			watcher, err := procwatch.New(procwatch.Options{})
			if err != nil {
				return nil, err
			}
			options.ProcessWatcher = watcher
			return evented.New(runtime, options)
		}),
	}
}

func eventedSide(name string, role result.Role, build func(pleg.EventRuntime, pleg.Options) (pleg.Generator, error)) Side {
	s := ForGenerator(name, build)
	s.Evented, s.role = true, role
	return s
}

// ForGenerator returns a side that runs a generator on the client of package
// cri, with one subscriber. The options that build receives hold the suite's
// periods. In the in-process scenario, the runtime is the fake itself.
func ForGenerator(name string, build func(pleg.EventRuntime, pleg.Options) (pleg.Generator, error)) Side {
	return Side{Name: name, generator: true, Run: func(ctx context.Context, host *Host) error {
		runtime := host.child.InProcess
		if runtime == nil {
			client, err := cri.Dial(host.Endpoint())
			if err != nil {
				return err
			}
			defer client.Close()
			runtime = client
		}
		// A scenario that shortens the period shortens the default MaxPeriod in proportion.
		stretch := defaults.MaxPeriod(defaults.Period, defaults.HealthThreshold).Seconds() / defaults.Period.Seconds()
		if host.child.FixedPeriod {
			stretch = 1
		}
		maxPeriod := time.Duration(stretch * float64(host.Period()))
		generator, err := build(runtime, pleg.Options{Period: host.Period(), MaxPeriod: maxPeriod})
		if err != nil {
			return err
		}
		reportTo(ctx, host, generator)
		return generator.Run(ctx)
	}}
}

func reportTo(ctx context.Context, host *Host, generator pleg.Generator) {
	host.SetHealthCheck(generator.Healthy)
	observer := pleg.Observer{ListDone: func(list pleg.ListTiming) {
		if list.PodUID == "" && list.Err == nil {
			host.ReportList()
		}
	}}
	if host.child.WatchesProcesses {
		host.child.SetWatchedCount(func() int { return generator.Health().Processes.Watched })
		observer.ExitSeen = func(notice pleg.ExitNotice) { host.ReportEvent(side.ExitNotice, notice.Container.ID) }
	}
	generator.Observe(ctx, observer)
	events := generator.Subscribe(ctx)
	go func() {
		for event := range events {
			host.ReportEvent(event.Type, event.Container.ID)
		}
	}()
}
