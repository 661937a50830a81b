package guest

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/test/realnode"
)

// kubeletConfig takes the endpoint and the folder of manifests. It leaves failCgroupV1 on.
const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: %q
staticPodPath: %q
cgroupDriver: systemd
address: 127.0.0.1
readOnlyPort: 10255
enableServer: false
authentication: {webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
makeIPTablesUtilChains: false
resolvConf: ""
`

// manifest takes the pod's name, the image, and a folder in which each start adds a line to a file.
const manifest = `apiVersion: v1
kind: Pod
metadata: {name: %[1]s}
spec:
  terminationGracePeriodSeconds: 1
  volumes: [{name: starts, hostPath: {path: %[3]q}}]
  containers:
  - name: app
    image: %[2]s
    command: [sh, -c, "echo >>/starts/%[1]s; exec sleep 100000"]
    volumeMounts: [{name: starts, mountPath: /starts}]
`

func TestTheKubeletRunsRestartsAndRemovesPodsBesideAHiddenDeath(t *testing.T) {
	for _, mode := range []string{"relist", "evented"} {
		t.Run(mode, func(t *testing.T) {
			n := startNode(t)
			n.write("kubelet.yaml", fmt.Sprintf(kubeletConfig, n.endpoint, n.path("manifests")))
			n.write("starts/empty", "")
			addPod := func(name string) {
				n.write("manifests/"+name+".yaml", fmt.Sprintf(manifest, name, realnode.Image, n.path("starts")))
			}
			addPod("crasher")
			addPod("culprit")
			n.startUnit("kubelet", "-E", "PLEGKIT_MODE="+mode, "-E", "PLEGKIT_PROCESS_WATCHER=on",
				"kubelet", "--config", n.path("kubelet.yaml"), "--root-dir", n.path("kubelet"), "--hostname-override", "node")
			crasher := n.awaitStarts("crasher", 1)
			culprit := n.awaitStarts("culprit", 1)
			assert.Contains(t, n.cgroupOf(crasher), "/kubepods.slice/")
			n.awaitMetric(`plegkit_watched_containers 2`)

			resume := sync.OnceFunc(n.dieBehindShim(culprit))
			defer resume()
			// Any kubelet's /metrics waits for a stopped shim.
			n.eventually("the missed exit", func(c *assert.CollectT) {
				log, _ := os.ReadFile(n.path("kubelet.log"))
				assert.Regexp(c, `The runtime has missed an exit.*`+culprit, string(log))
			})
			require.NoError(t, unix.Kill(n.pidOf(crasher), unix.SIGKILL))
			n.awaitStarts("crasher", 2)
			addPod("newcomer")
			n.awaitStarts("newcomer", 1)
			n.awaitVerdict(1, `default/culprit-node: (ProcessGone|ShimStuck)`)

			resume()
			n.awaitStarts("culprit", 2)
			n.awaitMetric(`plegkit_problems\{reason="ProcessGone"\} 0`)
			n.awaitMetric(`kubelet_pleg_pod_relist_duration_seconds_count [1-9]`)
			require.NoError(t, os.Remove(n.path("manifests/newcomer.yaml")))
			n.awaitMetric(`kubelet_running_pods 2`)
			n.awaitStarts("crasher", 2)
		})
	}
}

// awaitStarts returns a static pod's running container, once it has started exactly that often.
func (n *node) awaitStarts(podName string, starts int) (containerID string) {
	n.t.Helper()
	n.eventually("a start of "+podName, func(c *assert.CollectT) {
		lines, _ := os.ReadFile(n.path("starts/" + podName))
		require.Len(c, lines, starts)
		running, err := n.client.ListContainers(n.t.Context(), &runtimeapi.ContainerFilter{
			State:         &runtimeapi.ContainerStateValue{State: runtimeapi.ContainerState_CONTAINER_RUNNING},
			LabelSelector: map[string]string{"io.kubernetes.pod.name": podName + "-node"},
		})
		require.NoError(c, err)
		require.Len(c, running, 1)
		containerID = running[0].GetId()
	})
	return containerID
}

func (n *node) awaitMetric(pattern string) {
	n.t.Helper()
	n.eventually(pattern, func(c *assert.CollectT) {
		request, err := http.NewRequestWithContext(n.t.Context(), http.MethodGet, "http://127.0.0.1:10255/metrics", nil)
		require.NoError(c, err)
		response, err := http.DefaultClient.Do(request)
		require.NoError(c, err)
		defer response.Body.Close()
		page, err := io.ReadAll(response.Body)
		require.NoError(c, err)
		// The whole page is too long to show.
		assert.True(c, regexp.MustCompile(`(?m)^`+pattern).Match(page))
	})
}
