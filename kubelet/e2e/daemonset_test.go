package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/kubelet/test/cluster"
	"github.com/plegkit/plegkit/test/realnode"
)

// tracingPatch is what deploy/README.md says to add for exit codes.
const tracingPatch = `
spec:
  template:
    spec:
      securityContext: {runAsUser: 0, runAsNonRoot: false}
      containers:
        - name: plegctl
          securityContext: {capabilities: {add: [SYS_PTRACE]}}
`

// deployment is the manifests of deploy/ on a cluster with a stock kubelet.
type deployment struct {
	t         *testing.T
	node      *realnode.Node
	client    kubernetes.Interface
	daemonSet *appsv1.DaemonSet
}

func TestTheDaemonSetsPod(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	d.runWatcher("plain")
	d.patch(d.read("host-pid-patch.yaml"))
	d.runWatcher("host-pids")
	d.patch([]byte(tracingPatch))
	d.runWatcher("tracing")
	watchers := []string{"plain", "host-pids", "tracing"}

	d.runWorkload("first")
	d.runWorkload("second")
	d.runWorkload("frozen")
	for _, watcher := range watchers {
		d.eventually(watcher+" to be Ready", d.isReady(watcher))
	}
	d.eventually("no PIDs", d.serves("plain", "/metrics", `(?m)^plegkit_unwatched_containers\{reason="NotVisible"\} [56]$`))
	d.crash("first", 41)
	for _, watcher := range watchers {
		d.eventually(watcher+" to report a crash", d.reported(watcher, "first", 41))
	}

	d.node.KillContainerd()
	for _, watcher := range watchers {
		d.eventually(watcher+" to miss containerd", d.serves(watcher, "/metrics", `(?m)^plegkit_problems\{reason="ListFailing"\} 1$`))
	}
	require.NoError(t, d.node.StartContainerd(t.Context()))
	d.crash("second", 42)
	for _, watcher := range watchers {
		d.eventually(watcher+" to report a crash after the restart", d.reported(watcher, "second", 42))
		d.eventually(watcher+" to recover", d.serves(watcher, "/metrics",
			`(?m)^plegkit_health_state\{state="Healthy"\} 1$`, `(?m)^plegkit_stream_state\{state="Connected"\} 1$`))
	}

	// A watcher in a private cgroup namespace cannot see its own container.
	for _, watcher := range watchers[1:] {
		d.eventually(watcher+" to watch processes", d.serves(watcher, "/metrics", `(?m)^plegkit_watched_containers [34]$`))
	}
	resume := d.stopShim("frozen")
	d.crash("frozen", 43)
	d.eventually("the missed exit, with no false code", d.serves("host-pids", "/healthz", `ProcessGone: its process exited at \S+, .*/frozen`))
	d.eventually("the missed exit's code", d.serves("tracing", "/healthz", `ProcessGone: its process exited at \S+ with code 43, .*/frozen`))
	require.NoError(t, resume())

	for _, watcher := range watchers {
		d.eventually(watcher+" to report the late crash", d.reported(watcher, "frozen", 43))
		d.eventually(watcher+" to be Ready still", d.isReady(watcher))
		assert.Zero(t, d.pod(t, watcher).Status.ContainerStatuses[0].RestartCount, watcher)
	}
}

