package patchbuild

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// RootModule is the path of plegkit's own module.
const RootModule = "github.com/plegkit/plegkit"

// GoMod is what "go mod edit -json" prints.
type GoMod struct {
	Module  ModuleVersion
	Require []ModuleVersion
	Replace []struct{ Old, New ModuleVersion }
}

// ModuleVersion is a module in a go.mod.
type ModuleVersion struct{ Path, Version string }

// Required returns the version that is required of a module, or "".
func (m GoMod) Required(path string) string {
	for _, required := range m.Require {
		if required.Path == path {
			return required.Version
		}
	}
	return ""
}

// Replacement returns the path that replaces a module, or "".
func (m GoMod) Replacement(path string) string {
	for _, replace := range m.Replace {
		if replace.Old.Path == path {
			return replace.New.Path
		}
	}
	return ""
}

// ReadGoMod parses the go.mod at path.
func ReadGoMod(ctx context.Context, path string) (GoMod, error) {
	out, err := Command(ctx, "", "go", "mod", "edit", "-json", path)
	if err != nil {
		return GoMod{}, err
	}
	var mod GoMod
	if err := json.Unmarshal(out, &mod); err != nil {
		return GoMod{}, fmt.Errorf("parse %s: %w", path, err)
	}
	return mod, nil
}

// CurrentModule returns the folder and the go.mod of the module around the working
// directory. Outside any module, both are zero.
func CurrentModule(ctx context.Context) (dir string, mod GoMod, err error) {
	out, err := Command(ctx, "", "go", "env", "GOMOD")
	if err != nil {
		return "", GoMod{}, err
	}
	path := strings.TrimSpace(string(out))
	if filepath.Base(path) != "go.mod" {
		return "", GoMod{}, nil
	}
	mod, err = ReadGoMod(ctx, path)
	return filepath.Dir(path), mod, err
}

// CopyFile copies one of a module's files, and makes the folders that it needs.
func CopyFile(from, to string) error {
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	return os.WriteFile(to, data, 0o644)
}
