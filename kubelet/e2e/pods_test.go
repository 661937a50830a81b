package e2e

import (
	"bytes"
	"cmp"
	"encoding/json"
	"os"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/utils/ptr"

	"github.com/plegkit/plegkit/test/realnode"
)

const forever = "exec sleep 100000"

// container adds a line to a file on the host each time it starts, so that
// starts are counted without asking the kubelet or the runtime. The script finds
// that file in $STARTS.
func container(name, script string) v1.Container {
	return v1.Container{
		Name:            name,
		Image:           realnode.Image,
		ImagePullPolicy: v1.PullNever,
		Command:         []string{"sh", "-c", "STARTS=/starts/$POD." + name + "; echo >>$STARTS; " + script},
		VolumeMounts:    []v1.VolumeMount{{Name: "starts", MountPath: "/starts"}},
	}
}

// witness is a container that leaves a file on the host when it gets SIGTERM.
func witness() v1.Container {
	c := container("witness", "sleep 100000 & wait")
	// The trap is set before the start is counted.
	c.Command[2] = "trap 'touch /signals/$POD; exit' TERM; " + c.Command[2]
	c.VolumeMounts = append(c.VolumeMounts, v1.VolumeMount{Name: "signals", MountPath: "/signals"})
	return c
}

// sharedFolders names the folders on the host that containers write to.
func sharedFolders() []string { return []string{"starts", "signals"} }

func plainPod() v1.PodSpec { return v1.PodSpec{Containers: []v1.Container{container("app", forever)}} }

// counted returns the spec with what its containers need to count their starts.
func (k *kubelet) counted(name string, spec v1.PodSpec) v1.PodSpec {
	spec = *spec.DeepCopy()
	spec.TerminationGracePeriodSeconds = cmp.Or(spec.TerminationGracePeriodSeconds, ptr.To(int64(1)))
	for _, folder := range sharedFolders() {
		spec.Volumes = append(spec.Volumes, v1.Volume{Name: folder, VolumeSource: v1.VolumeSource{HostPath: &v1.HostPathVolumeSource{Path: k.path(folder)}}})
	}
	for _, containers := range [][]v1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			containers[i].Env = []v1.EnvVar{{Name: "POD", Value: name}}
		}
	}
	return spec
}

// add gives the kubelet a static pod.
func (k *kubelet) add(name string, spec v1.PodSpec) {
	manifest, err := json.Marshal(v1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       k.counted(name, spec),
	})
	require.NoError(k.t, err)
	// The kubelet must never see half a manifest.
	require.NoError(k.t, os.WriteFile(k.path("manifest.tmp"), manifest, 0o600))
	require.NoError(k.t, os.Rename(k.path("manifest.tmp"), k.path("manifests", name)))
}

func (k *kubelet) remove(name string) { require.NoError(k.t, os.Remove(k.path("manifests", name))) }

// starts counts the starts of each "pod.container".
func (k *kubelet) starts(t require.TestingT) map[string]int {
	files, err := os.ReadDir(k.path("starts"))
	require.NoError(t, err)
	starts := map[string]int{}
	for _, file := range files {
		lines, err := os.ReadFile(k.path("starts", file.Name()))
		require.NoError(t, err)
		starts[file.Name()] = bytes.Count(lines, []byte("\n"))
	}
	return starts
}

// live asks containerd for the ids of its ready sandboxes and running containers.
func (k *kubelet) live(t require.TestingT) (ids []string) {
	sandboxes, err := k.node.Runtime.ListPodSandbox(k.t.Context(), &runtimeapi.ListPodSandboxRequest{
		Filter: &runtimeapi.PodSandboxFilter{State: &runtimeapi.PodSandboxStateValue{State: runtimeapi.PodSandboxState_SANDBOX_READY}},
	})
	require.NoError(t, err)
	for _, sandbox := range sandboxes.GetItems() {
		ids = append(ids, sandbox.GetId())
	}
	containers, err := k.node.Runtime.ListContainers(k.t.Context(), &runtimeapi.ListContainersRequest{
		Filter: &runtimeapi.ContainerFilter{State: &runtimeapi.ContainerStateValue{State: runtimeapi.ContainerState_CONTAINER_RUNNING}},
	})
	require.NoError(t, err)
	for _, container := range containers.GetContainers() {
		ids = append(ids, container.GetId())
	}
	return ids
}
