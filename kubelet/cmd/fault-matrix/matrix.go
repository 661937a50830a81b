//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/plegkit/plegkit/kubelet/test/cluster"
)

// spacingPerCell spaces the sides' faults, so that one side has done the work which its
// fault held up before the next begins its own.
const spacingPerCell = 300 * time.Millisecond

// side is a kubelet on a containerd.
type side struct {
	name    string
	variant cluster.Variant
	patched bool
}

// sides has the reference first.
func sides() []side {
	return []side{
		{name: "stock", variant: cluster.Stock},
		{name: "relist", variant: cluster.Relist},
		{name: "evented", variant: cluster.Evented},
		{name: "patched", variant: cluster.Relist, patched: true},
	}
}

// matrix runs scenarios.
type matrix struct {
	options
	kubelets cluster.Kubelets
	plegctl  string
	plane    *cluster.ControlPlane
	progress progressFunc
	// trials counts those that have been made.
	trials atomic.Int32
	// settingUp lets one scenario at a time start its nodes, which takes both cores.
	settingUp sync.Mutex
}

func (m *matrix) run(ctx context.Context) []verdict {
	verdicts := make([]verdict, len(m.scenarios))
	var running errgroup.Group
	running.SetLimit(m.parallel)
	for i, s := range m.scenarios {
		running.Go(func() error {
			verdicts[i] = m.judge(ctx, s)
			return nil
		})
	}
	_ = running.Wait() // No goroutine returns an error.
	return verdicts
}

// judge runs a scenario again while it has failed for what may be chance. The nodes share the
// machine, and a restart races with whatever is under way, under stock too.
func (m *matrix) judge(ctx context.Context, s scenario) verdict {
	v := m.runOnce(ctx, s, "first")
	for _, runName := range []string{"second", "third"} {
		if v.passed() || v.misdiagnosed() || v.hasWrong() && !s.isChancy() || ctx.Err() != nil {
			break
		}
		v = m.runOnce(ctx, s, runName).confirming(v)
	}
	return v
}

func (m *matrix) runOnce(ctx context.Context, s scenario, runName string) verdict {
	if ctx.Err() != nil {
		return verdict{scenario: s, err: ctx.Err()}
	}
	var trials []*trial
	for i, side := range sides() {
		trials = append(trials, &trial{
			scenario: s, side: side, plane: m.plane, plegctl: m.plegctl, number: int(m.trials.Add(1)),
			delay: time.Duration(i*len(s.cells())) * spacingPerCell,
		})
	}
	m.settingUp.Lock()
	began := time.Now()
	err := eachTrial(trials, func(t *trial) error { return t.setUp(ctx, m.kubelets) })
	setUpTook := time.Since(began)
	m.settingUp.Unlock()
	if err == nil {
		err = eachTrial(trials, func(t *trial) error { return t.run(ctx) })
	}

	v := verdict{scenario: s, err: err}
	if err == nil {
		for _, t := range trials {
			v.outcomes = append(v.outcomes, t.outcomes)
			v.diagnoses = append(v.diagnoses, t.diagnosis)
		}
		v.judge()
	}
	if ctx.Err() != nil {
		// The other errors only say the same at length.
		v.err = ctx.Err()
	} else if !v.passed() {
		folder := filepath.Join(m.out, "logs", strings.NewReplacer("/", "_", " ", "-", "'", "").Replace(s.name()), runName)
		v.err = errors.Join(v.err, os.RemoveAll(folder), eachTrial(trials, func(t *trial) error { return t.saveLogs(folder) }))
	}
	v.err = errors.Join(v.err, eachTrial(trials, (*trial).close))
	m.progress("%s, %s run (%.0f s, of which %.0f s to set up): %s", s.name(), runName, time.Since(began).Seconds(), setUpTook.Seconds(), v.summary())
	return v
}

// eachTrial does a step on all sides at once.
func eachTrial(trials []*trial, step func(*trial) error) error {
	errs := make([]error, len(trials))
	var wg sync.WaitGroup
	for i, t := range trials {
		wg.Go(func() {
			if err := step(t); err != nil {
				errs[i] = fmt.Errorf("%s: %w", t.side.name, err)
			}
		})
	}
	wg.Wait()
	return errors.Join(errs...)
}
