package main

import (
	"bytes"
	"fmt"
	"go/constant"
	"go/format"
	"go/types"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// printer writes a package's exported declarations.
type printer struct {
	pkg  *types.Package
	body bytes.Buffer
	// imports maps the names in use to import paths.
	imports map[string]string
}

// declarations returns the package's API as Go source without function bodies.
func declarations(pkg *types.Package) ([]byte, error) {
	p := &printer{pkg: pkg, imports: map[string]string{}}
	for _, name := range pkg.Scope().Names() {
		if object := pkg.Scope().Lookup(name); object.Exported() {
			p.object(object)
		}
	}
	source := fmt.Appendf(nil, "package %s\n\n", pkg.Name())
	for _, name := range slices.Sorted(maps.Keys(p.imports)) {
		if isInternal(p.imports[name]) {
			return nil, fmt.Errorf("its API exposes a type of %s", p.imports[name])
		}
		source = fmt.Appendf(source, "import %s %q\n", name, p.imports[name])
	}
	return format.Source(append(source, p.body.Bytes()...))
}

func (p *printer) qualifier(other *types.Package) string {
	if other == p.pkg {
		return ""
	}
	name := other.Name()
	for n := 2; p.imports[name] != "" && p.imports[name] != other.Path(); n++ {
		name = other.Name() + "_" + strconv.Itoa(n)
	}
	p.imports[name] = other.Path()
	return name
}

func (p *printer) typeString(t types.Type) string { return types.TypeString(t, p.qualifier) }

// madeUpResultName is what the compiler calls the results of a function that returns
// from inside a range over a function.
var madeUpResultName = regexp.MustCompile(`#rv\d+ `)

func (p *printer) signature(t types.Type) string {
	return madeUpResultName.ReplaceAllString(strings.TrimPrefix(p.typeString(t), "func"), "")
}

func (p *printer) line(format string, args ...any) { fmt.Fprintf(&p.body, format+"\n", args...) }

func (p *printer) object(object types.Object) {
	switch object := object.(type) {
	case *types.Const:
		p.constant(object)
	case *types.Var:
		p.line("var %s %s", object.Name(), p.typeString(object.Type()))
	case *types.Func:
		p.line("func %s%s", object.Name(), p.signature(object.Type()))
	case *types.TypeName:
		if alias, ok := object.Type().(*types.Alias); ok {
			p.line("type %s = %s", p.typeString(alias), p.typeString(alias.Rhs()))
			return
		}
		p.definition(object.Type())
		p.methods(object)
	}
}

func (p *printer) constant(c *types.Const) {
	value := c.Val().ExactString()
	if c.Val().Kind() == constant.Float {
		value = "1.0 * " + value // It is a fraction of two integers.
	}
	if basic, ok := c.Type().(*types.Basic); ok && basic.Info()&types.IsUntyped != 0 {
		p.line("const %s = %s", c.Name(), value)
		return
	}
	p.line("const %s %s = %s", c.Name(), p.typeString(c.Type()), value)
}

func (p *printer) definition(t types.Type) {
	switch underlying := t.Underlying().(type) {
	case *types.Struct:
		p.line("type %s struct {", p.typeString(t))
		p.fields(underlying)
		p.line("}")
	case *types.Interface:
		p.line("type %s interface {", p.typeString(t))
		for embedded := range underlying.EmbeddedTypes() {
			p.line("%s", p.typeString(embedded))
		}
		for method := range underlying.ExplicitMethods() {
			p.line("%s%s", method.Name(), p.signature(method.Type()))
		}
		p.line("}")
	default:
		p.line("type %s %s", p.typeString(t), p.typeString(underlying))
	}
}

func (p *printer) fields(s *types.Struct) {
	hiddenIncomparable := false
	for field := range s.Fields() {
		switch {
		case !field.Exported():
			hiddenIncomparable = hiddenIncomparable || !types.Comparable(field.Type())
		case field.Embedded():
			p.line("%s", p.typeString(field.Type()))
		default:
			p.line("%s %s", field.Name(), p.typeString(field.Type()))
		}
	}
	// Whether == works on a struct is all that its unexported fields show.
	if hiddenIncomparable {
		p.line("_ func()")
	}
}

// methods writes promoted methods too, as they may come from an unexported field.
func (p *printer) methods(name *types.TypeName) {
	onValue := types.NewMethodSet(name.Type())
	for method := range types.NewMethodSet(types.NewPointer(name.Type())).Methods() {
		if !method.Obj().Exported() {
			continue
		}
		receiver := name.Name()
		if onValue.Lookup(nil, method.Obj().Name()) == nil {
			receiver = "*" + receiver
		}
		p.line("func (%s) %s%s", receiver, method.Obj().Name(), p.signature(method.Type()))
	}
}
