package parity

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/kubelet/adapter"
	"github.com/plegkit/plegkit/kubelet/test/rig"
	"github.com/plegkit/plegkit/kubelet/test/stock"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/fakenode"
)

var histories = flag.Uint64("histories", 1000, "how many seeded histories to compare")

const (
	stepsPerHistory = 30
	// maxPeriod is short only to save lists: each step waits it out, for the
	// changes that no stream event announces.
	maxPeriod = 2 * time.Second
)

// kubeletPLEG is all that the kubelet asks of a PLEG and its cache.
type kubeletPLEG interface {
	generator
	podCache
}

type generator interface {
	rig.Watcher
	Start(ctx context.Context)
	Healthy() (bool, error)
	RequestReinspect(uid types.UID)
}

type podCache interface {
	Get(uid types.UID) (*kubecontainer.PodStatus, error)
	GetNewerThan(uid types.UID, t time.Time) (*kubecontainer.PodStatus, error)
}

// starter starts the PLEG that is held to the kubelet's.
type starter func(t *testing.T, runtime pleg.EventRuntime, converter adapter.Converter, mode adapter.Mode) kubeletPLEG

func startAdapter(t *testing.T, runtime pleg.EventRuntime, converter adapter.Converter, mode adapter.Mode) kubeletPLEG {
	return rig.Start(t, runtime, converter, adapter.Options{Mode: mode, PLEG: pleg.Options{MaxPeriod: maxPeriod}})
}

type subject struct {
	kubeletPLEG
	mode   adapter.Mode
	events *rig.Events
}

// replay has the kubelet's PLEG and ours, in both modes, watch one history, and
// returns the first disagreement. It counts in seen what the kubelet saw.
func replay(t *testing.T, seed uint64, files hostFiles, start starter, seen map[string]int) error {
	h := newHistory(seed, files)
	kubelet := rig.Stock(t, h.runtime, files.stateDir)
	kubeletEvents := rig.Record(t, kubelet.PLEG)
	var subjects []subject
	for _, mode := range rig.Modes() {
		ours := start(t, h.runtime, kubelet, mode)
		subjects = append(subjects, subject{ours, mode, rig.Record(t, ours)})
	}
	// Unlabelled containers form a pod with no UID.
	uids := append([]types.UID{""}, podUIDs...)
	want := newExpectation(h.hadUnlabelledSandbox)

	for range stepsPerHistory {
		// The hang makes the step atomic. Without it the evented PLEG would rightly
		// report states between the step's changes, which no relist sees.
		synctest.Wait()
		resume := h.runtime.Inject(fake.Match{}, fake.Fault{Hang: true})
		reinspect := h.step()
		resume()
		if reinspect != "" {
			kubelet.PLEG.RequestReinspect(reinspect)
			for _, s := range subjects {
				s.RequestReinspect(reinspect)
			}
		}
		changed := time.Now()

		kubelet.PLEG.Relist(fakenode.Quiet(t))
		wantEvents := kubeletEvents.Take()
		for _, event := range wantEvents {
			seen[string(event.Type)]++
		}
		for _, uid := range uids {
			status, err := kubelet.Cache.Get(uid)
			require.NoError(t, err)
			want.update(status)
			tally(seen, status)
		}
		fail := func(s subject, err error) error {
			return fmt.Errorf("seed %d, mode %s: %w\nafter:\n%s", seed, s.mode, err, strings.Join(h.log, "\n"))
		}

		// Sometimes a pod worker asks at once, and otherwise the PLEG finds out alone.
		// The kubelet labels the sandboxes of every pod that has a worker.
		if uid := pick(h, podUIDs); h.oneIn(2) && !h.hadUnlabelledSandbox[uid] {
			for _, s := range subjects {
				status, err := s.GetNewerThan(uid, changed)
				require.NoError(t, err)
				if err := want.compare(uid, status); err != nil {
					return fail(s, fmt.Errorf("GetNewerThan: %w", err))
				}
			}
		}
		time.Sleep(maxPeriod + time.Millisecond)

		for _, s := range subjects {
			if err := compareEvents(wantEvents, s.events.Take()); err != nil {
				return fail(s, err)
			}
			for _, uid := range uids {
				status, err := s.Get(uid)
				require.NoError(t, err)
				if err := want.compare(uid, status); err != nil {
					return fail(s, err)
				}
			}
		}
	}
	return nil
}

// traits are what the histories are meant to put into the kubelet's statuses.
var traits = map[string]func(*kubecontainer.PodStatus) bool{
	"several sandboxes":     func(p *kubecontainer.PodStatus) bool { return len(p.SandboxStatuses) > 1 },
	"dual-stack IPs":        func(p *kubecontainer.PodStatus) bool { return len(p.IPs) == 2 },
	"unlabelled containers": func(p *kubecontainer.PodStatus) bool { return p.ID == "" && !p.TimeStamp.IsZero() },
	"inactive containers": func(p *kubecontainer.PodStatus) bool {
		return len(p.ActiveContainerStatuses) > 0 && len(p.ActiveContainerStatuses) < len(p.ContainerStatuses)
	},
	"IPs of a stopped pod": func(p *kubecontainer.PodStatus) bool {
		return len(p.IPs) > 0 && len(p.SandboxStatuses) > 0 && p.SandboxStatuses[0].GetState() == runtimeapi.PodSandboxState_SANDBOX_NOTREADY
	},
	"restarts":             anyContainer(func(c *kubecontainer.Status) bool { return c.RestartCount > 0 }),
	"created containers":   anyContainer(func(c *kubecontainer.Status) bool { return c.State == kubecontainer.ContainerStateCreated }),
	"unknown containers":   anyContainer(func(c *kubecontainer.Status) bool { return c.State == kubecontainer.ContainerStateUnknown }),
	"termination messages": anyContainer(func(c *kubecontainer.Status) bool { return strings.HasSuffix(c.Message, "out of cheese") }),
	"memory requests":      anyContainer(func(c *kubecontainer.Status) bool { return c.Resources.MemoryRequest != nil }),
	"resizes":              anyContainer(func(c *kubecontainer.Status) bool { return c.Resources.MemoryLimit.Value() > 1<<30 }),
}

func anyContainer(has func(*kubecontainer.Status) bool) func(*kubecontainer.PodStatus) bool {
	return func(p *kubecontainer.PodStatus) bool { return slices.ContainsFunc(p.ContainerStatuses, has) }
}

func tally(seen map[string]int, status *kubecontainer.PodStatus) {
	for name, has := range traits {
		if has(status) {
			seen[name]++
		}
	}
}

// TestHistories repeats one seed with -run 'TestHistories/^7$'.
func TestHistories(t *testing.T) {
	files := newHostFiles(t)
	for seed := range *histories {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				require.NoError(t, replay(t, seed, files, startAdapter, map[string]int{}))
			})
		})
	}
}

func TestHistoriesReachEveryTrait(t *testing.T) {
	files, seen := newHostFiles(t), map[string]int{}
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) { require.NoError(t, replay(t, seed, files, startAdapter, seen)) })
	}
	t.Log(seen)
	for _, name := range slices.AppendSeq([]string{"ContainerStarted", "ContainerDied", "ContainerRemoved", string(stock.PodSync)}, maps.Keys(traits)) {
		assert.GreaterOrEqual(t, seen[name], 10, name)
	}
}
