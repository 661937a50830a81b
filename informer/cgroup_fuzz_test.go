package informer_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/test/cgrouptest"
)

func FuzzByCgroup(f *testing.F) {
	table := syncedTable(f, 1)
	known := ids(table.List())
	// Inputs have stand-ins for the ids, which may differ from run to run.
	withIDs := strings.NewReplacer("@1", known[0], "@2", known[1]).Replace
	for _, path := range cgrouptest.Paths("@1", "@2") {
		f.Add(path)
	}
	f.Fuzz(func(t *testing.T, pattern string) {
		path := withIDs(pattern)
		if !cgrouptest.Possible(path) {
			t.Skip()
		}
		named := cgrouptest.Named(path, known)
		for _, form := range []string{
			path, "/sys/fs/cgroup" + path, cgrouptest.Line("cpu,cpuacct", path, false), cgrouptest.Line("", path, true),
		} {
			c, found := table.ByCgroup(form)
			require.Equal(t, len(named) > 0, found, "%q", form)
			if found {
				require.Equal(t, named[0], c.ID, "%q", form)
			}
		}
	})
}
