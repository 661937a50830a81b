package runtimes

import (
	"testing"

	"github.com/stretchr/testify/assert"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

func traitsOf(name, version string) Traits {
	return Of(&runtimeapi.VersionResponse{RuntimeName: name, RuntimeVersion: version})
}

func TestWhichStreamsAreShared(t *testing.T) {
	for _, test := range []struct {
		name, version string
		shared        bool
	}{
		{"containerd", "1.6.20~ds1", false},
		{"containerd", "v1.7.32", true},
		{"containerd", "1.7.24~ds1", true},
		{"containerd", "v1.7.23-k3s2", true},
		{"containerd", "v2.0.0-rc.1", false},
		{"containerd", "2.4.2+unknown", false},
		{"containerd", "10.1", false},
		{"containerd", "", true},
		{"containerd", "3f2a91c.m", true},
		{"containerd", "+2.0", true},
		{"containerd", "2.-1", true},
		{"containerd", "99999999999999999999.0", true},
		{"cri-o", "1. 28", true},
		{"cri-o", "1.9.0", true},
		{"cri-o", "1.27.8-3.rhaos4.14.el9", true},
		{"cri-o", "1.28.0", false},
		{"cri-o", "1.37.0", false},
		{"docker", "1.7.0", false},
	} {
		assert.Equal(t, test.shared, traitsOf(test.name, test.version).SharedStream, "%s %q", test.name, test.version)
	}
}

func TestWhichCRIOCanPanicWhenASubscriberLeaves(t *testing.T) {
	for version, want := range map[string]bool{"1.27.8": false, "1.28.0": true, "1.32.13": true, "1.33.0": false, "2.0.0": false} {
		assert.Equal(t, want, traitsOf("cri-o", version).LeavingCanPanic, version)
	}
}

func TestOnlyContainerd2VouchesForItsStream(t *testing.T) {
	assert.True(t, traitsOf("containerd", "v2.0.0").StreamAlwaysOn)
	assert.False(t, traitsOf("containerd", "v1.7.32").StreamAlwaysOn)
	assert.False(t, traitsOf("containerd", "3f2a91c.m").StreamAlwaysOn)
	assert.False(t, traitsOf("cri-o", "1.37.0").StreamAlwaysOn)
}

func TestAnUnknownRuntimeGetsNoWorkaround(t *testing.T) {
	assert.Zero(t, traitsOf("frakti", "1.7.0"))
	assert.Equal(t, Traits{NoStream: true}, traitsOf("docker", "28.1.1"))
}

func TestARuntimeThatCannotBeAskedIsStillSwept(t *testing.T) {
	assert.Equal(t, Traits{LockBlocksLists: true, PendingExitCode: true, LostExitCode: true}, Of(nil))
}

func TestWorkaroundsStandDownOnAPatchedContainerd(t *testing.T) {
	assert.True(t, traitsOf("containerd", "2.4.2+unknown").LockBlocksLists)
	assert.True(t, traitsOf("containerd", "2.4.2+unknown").SubscriberCanHang)
	assert.Equal(t, Traits{StreamAlwaysOn: true, LockIsHidden: true, StatsCallShims: true, LostExitCode: true}, traitsOf("containerd", "2.4.2+plegkit"))
	assert.Equal(t, Traits{SharedStream: true, LockIsHidden: true, StatsCallShims: true, LostExitCode: true}, traitsOf("containerd", "1.7.32+plegkit"))
}
