package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
	"golang.org/x/tools/txtar"
)

// module is a module as it stands on disk.
type module struct {
	// public holds the packages that others can import, ordered by path.
	public []*types.Package
	// loaded also holds the extra packages that were asked for.
	loaded map[string]*types.Package
}

// Import makes a module a [types.Importer].
func (m module) Import(path string) (*types.Package, error) {
	if pkg := m.loaded[path]; pkg != nil {
		return pkg, nil
	}
	return nil, fmt.Errorf("package %s is gone", path)
}

func load(dir string, extra []string) (module, error) {
	config := &packages.Config{Dir: dir, Mode: packages.NeedName | packages.NeedFiles | packages.NeedTypes | packages.NeedModule}
	pkgs, err := packages.Load(config, append([]string{"./..."}, extra...)...)
	if err != nil {
		return module{}, err
	}
	m := module{loaded: map[string]*types.Package{}}
	for _, pkg := range pkgs {
		if len(pkg.Errors) > 0 {
			return module{}, fmt.Errorf("load %s: %w", pkg.PkgPath, pkg.Errors[0])
		}
		m.loaded[pkg.PkgPath] = pkg.Types
		own := pkg.Module != nil && pkg.Module.Main
		if own && pkg.Name != "main" && !isInternal(pkg.PkgPath) && slices.ContainsFunc(pkg.Types.Scope().Names(), token.IsExported) {
			m.public = append(m.public, pkg.Types)
		}
	}
	slices.SortFunc(m.public, func(a, b *types.Package) int { return strings.Compare(a.Path(), b.Path()) })
	return m, nil
}

// isInternal covers test/ too: its helpers are importable only so that every module can share them.
func isInternal(path string) bool {
	return slices.ContainsFunc(strings.Split(path, "/"), func(folder string) bool { return folder == "internal" || folder == "test" })
}

// compare returns the changes from the baseline to the module in dir.
func compare(dir string, baseline *txtar.Archive) ([]apidiff.Change, error) {
	positions := token.NewFileSet()
	files := map[string]*ast.File{}
	var imports []string
	for _, recorded := range baseline.Files {
		file, err := parser.ParseFile(positions, recorded.Name, recorded.Data, 0)
		if err != nil {
			return nil, fmt.Errorf("read the baseline: %w", err)
		}
		files[recorded.Name] = file
		for _, spec := range file.Imports {
			imports = append(imports, strings.Trim(spec.Path.Value, `"`))
		}
	}
	current, err := load(dir, imports)
	if err != nil {
		return nil, err
	}

	var changes []apidiff.Change
	for _, recorded := range baseline.Files {
		for _, change := range current.changesFrom(recorded.Name, positions, files[recorded.Name]) {
			changes = append(changes, apidiff.Change{Message: recorded.Name + ": " + change.Message, Compatible: change.Compatible})
		}
	}
	for _, pkg := range current.public {
		if files[pkg.Path()] == nil {
			changes = append(changes, apidiff.Change{Message: pkg.Path() + ": package added", Compatible: true})
		}
	}
	return changes, nil
}

// changesFrom reads one recorded package against today's other packages, each of
// which is compared in its own turn.
func (m module) changesFrom(path string, positions *token.FileSet, recorded *ast.File) []apidiff.Change {
	current := m.loaded[path]
	if current == nil {
		return []apidiff.Change{{Message: "package removed"}}
	}
	config := types.Config{Importer: m, IgnoreFuncBodies: true}
	old, err := config.Check(path, positions, []*ast.File{recorded}, nil)
	if err != nil {
		return []apidiff.Change{{Message: "the recorded API does not compile: " + err.Error()}}
	}
	return apidiff.Changes(old, current).Changes
}
