package health

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/plegkit/plegkit/internal/options/defaults"
	"github.com/plegkit/plegkit/pleg"
)

// overloadedFrom is half of the kubelet's threshold, as the load varies from one relist to the next.
const overloadedFrom = defaults.HealthThreshold / 2

// projectRelist returns how long the kubelet's own PLEG would take over both lists and every
// status, one after the other. It is zero unless both lists and some status have answered.
//
// Calls that are sent side by side may wait for each other, so a status counts for no more
// than one that was sent alone took.
func projectRelist(found Diagnosis, calls []*statusCall) time.Duration {
	if found.SandboxList.Err != nil || found.ContainerList.Err != nil {
		return 0
	}
	if len(calls) > 0 && medianOf(calls, func(*statusCall) bool { return true }) == 0 {
		return 0
	}
	total := found.SandboxList.Duration + found.ContainerList.Duration
	anyAlone := medianOf(calls, func(call *statusCall) bool { return call.alone })
	for kind, count := range map[pleg.Call]int{pleg.CallPodSandboxStatus: found.SandboxList.Items, pleg.CallContainerStatus: found.ContainerList.Items} {
		usual := medianOf(calls, func(call *statusCall) bool { return call.Call == kind })
		alone := medianOf(calls, func(call *statusCall) bool { return call.Call == kind && call.alone })
		total += time.Duration(count) * min(cmp.Or(usual, anyAlone), cmp.Or(alone, anyAlone, quickestOf(calls, kind)))
	}
	return total
}

// medianOf returns the median time of those calls that were answered, or zero.
func medianOf(slowestFirst []*statusCall, counts func(*statusCall) bool) time.Duration {
	answered := slices.DeleteFunc(slices.Clone(slowestFirst), func(call *statusCall) bool { return call.Err != nil || !counts(call) })
	if len(answered) == 0 {
		return 0
	}
	return max(answered[len(answered)/2].Duration, time.Nanosecond)
}

func quickestOf(slowestFirst []*statusCall, kind pleg.Call) time.Duration {
	for _, call := range slices.Backward(slowestFirst) {
		if call.Err == nil && call.Call == kind {
			return call.Duration
		}
	}
	return 0
}

func overloadProblems(found Diagnosis) []pleg.Problem {
	if found.StockRelist < overloadedFrom {
		return nil
	}
	took := found.StockRelist.Round(time.Second).Seconds()
	err := fmt.Errorf("a stock kubelet would relist for %.0fs, of its %.0fs", took, defaults.HealthThreshold.Seconds())
	if found.StockRelist >= defaults.HealthThreshold {
		err = fmt.Errorf("a stock kubelet would go NotReady (%.0fs relist)", took)
	}
	return []pleg.Problem{{Reason: pleg.ReasonOverloaded, Since: found.Start, Err: err}}
}
