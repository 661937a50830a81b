package realnode

import (
	"os"
	"path/filepath"
	"testing"
)

// OptInEnv names the variable that turns the real-node tests on when it is 1.
const OptInEnv = "PLEGKIT_REAL_NODE"

// SkipUnlessOptedIn skips a test that needs a real node, unless [OptInEnv] is 1.
func SkipUnlessOptedIn(tb testing.TB) {
	tb.Helper()
	if os.Getenv(OptInEnv) != "1" {
		tb.Skip(`needs root and a real containerd: run "make test-node", which sets ` + OptInEnv + "=1")
	}
}

// ForTest starts a node that lasts as long as the test, and shows its logs if
// the test fails. Without the opt-in the test is skipped; with it, anything
// that is missing is a failure.
func ForTest(tb testing.TB, options Options) *Node {
	tb.Helper()
	SkipUnlessOptedIn(tb)
	n, err := Start(tb.Context(), options)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if tb.Failed() {
			logs, _ := filepath.Glob(n.path("logs", "*.log"))
			for _, log := range logs {
				tb.Logf("the end of %s:\n%s", filepath.Base(log), tail(log))
			}
		}
		if err := n.Close(); err != nil {
			tb.Error(err)
		}
	})
	return n
}

// ProxyForTest puts a proxy in front of containerd for as long as the test lasts.
func (n *Node) ProxyForTest(tb testing.TB) *Proxy {
	tb.Helper()
	proxy, err := NewProxy(n.path("proxy.sock"), n.Endpoint())
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(proxy.Close)
	return proxy
}
