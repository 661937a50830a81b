package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/plegkit/plegkit/test/realnode"
)

// variant is the stock kubelet, or the patched one with that PLEGKIT_MODE.
type variant string

const (
	stock   variant = "stock"
	relist  variant = "relist"
	evented variant = "evented"
	off     variant = "off"
)

const (
	nodeName = "node"
	// patience is generous because the machine may be busy.
	patience = 4 * time.Minute
	tick     = 200 * time.Millisecond
)

// kubeletConfig suits a kubelet in a test node's namespaces. Only the node can
// reach its loopback addresses.
const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: %q
staticPodPath: %q
enableServer: false
address: 127.0.0.1
readOnlyPort: 10255
authentication: {webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
failCgroupV1: false
failSwapOn: false
cgroupsPerQOS: false
enforceNodeAllocatable: []
makeIPTablesUtilChains: false
protectKernelDefaults: true
oomScoreAdj: 0
resolvConf: ""
evictionHard: {memory.available: "0%%"}
imageGCHighThresholdPercent: 100
`

// kubelet is a standalone kubelet on a node of its own, behind a proxy.
type kubelet struct {
	t       *testing.T
	variant variant
	node    *realnode.Node
	proxy   *realnode.Proxy
	process *realnode.Process
	client  *http.Client
}

// eachKubelet runs test on a node of its own for each variant, side by side.
func eachKubelet(t *testing.T, variants []variant, test func(t *testing.T, k *kubelet)) {
	realnode.SkipUnlessOptedIn(t)
	for _, v := range variants {
		t.Run(string(v), func(t *testing.T) {
			t.Parallel()
			test(t, startKubelet(t, v))
		})
	}
}

func startKubelet(t *testing.T, v variant) *kubelet {
	k := prepareKubelet(t, v)
	k.start()
	if v == stock || v == off {
		require.NotContains(t, k.log(), "Starting the plegkit PLEG")
	} else {
		require.Contains(t, k.log(), fmt.Sprintf(`"Starting the plegkit PLEG" mode=%q`, v))
	}
	return k
}

func prepareKubelet(t *testing.T, v variant) *kubelet {
	node := realnode.ForTest(t, realnode.Options{})
	k := &kubelet{t: t, variant: v, node: node, proxy: node.ProxyForTest(t)}
	k.client = &http.Client{Transport: &http.Transport{DialContext: node.DialContext}, Timeout: 30 * time.Second}
	for _, dir := range []string{"manifests", "starts"} {
		require.NoError(t, os.Mkdir(k.path(dir), 0o700))
	}
	config := fmt.Sprintf(kubeletConfig, k.proxy.Endpoint(), k.path("manifests"))
	require.NoError(t, os.WriteFile(k.path("kubelet.yaml"), []byte(config), 0o600))
	return k
}

func (k *kubelet) path(parts ...string) string {
	return filepath.Join(k.node.Dir(), filepath.Join(parts...))
}

func (k *kubelet) spawn() {
	binary := patchedKubelet
	if k.variant == stock {
		binary = stockKubelet
	}
	env, err := exec.LookPath("env")
	require.NoError(k.t, err)
	k.process, err = k.node.Spawn(env, "PLEGKIT_MODE="+string(k.variant), binary,
		"--config", k.path("kubelet.yaml"), "--hostname-override", nodeName, "--node-ip", realnode.IP, "-v=2")
	require.NoError(k.t, err)
}

// start returns once the kubelet's PLEG has listed the node.
func (k *kubelet) start() {
	k.spawn()
	k.eventually("the kubelet to start", func(c *assert.CollectT) {
		assert.Positive(c, k.metric(c, "kubelet_pleg_last_seen_seconds"))
	})
}

func (k *kubelet) log() string {
	log, err := os.ReadFile(k.process.LogPath())
	require.NoError(k.t, err)
	return string(log)
}

func (k *kubelet) eventually(what string, check func(c *assert.CollectT)) {
	k.t.Helper()
	require.EventuallyWithT(k.t, check, patience, tick, "waiting for %s", what)
}

func (k *kubelet) get(t require.TestingT, path string) []byte {
	request, err := http.NewRequestWithContext(k.t.Context(), http.MethodGet, "http://127.0.0.1:10255"+path, nil)
	require.NoError(t, err)
	response, err := k.client.Do(request)
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, response.StatusCode, "%s", body)
	return body
}

// statuses returns what the kubelet reports, by the name in each manifest.
func (k *kubelet) statuses(t require.TestingT) map[string]v1.PodStatus {
	var list v1.PodList
	require.NoError(t, json.Unmarshal(k.get(t, "/pods"), &list))
	statuses := map[string]v1.PodStatus{}
	for _, pod := range list.Items {
		statuses[strings.TrimSuffix(pod.Name, "-"+nodeName)] = pod.Status
	}
	return statuses
}

// metric returns one series, named with its labels, or 0 if there is none.
func (k *kubelet) metric(t require.TestingT, series string) float64 {
	for line := range strings.Lines(string(k.get(t, "/metrics"))) {
		if text, found := strings.CutPrefix(line, series+" "); found {
			value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
			require.NoError(t, err)
			return value
		}
	}
	return 0
}

func (k *kubelet) awaitRunning(names ...string) {
	k.t.Helper()
	k.eventually("pods to run", func(c *assert.CollectT) {
		statuses := k.statuses(c)
		for _, name := range names {
			assert.Equal(c, v1.PodRunning, statuses[name].Phase, name)
		}
	})
}
