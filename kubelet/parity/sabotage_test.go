package parity

import (
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"
	kubepleg "k8s.io/kubernetes/pkg/kubelet/pleg"

	"github.com/plegkit/plegkit/kubelet/adapter"
	"github.com/plegkit/plegkit/kubelet/test/rig"
	"github.com/plegkit/plegkit/pleg"
)

// TestHistoriesCatchFaults shows that the comparison can fail: each small fault,
// planted in the adapter of one mode, is caught within a few histories.
func TestHistoriesCatchFaults(t *testing.T) {
	const statuses, events = "statuses of pod", "events differ"
	faults := map[string]struct {
		start starter
		want  string
	}{
		"second IP lost": {alter(rig.Altered{Sandbox: func(s *runtimeapi.PodSandboxStatus) { s.Network.AdditionalIps = nil }}), statuses},
		"exit code lost": {alter(rig.Altered{Container: func(s *runtimeapi.ContainerStatus) { s.ExitCode = 0 }}), statuses},

		"containers reversed": {editStatus(func(p *kubecontainer.PodStatus) { slices.Reverse(p.ContainerStatuses) }), statuses},
		"sandboxes reversed":  {editStatus(func(p *kubecontainer.PodStatus) { slices.Reverse(p.SandboxStatuses) }), statuses},
		"all active":          {editStatus(func(p *kubecontainer.PodStatus) { p.ActiveContainerStatuses = p.ContainerStatuses }), statuses},
		"nil for empty": {editStatus(func(p *kubecontainer.PodStatus) {
			p.ContainerStatuses = append([]*kubecontainer.Status(nil), p.ContainerStatuses...)
		}), statuses},
		"time stamp too old": {editStatus(func(p *kubecontainer.PodStatus) {
			if !p.TimeStamp.IsZero() {
				p.TimeStamp = p.TimeStamp.Add(-2 * maxPeriod)
			}
		}), statuses},

		"removal lost":   {repeatEvent(kubepleg.ContainerRemoved, 0), events},
		"PodSync lost":   {repeatEvent(kubepleg.PodSync, 0), events},
		"start repeated": {repeatEvent(kubepleg.ContainerStarted, 2), events},
	}
	files := newHostFiles(t)
	for name, fault := range faults {
		for _, faulty := range rig.Modes() {
			t.Run(name+"/"+string(faulty), func(t *testing.T) {
				start := func(t *testing.T, runtime pleg.EventRuntime, converter adapter.Converter, mode adapter.Mode) kubeletPLEG {
					if mode == faulty {
						return fault.start(t, runtime, converter, mode)
					}
					return startAdapter(t, runtime, converter, mode)
				}
				var err error
				for seed := uint64(0); seed < 10 && err == nil; seed++ {
					synctest.Test(t, func(t *testing.T) { err = replay(t, seed, files, start, map[string]int{}) })
				}
				require.ErrorContains(t, err, "mode "+string(faulty))
				require.ErrorContains(t, err, fault.want)
			})
		}
	}
}

func alter(altered rig.Altered) starter {
	return func(t *testing.T, runtime pleg.EventRuntime, converter adapter.Converter, mode adapter.Mode) kubeletPLEG {
		altered.EventRuntime = runtime
		return startAdapter(t, altered, converter, mode)
	}
}

type statusEditor struct {
	kubeletPLEG
	edit func(*kubecontainer.PodStatus)
}

func (e statusEditor) Get(uid types.UID) (*kubecontainer.PodStatus, error) {
	status, err := e.kubeletPLEG.Get(uid)
	if err == nil {
		e.edit(status)
	}
	return status, err
}

func editStatus(edit func(*kubecontainer.PodStatus)) starter {
	return func(t *testing.T, runtime pleg.EventRuntime, converter adapter.Converter, mode adapter.Mode) kubeletPLEG {
		return statusEditor{startAdapter(t, runtime, converter, mode), edit}
	}
}

type eventRepeater struct {
	kubeletPLEG
	events chan *kubepleg.PodLifecycleEvent
}

func (r eventRepeater) Watch() chan *kubepleg.PodLifecycleEvent { return r.events }

func repeatEvent(eventType kubepleg.PodLifeCycleEventType, times int) starter {
	return func(t *testing.T, runtime pleg.EventRuntime, converter adapter.Converter, mode adapter.Mode) kubeletPLEG {
		repeater := eventRepeater{startAdapter(t, runtime, converter, mode), make(chan *kubepleg.PodLifecycleEvent, 1000)}
		ctx := t.Context()
		go func() {
			for {
				select {
				case event := <-repeater.kubeletPLEG.Watch():
					copies := 1
					if event.Type == eventType {
						copies = times
					}
					for range copies {
						repeater.events <- event
					}
				case <-ctx.Done():
					return
				}
			}
		}()
		return repeater
	}
}
