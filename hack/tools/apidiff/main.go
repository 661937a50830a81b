// Command apidiff keeps a module's exported API compatible with a baseline.
//
//	apidiff record MODULE_DIR BASELINE
//	apidiff check MODULE_DIR BASELINE
//
// The comparison is that of golang.org/x/exp/apidiff. The baseline is not that
// project's binary export data but Go declarations without bodies, which can be
// reviewed in a diff and depend on neither git history nor a Go release.
package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/tools/txtar"
)

func main() {
	if err := run(os.Args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "apidiff:", err)
		os.Exit(1)
	}
}

func run(args []string, out io.Writer) error {
	switch {
	case len(args) == 3 && args[0] == "record":
		return record(args[1], args[2])
	case len(args) == 3 && args[0] == "check":
		return check(args[1], args[2], out)
	default:
		return errors.New("usage: apidiff record|check MODULE_DIR BASELINE")
	}
}

func record(dir, baselinePath string) error {
	current, err := load(dir, nil)
	if err != nil {
		return err
	}
	previous, err := os.ReadFile(baselinePath)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	recorded := map[string][]byte{}
	for _, file := range txtar.Parse(previous).Files {
		recorded[file.Name] = file.Data
	}
	baseline := &txtar.Archive{Comment: []byte("The exported API that later releases must keep. Written by \"make api-record\".\n")}
	for _, pkg := range current.public {
		source, err := declarations(pkg)
		if err != nil {
			return fmt.Errorf("%s: %w", pkg.Path(), err)
		}
		baseline.Files = append(baseline.Files, txtar.File{Name: pkg.Path(), Data: keepSpacing(source, recorded[pkg.Path()])})
	}
	// What the text fails to capture would go unguarded, so it must read back equal.
	changes, err := compare(dir, baseline)
	if err != nil {
		return err
	}
	if len(changes) > 0 {
		return fmt.Errorf("the baseline cannot express this API: %s", changes[0].Message)
	}
	return os.WriteFile(baselinePath, txtar.Format(baseline), 0o644)
}

func check(dir, baselinePath string, out io.Writer) error {
	baseline, err := txtar.ParseFile(baselinePath)
	if err != nil {
		return err
	}
	if len(baseline.Files) == 0 {
		return fmt.Errorf("%s records no package", baselinePath)
	}
	changes, err := compare(dir, baseline)
	if err != nil {
		return err
	}
	for _, change := range changes {
		if change.Compatible {
			fmt.Fprintln(out, "compatible, not yet recorded:", change.Message)
			continue
		}
		fmt.Fprintln(out, "INCOMPATIBLE:", change.Message)
		err = fmt.Errorf("the API is not compatible with %s", baselinePath)
	}
	return err
}
