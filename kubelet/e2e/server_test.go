package e2e

import (
	"crypto/tls"
	"errors"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plegkit/plegkit/test/realnode"
)

// fromKubelet asks the kubelet's server through the API server, as "kubectl get
// --raw" does.
func (c *testCluster) fromKubelet(path string) (code int, body string) {
	raw, err := c.Client.CoreV1().RESTClient().Get().AbsPath("/api/v1/nodes", nodeName, "proxy", path).
		Timeout(c.client.Timeout).DoRaw(c.t.Context())
	var refusal *apierrors.StatusError
	if errors.As(err, &refusal) {
		return int(refusal.Status().Code), string(raw)
	}
	if err != nil {
		return 0, err.Error()
	}
	return http.StatusOK, string(raw)
}

// serves checks that a path of the kubelet's server has a match for each pattern.
func (c *testCluster) serves(path string, patterns ...string) check {
	return func(t *assert.CollectT) {
		code, body := c.fromKubelet(path)
		require.Equal(t, http.StatusOK, code, body)
		for _, pattern := range patterns {
			assert.Regexp(t, pattern, body)
		}
	}
}

// withoutCredentials asks one of the kubelet's ports directly.
func (c *testCluster) withoutCredentials(url string) (code int) {
	// The kubelet's certificate is self-signed.
	transport := &http.Transport{DialContext: c.node.DialContext, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	defer transport.CloseIdleConnections()
	request, err := http.NewRequestWithContext(c.t.Context(), http.MethodGet, url, nil)
	require.NoError(c.t, err)
	response, err := transport.RoundTrip(request)
	require.NoError(c.t, err)
	defer func() { _ = response.Body.Close() }()
	return response.StatusCode
}

// checkDebugPageIsPrivate needs the page to be on, or it would prove nothing.
func (c *testCluster) checkDebugPageIsPrivate() {
	c.eventually("/debug/pleg", c.serves("/debug/pleg", `"state":`))
	code := c.withoutCredentials("https://" + realnode.IP + ":10250/debug/pleg")
	assert.Equal(c.t, http.StatusUnauthorized, code)
	code = c.withoutCredentials("http://" + realnode.IP + ":10255/debug/pleg")
	assert.Equal(c.t, http.StatusNotFound, code, "the read-only port")
}

func TestTheDebugPageNeedsTheDebuggingHandlers(t *testing.T) {
	t.Parallel()
	eachMode(t, setup{config: "enableDebuggingHandlers: false\n"}, func(t *testing.T, c *testCluster) {
		c.eventually("the plegkit series", c.serves("/metrics", `(?m)^plegkit_`))
		code, body := c.fromKubelet("/debug/pleg")
		assert.Equal(t, http.StatusNotFound, code, body)
	})
}
