package bench

import (
	"context"
	"time"

	"github.com/plegkit/plegkit/cri"
	"github.com/plegkit/plegkit/evented"
	"github.com/plegkit/plegkit/internal/defaults"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/relist"
)

// Relist is plegkit's relisting PLEG with its default options, named "plegkit-relist".
func Relist() Side {
	return ForGenerator("plegkit-relist", func(runtime pleg.EventRuntime, options pleg.Options) (pleg.Generator, error) {
		return relist.New(runtime, options)
	})
}

// Evented is plegkit's evented PLEG with its default options, named "plegkit-evented".
func Evented() Side {
	side := ForGenerator("plegkit-evented", evented.New)
	side.Evented = true
	return side
}

// ForGenerator returns a side that runs a generator on the client of package
// cri, with one subscriber. The options that build receives hold the suite's
// periods.
func ForGenerator(name string, build func(pleg.EventRuntime, pleg.Options) (pleg.Generator, error)) Side {
	return Side{Name: name, Run: func(ctx context.Context, host *Host) error {
		client, err := cri.Dial(host.Endpoint())
		if err != nil {
			return err
		}
		defer client.Close()
		// A scenario that shortens the period shortens the default MaxPeriod in proportion.
		stretch := defaults.MaxPeriod(defaults.Period, defaults.HealthThreshold).Seconds() / defaults.Period.Seconds()
		maxPeriod := time.Duration(stretch * float64(host.Period()))
		generator, err := build(client, pleg.Options{Period: host.Period(), MaxPeriod: maxPeriod})
		if err != nil {
			return err
		}

		host.SetHealthCheck(generator.Healthy)
		generator.Observe(ctx, pleg.Observer{ListDone: func(list pleg.ListTiming) {
			if list.PodUID == "" && list.Err == nil {
				host.ReportList()
			}
		}})
		events := generator.Subscribe(ctx)
		go func() {
			for event := range events {
				host.ReportEvent(event.Type, event.Container.ID)
			}
		}()
		return generator.Run(ctx)
	}}
}
