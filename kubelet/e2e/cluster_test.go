package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/plegkit/plegkit/kubelet/test/cluster"
	"github.com/plegkit/plegkit/test/realnode"
)

// setup is what a test needs of its cluster.
type setup struct {
	node realnode.Options
	// proxied puts the proxy between the kubelet and containerd.
	proxied bool
	// timed judges times, which only a quiet machine can keep. Otherwise no CRI call
	// times out while the test lasts, so that a stall which plegkit does not end
	// fails the test however slow the machine is.
	timed bool
	// config is more lines for the KubeletConfiguration.
	config string
}

// testCluster is a kubelet with an API server, through which tests act and watch
// as an operator would.
type testCluster struct {
	*kubelet
	*cluster.Cluster
	timed bool
	pods  corev1.PodInterface
	// wantStarts is how often each "pod.container" should have started.
	wantStarts map[string]int
}

// eachMode runs test on a cluster of its own for both modes, side by side, and
// then checks that no container was started twice.
func eachMode(t *testing.T, s setup, test func(t *testing.T, c *testCluster)) {
	realnode.SkipUnlessOptedIn(t)
	for _, v := range []variant{relist, evented} {
		t.Run(string(v), func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, v, s)
			test(t, c)
			c.checkStarts()
		})
	}
}

func startCluster(t *testing.T, v variant, s setup) *testCluster {
	k := prepareKubelet(t, v, s.node)
	options := cluster.Options{Kubelets: kubelets, Variant: v, Endpoint: k.node.Endpoint(), Config: s.config}
	if s.proxied {
		options.Endpoint = k.proxy.Endpoint()
	}
	if !s.timed {
		options.Config += "runtimeRequestTimeout: 1h\n"
	}
	started, err := cluster.Start(t.Context(), k.node, options)
	require.NoError(t, err)
	k.process = started.Kubelet
	return &testCluster{
		kubelet: k, Cluster: started, timed: s.timed,
		pods: started.Client.CoreV1().Pods(metav1.NamespaceDefault), wantStarts: map[string]int{},
	}
}

// create adds a pod.
func (c *testCluster) create(name string, spec v1.PodSpec) {
	spec = c.counted(name, spec)
	spec.NodeName, spec.DNSPolicy = nodeName, v1.DNSDefault
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		c.wantStarts[name+"."+container.Name]++
	}
	_, err := c.pods.Create(c.t.Context(), &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}, metav1.CreateOptions{})
	require.NoError(c.t, err)
}

// resizablePod has a CPU request, as a resize may not change a pod's QoS class.
func resizablePod() v1.PodSpec {
	spec := plainPod()
	spec.Containers[0].Resources.Requests = v1.ResourceList{v1.ResourceCPU: resource.MustParse("10m")}
	return spec
}

// run adds a pod for each name, and waits until they run.
func (c *testCluster) run(spec v1.PodSpec, names ...string) {
	c.t.Helper()
	for _, name := range names {
		c.create(name, spec)
	}
	for _, name := range names {
		c.eventually(name+" to run", c.runs(name))
	}
}

// crash kills a pod's container "app", which the kubelet should start once more.
func (c *testCluster) crash(name string) {
	require.NoError(c.t, c.node.KillContainer(c.t.Context(), c.appID(name)))
	c.wantStarts[name+".app"]++
}

// touch changes a pod's labels, which makes its worker sync it.
func (c *testCluster) touch(name string) {
	patch := []byte(`{"metadata": {"labels": {"touched": "yes"}}}`)
	_, err := c.pods.Patch(c.t.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{})
	require.NoError(c.t, err)
}

func (c *testCluster) delete(name string) {
	require.NoError(c.t, c.pods.Delete(c.t.Context(), name, metav1.DeleteOptions{}))
}

// resize changes the CPU request of a pod's container "app".
func (c *testCluster) resize(name string, millicores int64) {
	patch := fmt.Appendf(nil, `{"spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": "%dm"}}}]}}`, millicores)
	_, err := c.pods.Patch(c.t.Context(), name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "resize")
	require.NoError(c.t, err)
}

func (c *testCluster) pod(t require.TestingT, name string) *v1.Pod {
	pod, err := c.pods.Get(c.t.Context(), name, metav1.GetOptions{})
	require.NoError(t, err)
	return pod
}

// app returns the status of a pod's container "app".
func (c *testCluster) app(t require.TestingT, name string) (app v1.ContainerStatus) {
	for _, status := range c.pod(t, name).Status.ContainerStatuses {
		if status.Name == "app" {
			app = status
		}
	}
	require.NotEmpty(t, app.ContainerID, "%s has no container yet", name)
	return app
}

func (c *testCluster) appID(name string) string {
	_, id, _ := strings.Cut(c.app(c.t, name).ContainerID, "://")
	return id
}

// checkStarts fails if any container started more often than the test meant.
func (c *testCluster) checkStarts() {
	c.t.Helper()
	// A whole pod start later, a second start that had begun would show.
	c.run(plainPod(), "last")
	c.eventually("every script to begin", func(t *assert.CollectT) {
		starts := c.starts(t)
		for name, want := range c.wantStarts {
			assert.GreaterOrEqual(t, starts[name], want, name)
		}
	})
	assert.Equal(c.t, c.wantStarts, c.starts(c.t), "starts of each container")
}
