package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/plegkit/plegkit/kubelet/test/cluster"
	"github.com/plegkit/plegkit/test/realnode"
)

type variant = cluster.Variant

const (
	stock   = cluster.Stock
	relist  = cluster.Relist
	evented = cluster.Evented
	off     = cluster.Off
)

const (
	nodeName = cluster.NodeName
	// patience is generous because the machine may be busy.
	patience = 4 * time.Minute
	tick     = 200 * time.Millisecond
)

// standaloneConfig takes the CRI endpoint and the folder of manifests.
const standaloneConfig = `containerRuntimeEndpoint: %q
staticPodPath: %q
enableServer: false
authentication: {webhook: {enabled: false}}
cgroupsPerQOS: false
`

// kubelet is a kubelet on a node of its own. A standalone one is behind the proxy.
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
	k := prepareKubelet(t, v, realnode.Options{})
	k.start()
	require.NoError(t, v.CheckLog(k.process))
	return k
}

func prepareKubelet(t *testing.T, v variant, options realnode.Options) *kubelet {
	node := realnode.ForTest(t, options)
	k := &kubelet{t: t, variant: v, node: node, proxy: node.ProxyForTest(t)}
	k.client = &http.Client{Transport: &http.Transport{DialContext: node.DialContext}, Timeout: 30 * time.Second}
	for _, dir := range append(sharedFolders(), "manifests") {
		require.NoError(t, os.Mkdir(k.path(dir), 0o700))
	}
	return k
}

func (k *kubelet) path(parts ...string) string {
	return filepath.Join(k.node.Dir(), filepath.Join(parts...))
}

func (k *kubelet) spawn() {
	config := cluster.NodeConfig + fmt.Sprintf(standaloneConfig, k.proxy.Endpoint(), k.path("manifests"))
	var err error
	k.process, err = kubelets.Spawn(k.node, k.variant, config)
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

// check is a condition that a test waits for.
type check = func(*assert.CollectT)

func (k *kubelet) eventually(what string, check check) {
	k.t.Helper()
	require.EventuallyWithT(k.t, check, patience, tick, "waiting for %s", what)
}

func (k *kubelet) get(t require.TestingT, path string) []byte {
	return k.getURL(t, "http://"+realnode.IP+":10255"+path)
}

func (k *kubelet) getURL(t require.TestingT, url string) []byte {
	request, err := http.NewRequestWithContext(k.t.Context(), http.MethodGet, url, nil)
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