func deploy(t *testing.T) *deployment {
	d := &deployment{t: t, node: realnode.ForTest(t, realnode.Options{})}
	started, err := cluster.Start(t.Context(), d.node, cluster.Options{Kubelets: kubelets, Variant: cluster.Stock, Endpoint: d.node.Endpoint()})
	require.NoError(t, err)
	d.client = started.Client

	documents := bytes.Split(d.read("base/daemonset.yaml"), []byte("\n---\n"))
	require.Len(t, documents, 2)
	var namespace v1.Namespace
	require.NoError(t, yaml.UnmarshalStrict(documents[0], &namespace))
	_, err = d.client.CoreV1().Namespaces().Create(t.Context(), &namespace, metav1.CreateOptions{})
	require.NoError(t, err)
	d.createQuota()
	var daemonSet appsv1.DaemonSet
	require.NoError(t, yaml.UnmarshalStrict(documents[1], &daemonSet))
	d.daemonSet, err = d.client.AppsV1().DaemonSets(namespace.Name).Create(t.Context(), &daemonSet, metav1.CreateOptions{})
	require.NoError(t, err)

	d.loadImage(daemonSet.Spec.Template.Spec.Containers[0].Image)

	// The node's socket is in its scratch folder, which gets the mode of containerd's own.
	usual, err := os.Stat(fmt.Sprintf("/proc/%d/root%s", d.node.ContainerdPID(), daemonSet.Spec.Template.Spec.Volumes[0].HostPath.Path))
	require.NoError(t, err)
	require.NoError(t, os.Chmod(d.node.Dir(), usual.Mode().Perm()))
	require.NoError(t, os.Mkdir(d.signals(), 0o700))
	return d
}

// repositoryRoot asks Go, as an older release's module is written to another folder.
func repositoryRoot(t *testing.T) string {
	dir, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/plegkit/plegkit").Output()
	require.NoError(t, err)
	return strings.TrimSpace(string(dir))
}

func (d *deployment) read(name string) []byte {
	text, err := os.ReadFile(filepath.Join(repositoryRoot(d.t), "deploy", name))
	require.NoError(d.t, err)
	return text
}

// loadImage takes the very image that a release ships.
func (d *deployment) loadImage(name string) {
	out := d.t.TempDir()
	tool := filepath.Join(repositoryRoot(d.t), "hack", "tools", "release")
	output, err := exec.CommandContext(d.t.Context(), "go", "-C", tool, "run", ".", "-out", out).CombinedOutput()
	require.NoError(d.t, err, "%s", output)
	require.NoError(d.t, d.node.ImportImage(d.t.Context(), name, filepath.Join(out, "plegctl-image.tar")))
}

// createQuota also fills in its status, as the cluster has no controller to do so.
func (d *deployment) createQuota() {
	quota := &v1.ResourceQuota{}
	require.NoError(d.t, yaml.UnmarshalStrict(d.read("base/quota.yaml"), quota))
	quotas := d.client.CoreV1().ResourceQuotas(quota.Namespace)
	quota, err := quotas.Create(d.t.Context(), quota, metav1.CreateOptions{})
	require.NoError(d.t, err)
	quota.Status = v1.ResourceQuotaStatus{Hard: quota.Spec.Hard, Used: v1.ResourceList{v1.ResourcePods: {}}}
	_, err = quotas.UpdateStatus(d.t.Context(), quota, metav1.UpdateOptions{})
	require.NoError(d.t, err)
}

func (d *deployment) patch(patch []byte) {
	patch, err := yaml.ToJSON(patch)
	require.NoError(d.t, err)
	d.daemonSet, err = d.client.AppsV1().DaemonSets(d.daemonSet.Namespace).Patch(d.t.Context(), d.daemonSet.Name,
		types.StrategicMergePatchType, patch, metav1.PatchOptions{FieldValidation: metav1.FieldValidationStrict})
	require.NoError(d.t, err)
}

// runWatcher makes a pod of the DaemonSet's template, as the cluster has no controller to do so.
func (d *deployment) runWatcher(name string) {
	spec := d.daemonSet.Spec.Template.Spec.DeepCopy()
	spec.Volumes[0].HostPath.Path = d.node.Dir()
	d.create(name, *spec)
}

func (d *deployment) signals() string { return filepath.Join(d.node.Dir(), "signals") }

// runWorkload returns once a pod runs that waits for [deployment.crash].
func (d *deployment) runWorkload(name string) {
	d.create(name, v1.PodSpec{
		RestartPolicy: v1.RestartPolicyNever,
		Containers: []v1.Container{{
			Name:         "app",
			Image:        realnode.Image,
			Command:      []string{"sh", "-c", `until [ -s "$0" ]; do sleep 1; done; exit "$(cat "$0")"`, "/signals/" + name},
			VolumeMounts: []v1.VolumeMount{{Name: "signals", MountPath: "/signals"}},
		}},
		Volumes: []v1.Volume{{Name: "signals", VolumeSource: v1.VolumeSource{HostPath: &v1.HostPathVolumeSource{Path: d.signals()}}}},
	})
	d.eventually(name+" to run", d.isReady(name))
}

