package parity

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/kubelet/test/stock"
)

// podUIDs are few, so that a pod is often removed and comes back, as a static one does.
var podUIDs = []types.UID{"uid-a", "uid-b", "uid-c", "uid-d"}

var containerNames = []string{"init", "app", "sidecar"}

// hostFiles is what the kubelet's conversion reads beside the runtime.
type hostFiles struct {
	stateDir string
	// messages are termination message files: short, too long, empty and missing.
	messages []string
}

func newHostFiles(t *testing.T) hostFiles {
	t.Helper()
	dir := t.TempDir()
	files := hostFiles{stateDir: dir}
	for i, message := range []string{"out of cheese", strings.Repeat("0123456789", 500), ""} {
		path := filepath.Join(dir, fmt.Sprint("message-", i))
		require.NoError(t, os.WriteFile(path, []byte(message), 0o600))
		files.messages = append(files.messages, path)
	}
	files.messages = append(files.messages, filepath.Join(dir, "missing"))

	// CRI has no memory request: the kubelet takes it from this checkpoint.
	for i, uid := range podUIDs {
		requests := v1.ResourceList{v1.ResourceMemory: *resource.NewQuantity(int64(i+1)<<24, resource.BinarySI)}
		require.NoError(t, stock.WriteActuated(dir, uid, "app", v1.ResourceRequirements{Requests: requests}))
	}
	return files
}

// history changes a node at random.
type history struct {
	random  *rand.Rand
	runtime *fake.Runtime
	files   hostFiles
	log     []string

	hadUnlabelledSandbox map[types.UID]bool
}

func newHistory(seed uint64, files hostFiles) *history {
	h := &history{random: rand.New(rand.NewPCG(seed, 0)), files: files, hadUnlabelledSandbox: map[types.UID]bool{}}
	h.runtime = fake.New(fake.Options{Profile: pick(h, []fake.Profile{fake.Containerd, fake.CRIO})})
	return h
}

func pick[T any](h *history, from []T) T { return from[h.random.IntN(len(from))] }

func (h *history) oneIn(n int) bool { return h.random.IntN(n) == 0 }

func (h *history) note(format string, args ...any) {
	h.log = append(h.log, fmt.Sprintf(format, args...))
}

// step makes one to three changes, and returns the pod that must be reinspected
// for them to show, if there is one.
func (h *history) step() (reinspect types.UID) {
	h.note("step")
	if pod := h.runtime.Pod(string(pick(h, podUIDs))); pod != nil && h.oneIn(7) {
		if h.resize(pod) {
			return types.UID(pod.UID())
		}
	}
	for range 1 + h.random.IntN(3) {
		uid := pick(h, podUIDs)
		switch pod := h.runtime.Pod(string(uid)); {
		case pod == nil:
			h.addPod(uid)
		case h.oneIn(4):
			h.changeSandboxes(pod)
		case len(pod.Containers()) == 0 || h.oneIn(5):
			h.addContainer(pod)
		default:
			h.changeContainer(pick(h, pod.Containers()))
		}
	}
	return ""
}

func (h *history) addPod(uid types.UID) {
	spec := fake.PodSpec{
		UID: string(uid), Name: "pod-" + string(uid),
		DualStack: h.oneIn(2), HostNetwork: h.oneIn(8), Static: h.oneIn(4), Unlabelled: h.oneIn(10),
	}
	for range h.random.IntN(3) {
		spec.Containers = append(spec.Containers, h.containerSpec())
	}
	h.runtime.AddPod(spec)
	h.hadUnlabelledSandbox[uid] = h.hadUnlabelledSandbox[uid] || spec.Unlabelled
	h.note("  add pod %s with %d containers (unlabelled sandbox: %t)", uid, len(spec.Containers), spec.Unlabelled)
}

func (h *history) containerSpec() fake.ContainerSpec {
	spec := fake.ContainerSpec{Name: pick(h, containerNames), Unlabelled: h.oneIn(10)}
	if h.oneIn(2) {
		spec.TerminationMessageFile = pick(h, h.files.messages)
	}
	return spec
}

func (h *history) addContainer(pod *fake.Pod) {
	spec := h.containerSpec()
	container := pick(h, pod.Sandboxes()).CreateContainer(spec)
	started := h.oneIn(2)
	if started {
		container.Start()
	}
	h.note("  create %.8s in %s (started: %t, unlabelled: %t)", container.ID(), pod.UID(), started, spec.Unlabelled)
}

type change struct {
	name string
	make func()
}

func (h *history) changeSandboxes(pod *fake.Pod) {
	sandbox := pick(h, pod.Sandboxes())
	chosen := pick(h, []change{
		{"add a sandbox beside", func() { pod.AddSandbox() }},
		{"stop all and add a sandbox after", func() { pod.Stop(); pod.AddSandbox() }},
		{"stop", sandbox.Stop},
		{"kill the pause process of", sandbox.Die},
		{"remove", sandbox.Remove},
		{"stop the pod of", pod.Stop},
		{"remove the pod of", pod.Remove},
	})
	chosen.make()
	h.note("  %s sandbox %.8s of %s", chosen.name, sandbox.ID(), pod.UID())
}

func (h *history) changeContainer(container *fake.Container) {
	changes := []change{{"remove", container.Remove}, {"restart", func() { container.Restart() }}}
	exits := []change{
		{"complete", func() { container.Exit(0) }},
		{"crash", func() { container.ExitWith(fake.Exit{Code: 1, Message: "from the runtime"}) }},
		{"OOM-kill", func() { container.ExitWith(fake.Exit{Code: 137, Reason: "OOMKilled"}) }},
	}
	switch container.Status().GetState() {
	case runtimeapi.ContainerState_CONTAINER_CREATED:
		start := change{"start", container.Start}
		changes = append(changes, start, start, change{"fail to start", func() { container.FailStart("no such file") }})
	case runtimeapi.ContainerState_CONTAINER_RUNNING:
		changes = append(changes, exits...)
		// The kubelet does not notice created turning unknown: see TestCreatedTurningUnknown.
		if !slices.Contains(h.thisStep(), fmt.Sprintf("  start %.8s", container.ID())) {
			changes = append(changes, change{"lose track of", container.SetUnknown})
		}
	case runtimeapi.ContainerState_CONTAINER_UNKNOWN:
		changes = append(changes, exits...)
	case runtimeapi.ContainerState_CONTAINER_EXITED:
	}
	chosen := pick(h, changes)
	chosen.make()
	h.note("  %s %.8s", chosen.name, container.ID())
}

func (h *history) thisStep() []string {
	start := len(h.log) - 1
	for h.log[start] != "step" {
		start--
	}
	return h.log[start:]
}

// resize resizes one of the containers that the pod owns by its labels.
func (h *history) resize(pod *fake.Pod) (done bool) {
	owned := slices.DeleteFunc(pod.Containers(), func(c *fake.Container) bool { return len(c.Status().GetLabels()) == 0 })
	if len(owned) == 0 {
		return false
	}
	container := pick(h, owned)
	container.Resize(&runtimeapi.LinuxContainerResources{
		CpuPeriod: 100_000, CpuQuota: 1_000 * (1 + h.random.Int64N(400)),
		CpuShares: 2 + h.random.Int64N(2048), MemoryLimitInBytes: (1 + h.random.Int64N(64)) << 26,
	})
	h.note("  resize %.8s and reinspect %s", container.ID(), pod.UID())
	return true
}
