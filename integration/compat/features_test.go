package compat

import (
	"fmt"
	"go/types"
	"regexp"
	"slices"
	"strings"
)

const module = "github.com/rangestore/rangestore"

// features lists what a program can rely on in pkg. A change that could break one
// changes a line or takes it away, and a harmless one at most adds lines.
func features(pkg *types.Package) (lines []string) {
	private := regexp.MustCompile(`\b` + pkg.Name() + `\.[a-z]\w*`)
	for _, name := range pkg.Scope().Names() {
		if object := pkg.Scope().Lookup(name); object.Exported() {
			for _, feature := range featuresOf(object) {
				lines = append(lines, strings.TrimPrefix(pkg.Path(), module+"/")+"."+name+private.ReplaceAllString(feature, "private"))
			}
		}
	}
	return lines
}

func featuresOf(object types.Object) []string {
	switch object := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf(" const %s = %s", spell(object.Type()), object.Val().ExactString())}
	case *types.Var:
		return []string{" var " + spell(object.Type())}
	case *types.TypeName:
		if object.IsAlias() {
			return []string{" = " + spell(types.Unalias(object.Type()))}
		}
		return featuresOfType(object.Type())
	default:
		return []string{" " + spell(object.Type())}
	}
}

func featuresOfType(t types.Type) (lines []string) {
	switch under := t.Underlying().(type) {
	case *types.Interface: // one line, since a further method breaks every implementation
		var methods []string
		for method := range under.Methods() {
			methods = append(methods, method.Name()+strings.TrimPrefix(spell(method.Type()), "func"))
		}
		return []string{" interface{" + strings.Join(methods, "; ") + "}"}
	case *types.Struct:
		lines = append(fieldsOf(under), " struct")
		if types.Comparable(t) && !isHandle(t) {
			lines = append(lines, " is comparable")
		}
	default:
		lines = []string{" type " + spell(under)}
	}
	for receiver, set := range map[string]types.Type{"value": t, "pointer": types.NewPointer(t)} {
		for method := range types.NewMethodSet(set).Methods() {
			onValue := types.NewMethodSet(t).Lookup(nil, method.Obj().Name()) != nil
			if method.Obj().Exported() && onValue == (receiver == "value") {
				lines = append(lines, fmt.Sprintf(".%s %s method%s", method.Obj().Name(), receiver, strings.TrimPrefix(spell(method.Type()), "func")))
			}
		}
	}
	return lines
}

// isHandle reports whether a struct is used only through pointers, which compare
// whatever it holds.
func isHandle(t types.Type) bool {
	exported := func(m *types.Selection) bool { return m.Obj().Exported() }
	return len(fieldsOf(t.Underlying().(*types.Struct))) == 0 && !slices.ContainsFunc(slices.Collect(types.NewMethodSet(t).Methods()), exported)
}

func fieldsOf(s *types.Struct) (lines []string) {
	for i := range s.NumFields() {
		field, kind := s.Field(i), "field"
		if field.Embedded() {
			kind = "embedded"
		}
		if field.Exported() {
			lines = append(lines, strings.TrimSpace(fmt.Sprintf(".%s %s %s %s", field.Name(), kind, spell(field.Type()), s.Tag(i))))
		} else if inner, ok := field.Type().Underlying().(*types.Struct); ok && field.Embedded() {
			lines = append(lines, fieldsOf(inner)...)
		}
	}
	return lines
}

// spell names this module's public packages briefly, and all others in full.
func spell(t types.Type) string {
	return types.TypeString(unnamed(t), func(pkg *types.Package) string {
		if strings.HasPrefix(pkg.Path(), module) && !isInternal(pkg.Path()) {
			return pkg.Name()
		}
		return pkg.Path()
	})
}

// unnamed drops the names of a function's parameters, on which no caller depends.
func unnamed(t types.Type) types.Type {
	f, ok := t.(*types.Signature)
	if !ok || f.TypeParams() != nil {
		return t
	}
	strip := func(tuple *types.Tuple) *types.Tuple {
		var vars []*types.Var
		for v := range tuple.Variables() {
			vars = append(vars, types.NewParam(0, nil, "", unnamed(v.Type())))
		}
		return types.NewTuple(vars...)
	}
	return types.NewSignatureType(nil, nil, nil, strip(f.Params()), strip(f.Results()), f.Variadic())
}

func isInternal(text string) bool { return strings.Contains(text, "/internal/") }
