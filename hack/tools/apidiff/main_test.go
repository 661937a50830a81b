package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const library = `package lib

import "slices"
import "time"

const Limit = 3
const Ratio = 0.25
const Period time.Duration = 5

type Reader interface{ Read() error }
type Options struct{ Window int; Wait time.Duration; hidden int }
type Client struct{ base; calls []int }
type base struct{}

func (*base) Close() error { return nil }
func New(Options) *Client { return nil }
func First(all []int) (int, bool) { for n := range slices.Values(all) { return n, true }; return 0, false }
`

func TestCheck(t *testing.T) {
	for name, test := range map[string]struct {
		old, new string
		want     string
		breaks   bool
	}{
		"no change":          {},
		"unexported change":  {old: "calls []int", new: "calls map[int]int"},
		"added field":        {"hidden int", "Extra int", "Options.Extra: added", false},
		"removed function":   {"func New", "func create", "New: removed", true},
		"changed signature":  {"New(Options)", "New(Options, int)", "New: changed", true},
		"changed field":      {"Window int", "Window uint", "Options.Window: changed", true},
		"changed constant":   {"Limit = 3", "Limit = 4", "Limit: value changed", true},
		"grown interface":    {"Read() error", "Read() error; More()", "Reader.More: added", true},
		"lost comparability": {"hidden int", "hidden []int", "old is comparable, new is not", true},
		"lost promotion":     {"base; calls", "calls", "Close: removed", true},
		"emptied package":    {library, "package lib", "New: removed", true},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			baseline := filepath.Join(dir, "api.txt")
			require.NoError(t, os.WriteFile(filepath.Join(dir, "go.mod"), []byte("module example.com/lib\ngo 1.26\n"), 0o600))
			require.NoError(t, os.WriteFile(filepath.Join(dir, "lib.go"), []byte(library), 0o600))
			require.NoError(t, record(dir, baseline))
			require.NoError(t, os.WriteFile(filepath.Join(dir, "lib.go"), []byte(strings.Replace(library, test.old, test.new, 1)), 0o600))

			var out strings.Builder
			err := check(dir, baseline, &out)

			assert.Equal(t, test.breaks, err != nil, "error: %v", err)
			assert.Contains(t, out.String(), test.want)
			assert.Equal(t, test.want == "", out.Len() == 0, out.String())
		})
	}
}

func TestRecordingOnlyAddsLines(t *testing.T) {
	dir := t.TempDir()
	baseline := filepath.Join(dir, "api.txt")
	require.NoError(t, os.WriteFile(filepath.Join(dir, "go.mod"), []byte("module example.com/lib\ngo 1.26\n"), 0o600))
	recordedLines := func(source string) []string {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "lib.go"), []byte(source), 0o600))
		require.NoError(t, record(dir, baseline))
		text, err := os.ReadFile(baseline)
		require.NoError(t, err)
		return strings.Split(string(text), "\n")
	}

	before := recordedLines(library)
	after := recordedLines(strings.Replace(library, "hidden int", "AMuchLongerName int", 1))

	assert.Subset(t, after, before)
	assert.Len(t, after, len(before)+1)
}
