//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

const (
	// brief is longer than the update guard's allowance.
	brief = 20 * time.Second
	// lasting is longer than the kubelet's runtimeRequestTimeout.
	lasting        = 130 * time.Second
	requestTimeout = 2 * time.Minute
	allowance      = 10 * time.Second

	// Activities begin this far into a fault, or at that share of a shorter one.
	actAfter = 8 * time.Second
	actShare = 0.4
	// A restart comes this far into it, or at that share. By then a busy machine has
	// finished the activities that the fault does not hold up, and a resize has been undone.
	restartAfter = 17 * time.Second
	restartShare = 0.85
	// recovery is how long after a fault's end an outcome may still come about.
	recovery = 100 * time.Second
	// A container gets at most three updates, and the guard sends each twice.
	slowUpdatesInARow = 6
)

// scenario is one fault, of one length, in one round of activities.
type scenario struct {
	fault fault
	lasts time.Duration
	round round
}

// round is the activities that can share a node.
type round struct {
	name       string
	activities []activity
	// config is more lines for the KubeletConfiguration.
	config  string
	ownDisk bool
	// warmUp is how long the kubelet goes on changing the pods after they are Ready.
	warmUp time.Duration
	// meetsEveryFault is set if each fault holds up one of its activities.
	meetsEveryFault bool
	// restart, if set, is called while the activities wait for the fault.
	restart func(ctx context.Context, t *trial) error
}

// managersConfig leaves one CPU to be given away. The kubelet reclaims images once their
// disk has had too little room at two looks.
var managersConfig = fmt.Sprintf(`cpuManagerPolicy: static
memoryManagerPolicy: Static
kubeReserved: {cpu: 100m, memory: 100Mi}
reservedMemory: [{numaNode: 0, limits: {memory: 100Mi}}]
evictionSoft: {imagefs.available: "%d"}
evictionSoftGracePeriod: {imagefs.available: 1s}
imageMinimumGCAge: 1s
`, diskThreshold)

func rounds() []round {
	acrossRestarts := []activity{start(), crash(), deletion(httpHook()), passingProbeAcrossRestart(), shrinkAndUndo()}
	return []round{
		{name: "pods", meetsEveryFault: true, activities: []activity{
			start(), initContainers(), crash(),
			deletion(noHook()), deletion(execHook()), deletion(httpHook()), deletion(sleepHook()),
			passingProbe(), failingTCPProbe(), failingHTTPProbe(), failingGRPCProbe(),
			execAndLogs(), grow(), shrinkAndUndo(), eviction(), garbageCollection(),
		}},
		{name: "managers", config: managersConfig, ownDisk: true, warmUp: managerPeriod, activities: []activity{exclusiveCPU(), diskReclaim(), passingProbe()}},
		{name: "kubelet restart", activities: acrossRestarts, restart: func(_ context.Context, t *trial) error {
			return t.cluster.RestartKubelet()
		}},
		{name: "containerd restart", activities: acrossRestarts, restart: func(ctx context.Context, t *trial) error {
			t.node.KillContainerd()
			return t.node.StartContainerd(ctx)
		}},
	}
}

// scenarios has the longest first, so that none is left to run alone at the end.
func scenarios() []scenario {
	var all []scenario
	for _, fault := range faults() {
		for _, lasts := range fault.lengths {
			for _, round := range rounds() {
				all = append(all, scenario{fault: fault, lasts: lasts, round: round})
			}
		}
	}
	slices.SortStableFunc(all, func(a, b scenario) int { return cmp.Compare(b.patience(), a.patience()) })
	return all
}

func (s scenario) name() string {
	return fmt.Sprintf("%s/%.0fs/%s", s.fault.name, s.lasts.Seconds(), s.round.name)
}

func (s scenario) actAfter() time.Duration {
	return min(actAfter, time.Duration(actShare*float64(s.lasts)))
}

func (s scenario) restartAfter() time.Duration {
	return min(restartAfter, time.Duration(restartShare*float64(s.lasts)))
}

// isChancy reports whether stock's own outcomes are right in some runs and wrong in others.
func (s scenario) isChancy() bool { return s.round.restart != nil || s.fault.rationsCPU }

// patience is how long after the fault's start an outcome may come about.
func (s scenario) patience() time.Duration {
	if s.fault.slowsEachUpdate {
		return slowUpdatesInARow*s.lasts + recovery
	}
	return s.lasts + recovery
}

// role says whether a fault is aimed at a pod. It begins the pod's name.
type role string

const (
	culprit   role = "culprit"
	bystander role = "bystander"
)

// cell is one activity of one pod.
type cell struct {
	activity activity
	role     role
}

func (c cell) name() string { return c.activity.name + ", " + string(c.role) }

func (s scenario) cells() []cell {
	var cells []cell
	for _, activity := range s.round.activities {
		if !s.fault.wholeNode && !activity.wholeNode {
			cells = append(cells, cell{activity: activity, role: culprit})
		}
		cells = append(cells, cell{activity: activity, role: bystander})
	}
	return cells
}
