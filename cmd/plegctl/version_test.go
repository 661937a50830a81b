package main

import (
	"runtime"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestVersionSaysWhatABuildCameFrom(t *testing.T) {
	checkout := func(modified string) *debug.BuildInfo {
		return &debug.BuildInfo{Settings: []debug.BuildSetting{
			{Key: "vcs.revision", Value: "0123abc"}, {Key: "vcs.time", Value: "2026-01-02T03:04:05Z"}, {Key: "vcs.modified", Value: modified},
		}}
	}
	release := &debug.BuildInfo{
		Main: debug.Module{Version: "v0.2.0"},
		Deps: []*debug.Module{{Path: "k8s.io/cri-api", Version: "v0.0.0", Replace: &debug.Module{Version: "v0.36.3"}}},
	}
	for pattern, info := range map[string]*debug.BuildInfo{
		"^plegctl v0.2.0\nGo: .*\ncri-api: +v0.36.3\n$":                       release,
		"\nCommit: +0123abc of 2026-01-02T03:04:05Z\n":                        checkout("false"),
		"\nCommit: +0123abc of .*, with uncommitted changes\n":                checkout("true"),
		"^plegctl \\(devel\\)\nCommit: +not recorded; .*-buildvcs=true\nGo: ": {},
	} {
		assert.Regexp(t, pattern, buildOf(info).text())
	}
}

func TestVersionNeedsNoRuntime(t *testing.T) {
	text := plegctl(t, "version")
	assert.Equal(t, exitOK, text.code)
	assert.Contains(t, text.stdout.String(), runtime.Version())

	object := decode(t, plegctl(t, "version", "-o", "json").stdout.String())
	assert.Equal(t, text.firstLine(), "plegctl "+object["version"].(string))
	assert.Equal(t, runtime.GOOS+"/"+runtime.GOARCH, object["platform"])
}
