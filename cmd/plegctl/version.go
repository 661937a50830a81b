package main

import (
	"cmp"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/plegkit/plegkit/internal/view"
)

// build is what Go recorded in the program. Its keys are public.
type build struct {
	Version    string `json:"version"`
	Commit     string `json:"commit,omitempty"`
	CommitTime string `json:"commitTime,omitempty"`
	// Modified says that the checkout had changes that were not committed.
	Modified  bool   `json:"modified"`
	GoVersion string `json:"goVersion"`
	Platform  string `json:"platform"`
	CRIAPI    string `json:"criAPIVersion,omitempty"`
}

const unknownVersion = "(devel)"

func thisBuild() build {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		info = &debug.BuildInfo{}
	}
	return buildOf(info)
}

func buildOf(info *debug.BuildInfo) build {
	b := build{
		Version:   cmp.Or(info.Main.Version, unknownVersion),
		GoVersion: runtime.Version(),
		Platform:  runtime.GOOS + "/" + runtime.GOARCH,
	}
	for _, setting := range info.Settings {
		switch setting.Key {
		case "vcs.revision":
			b.Commit = setting.Value
		case "vcs.time":
			b.CommitTime = setting.Value
		case "vcs.modified":
			b.Modified = setting.Value == "true"
		}
	}
	for _, module := range info.Deps {
		if module.Path == "k8s.io/cri-api" {
			b.CRIAPI = cmp.Or(module.Replace, module).Version
		}
	}
	return b
}

func (b build) text() string {
	var out strings.Builder
	fmt.Fprintf(&out, "plegctl %s\n", b.Version)
	switch {
	case b.Modified:
		fmt.Fprintf(&out, "Commit:   %s of %s, with uncommitted changes\n", b.Commit, b.CommitTime)
	case b.Commit != "":
		fmt.Fprintf(&out, "Commit:   %s of %s\n", b.Commit, b.CommitTime)
	case b.Version == unknownVersion:
		out.WriteString("Commit:   not recorded; build in a git clone with go build -buildvcs=true\n")
	}
	fmt.Fprintf(&out, "Go:       %s %s\n", b.GoVersion, b.Platform)
	if b.CRIAPI != "" {
		fmt.Fprintf(&out, "cri-api:  %s\n", b.CRIAPI)
	}
	return out.String()
}

func newVersionCommand(sys system) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print plegctl's version, and what it was built from",
		Args:  cobra.NoArgs,
	}
	output := addOutputFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		if output.value == outputJSON {
			return outputError(view.WriteJSON(sys.stdout, thisBuild()))
		}
		_, err := io.WriteString(sys.stdout, thisBuild().text())
		return outputError(err)
	}
	return cmd
}
