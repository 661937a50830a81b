package runtimes

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// releaseByCutting is the oracle: an optional v, digits, a dot and digits, or else zero.
func releaseByCutting(version string) majorMinor {
	const digits = "0123456789"
	majorText, rest, _ := strings.Cut(strings.TrimPrefix(version, "v"), ".")
	minorText := strings.TrimSuffix(rest, strings.TrimLeft(rest, digits))
	major, majorErr := strconv.Atoi(majorText)
	minor, minorErr := strconv.Atoi(minorText)
	if majorErr != nil || minorErr != nil || strings.Trim(majorText, digits) != "" {
		return majorMinor{}
	}
	return majorMinor{major, minor}
}

func FuzzVersion(f *testing.F) {
	for _, version := range []string{"1.6.20~ds1", "v1.7.23-k3s2", "v2.0.0-rc.1", "2.4.2+plegkit", "10.1", "1.27.8-3.rhaos4.14.el9", "1.33.0"} {
		f.Add(version)
	}
	f.Fuzz(func(t *testing.T, version string) {
		want := releaseByCutting(version)
		require.Equal(t, want, parseRelease(version), "%q", version)

		// Only a version that is known to be new enough may open the stream.
		containerd := traitsOf("containerd", version)
		require.Equal(t, want.major < 2, containerd.NoStream || containerd.SharedStream, "%q", version)
		crio := traitsOf("cri-o", version)
		require.Equal(t, want.major == 0 || want.major == 1 && want.minor < 33, crio.SharedStream || crio.LeavingCanPanic, "%q", version)
	})
}
