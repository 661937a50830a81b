package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// slowStatus is past the PLEG's InspectTimeout.
const slowStatus = 3 * time.Second

// workload is a pod that comes to rest, and the outline of its status by then.
type workload struct {
	spec v1.PodSpec
	want string
}

func workloads() map[string]workload {
	sidecar := container("sidecar", forever)
	sidecar.RestartPolicy = ptr.To(v1.ContainerRestartPolicyAlways)
	fromLogs := container("app", "echo last words; exit 4")
	fromLogs.TerminationMessagePolicy = v1.TerminationMessageFallbackToLogsOnError
	app := func(script string) []v1.Container { return []v1.Container{container("app", script)} }

	return map[string]workload{
		"init": {
			v1.PodSpec{InitContainers: []v1.Container{container("first", "true"), container("second", "true")}, Containers: app(forever)},
			"Running; first exited 0; second exited 0; app running",
		},
		"sidecar": {
			v1.PodSpec{InitContainers: []v1.Container{sidecar}, Containers: app(forever)},
			"Running; sidecar running; app running",
		},
		"sidecar-job": {
			v1.PodSpec{RestartPolicy: v1.RestartPolicyNever, InitContainers: []v1.Container{sidecar}, Containers: app("true")},
			"Succeeded; sidecar exited 137; app exited 0",
		},
		// The second restart waits out the kubelet's crash-loop back-off. The loop
		// then ends, so that there is one final status to compare.
		"crash-loop": {
			v1.PodSpec{Containers: app("[ `wc -l <$STARTS` -ge 3 ] || exit 7; " + forever)},
			"Running; app running after 2 restarts, last exited 7",
		},
		"message": {
			v1.PodSpec{RestartPolicy: v1.RestartPolicyNever, Containers: app("printf 'out of cheese' >/dev/termination-log; exit 3")},
			`Failed; app exited 3 "out of cheese"`,
		},
		"message-from-logs": {
			v1.PodSpec{RestartPolicy: v1.RestartPolicyNever, Containers: []v1.Container{fromLogs}},
			`Failed; app exited 4 "last words\n"`,
		},
		"never": {
			v1.PodSpec{RestartPolicy: v1.RestartPolicyNever, Containers: app("true")},
			"Succeeded; app exited 0",
		},
		"never-init": {
			v1.PodSpec{RestartPolicy: v1.RestartPolicyNever, InitContainers: []v1.Container{container("first", "exit 5")}, Containers: app(forever)},
			"Failed; first exited 5; app waiting",
		},
	}
}

func outline(status v1.PodStatus) string {
	parts := []string{string(status.Phase)}
	for _, c := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
		part := c.Name + " " + outlineState(c.State)
		if c.RestartCount > 0 {
			part += fmt.Sprintf(" after %d restarts, last %s", c.RestartCount, outlineState(c.LastTerminationState))
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, "; ")
}

func outlineState(state v1.ContainerState) string {
	switch end := state.Terminated; {
	case state.Running != nil:
		return "running"
	case end == nil:
		return "waiting"
	case end.Message != "":
		return fmt.Sprintf("exited %d %q", end.ExitCode, end.Message)
	default:
		return fmt.Sprintf("exited %d", end.ExitCode)
	}
}

// betweenNodes compares whole statuses. Times, ids and pod IPs differ from node
// to node, so for those it compares only whether they are set.
var betweenNodes = cmp.Options{
	cmp.Comparer(func(a, b metav1.Time) bool { return a.IsZero() == b.IsZero() }),
	cmp.Comparer(func(a, b *metav1.Time) bool { return a.IsZero() == b.IsZero() }),
	cmp.FilterPath(func(path cmp.Path) bool {
		return slices.Contains([]string{".ContainerID", ".PodIP", ".IP"}, path.Last().String())
	}, cmp.Comparer(func(a, b string) bool { return (a == "") == (b == "") })),
	cmpopts.EquateEmpty(),
}

func (k *kubelet) awaitWorkloads() {
	k.t.Helper()
	k.eventually(string(k.variant)+"'s pods to come to rest", func(c *assert.CollectT) {
		statuses := k.statuses(c)
		for name, w := range workloads() {
			assert.Equal(c, w.want, outline(statuses[name]), name)
		}
	})
}

func TestStatusesMatchTheStockKubelet(t *testing.T) {
	t.Parallel()
	reference := startKubelet(t, stock)
	patched := []*kubelet{startKubelet(t, relist), startKubelet(t, evented)}
	all := append([]*kubelet{reference}, patched...)
	for _, k := range all {
		for name, w := range workloads() {
			k.add(name, w.spec)
		}
	}
	for _, k := range all {
		k.awaitWorkloads()
	}
	for _, k := range patched {
		k.eventually(string(k.variant)+" to match the stock kubelet", func(c *assert.CollectT) {
			assert.Empty(c, cmp.Diff(reference.statuses(c), k.statuses(c), betweenNodes), "-stock +patched")
			assert.Equal(c, reference.starts(c), k.starts(c))
			for _, series := range []string{"kubelet_running_pods", `kubelet_running_containers{container_state="running"}`} {
				assert.Positive(c, k.metric(c, series), series)
				assert.InDelta(c, reference.metric(c, series), k.metric(c, series), 0, series)
			}
		})
		connections := k.metric(t, "kubelet_evented_pleg_connection_success_count")
		assert.Equal(t, k.variant == evented, connections > 0, "%s made %v stream connections", k.variant, connections)
	}
}

func TestRestartingTheKubeletRestartsNoContainer(t *testing.T) {
	t.Parallel()
	eachKubelet(t, []variant{relist, evented}, func(t *testing.T, k *kubelet) {
		pods := workloads()
		for name, w := range pods {
			k.add(name, w.spec)
		}
		k.awaitWorkloads()
		var live []string
		k.eventually("finished pods to stop", func(c *assert.CollectT) {
			live = k.live(c)
			assert.Len(c, live, 7, "three running pods, one with a sidecar")
		})
		starts := k.starts(t)

		k.process.Kill()
		// Slow statuses keep the pods listed but uninspected while their workers
		// start, which is when a wrong answer would start a container again.
		k.proxy.DelayStatus(slowStatus)
		k.start()
		k.awaitWorkloads()
		k.proxy.DelayStatus(0)
		assert.ElementsMatch(t, live, k.live(t))

		// A whole pod start later, a restart that the first syncs began would show.
		k.add("later", plainPod())
		k.awaitRunning("later")
		want := maps.Clone(starts)
		want["later.app"] = 1
		k.eventually("the later pod's start", func(c *assert.CollectT) { assert.Contains(c, k.starts(c), "later.app") })
		require.Equal(t, want, k.starts(t))
		assert.Subset(t, k.live(t), live)
	})
}