func (d *deployment) crash(workload string, code int) {
	require.NoError(d.t, os.WriteFile(filepath.Join(d.signals(), workload), fmt.Append(nil, code), 0o600))
}

func (d *deployment) stopShim(workload string) (resume func() error) {
	sandboxes, err := d.node.Runtime.ListPodSandbox(d.t.Context(), &runtimeapi.ListPodSandboxRequest{
		Filter: &runtimeapi.PodSandboxFilter{LabelSelector: map[string]string{"io.kubernetes.pod.name": workload}},
	})
	require.NoError(d.t, err)
	require.Len(d.t, sandboxes.GetItems(), 1)
	resume, err = d.node.StopShim(d.t.Context(), &realnode.Pod{SandboxID: sandboxes.GetItems()[0].GetId()})
	require.NoError(d.t, err)
	return resume
}

func (d *deployment) create(name string, spec v1.PodSpec) {
	spec.NodeName = cluster.NodeName
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
	_, err := d.client.CoreV1().Pods(d.daemonSet.Namespace).Create(d.t.Context(), pod, metav1.CreateOptions{})
	require.NoError(d.t, err)
}

func (d *deployment) pod(t require.TestingT, name string) *v1.Pod {
	pod, err := d.client.CoreV1().Pods(d.daemonSet.Namespace).Get(d.t.Context(), name, metav1.GetOptions{})
	require.NoError(t, err)
	return pod
}

func (d *deployment) eventually(what string, check func(*assert.CollectT)) {
	d.t.Helper()
	require.EventuallyWithT(d.t, check, patience, tick, "waiting for %s", what)
}

func (d *deployment) isReady(name string) func(*assert.CollectT) {
	return func(t *assert.CollectT) {
		status := d.pod(t, name).Status
		for _, condition := range status.Conditions {
			if condition.Type == v1.PodReady && condition.Status == v1.ConditionTrue {
				return
			}
		}
		t.Errorf("%s is not Ready: %s", name, status.String())
	}
}

// reported checks that a watcher's log has one death of a workload's container, with this code.
func (d *deployment) reported(watcher, workload string, code int) func(*assert.CollectT) {
	return func(t *assert.CollectT) {
		log, err := d.client.CoreV1().Pods(d.daemonSet.Namespace).GetLogs(watcher, &v1.PodLogOptions{}).DoRaw(d.t.Context())
		require.NoError(t, err)
		var codes []int
		for line := range strings.Lines(string(log)) {
			var event struct {
				Type, Pod, Container string
				ExitCode             int
			}
			// The log has stderr's lines too, which are not JSON.
			if json.Unmarshal([]byte(line), &event) == nil && event.Type == "ContainerDied" && event.Pod == workload && event.Container == "app" {
				codes = append(codes, event.ExitCode)
			}
		}
		assert.Equal(t, []int{code}, codes, "%s", log)
	}
}

// serves checks that a watcher's page has a match for each pattern.
func (d *deployment) serves(watcher, path string, patterns ...string) func(*assert.CollectT) {
	client := &http.Client{Transport: &http.Transport{DialContext: d.node.DialContext, DisableKeepAlives: true}, Timeout: patience}
	return func(t *assert.CollectT) {
		pod := d.pod(t, watcher)
		address := net.JoinHostPort(pod.Status.PodIP, fmt.Sprint(pod.Spec.Containers[0].Ports[0].ContainerPort))
		request, err := http.NewRequestWithContext(d.t.Context(), http.MethodGet, "http://"+address+path, nil)
		require.NoError(t, err)
		response, err := client.Do(request)
		require.NoError(t, err)
		defer func() { _ = response.Body.Close() }()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		for _, pattern := range patterns {
			assert.Regexp(t, pattern, string(body))
		}
	}
}
