package compat

import (
	"bytes"
	"errors"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestGoAPI(t *testing.T) {
	if testing.Short() {
		t.Skip("runs the go command")
	}
	t.Parallel()
	var public []string
	for _, pkg := range importable(t) {
		switch strings.TrimPrefix(pkg.Path(), module+"/") {
		case "kv/kvpb": // generated, and make lint holds its source to a record
		case "fsm", "membership":
			for _, name := range pkg.Scope().Names() {
				if f, ok := pkg.Scope().Lookup(name).(*types.Func); ok && f.Exported() && !isInternal(f.Signature().Params().String()) {
					t.Errorf("other modules can call %s: give it a hidden.Key", f.FullName())
				}
			}
		default:
			public = append(public, features(pkg)...)
		}
	}
	for _, feature := range public {
		if isInternal(feature) || strings.Contains(feature, "fsm.") || strings.Contains(feature, "membership.") {
			t.Fatalf("%s shows a type that is not public", feature)
		}
	}
	holdTo(t, "go.txt", public)
}

// importable returns the packages that another module can import, as the compiler sees them.
func importable(t *testing.T) (packages []*types.Package) {
	list := []string{"list", "-export", "-f", "{{.Export}}"}
	paths := strings.Fields(run(t, "go", "list", "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, module+"/..."))
	var public []string
	for _, path := range paths {
		if !isInternal(path + "/") {
			public = append(public, path)
		}
	}
	compiled := strings.Split(run(t, "go", append(list, public...)...), "\n")
	for i, path := range public {
		open := func(string) (io.ReadCloser, error) { return os.Open(compiled[i]) }
		packages = append(packages, must(importer.ForCompiler(token.NewFileSet(), "gc", open).Import(path))(t))
	}
	return packages
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, &stderr)
	}
	return string(out)
}

func TestTheRecordTellsBreaksFromAdditions(t *testing.T) {
	const source = `package p
		const Limit = 8
		var Default Options
		type Options struct { Size int "json:\"size\""; hidden bool; base }
		type base struct { Name string }
		func (o Options) Valid() bool { return true }
		type Option func(*base)
		type Sink interface { Apply(n int) }
		func Open(dir string, each func(key string)) {}
	`
	featuresIn := func(t *testing.T, source string) []string {
		files := token.NewFileSet()
		file := must(parser.ParseFile(files, "p.go", source, 0))(t)
		return features(must(new(types.Config).Check(module+"/p", files, []*ast.File{file}, nil))(t))
	}
	for _, c := range []struct {
		from, to string
		want     error
	}{
		{"func Open", "func open", errBreak},
		{"dir string", "dir []byte", errBreak},
		{"key string)", "key string), more ...int", errBreak},
		{"= 8", "= 4", errBreak},
		{"Default Options", "Default *Options", errBreak},
		{"Size int", "Size int64", errBreak},
		{"size", "bytes", errBreak},
		{"Name string", "name string", errBreak},
		{"hidden bool", "hidden []bool", errBreak},
		{"(o Options)", "(o *Options)", errBreak},
		{"Apply(n int)", "Apply(n int); Close()", errBreak},
		{"Apply(n int)", "Apply(n int); sealed()", errBreak},
		{"hidden bool", "Shown bool", errUnrecorded},
		{"const Limit", "func (*Options) Reset() {}; const Limit", errUnrecorded},
		{"dir string, each func(key", "path string, visit func(k", nil},
		{"base", "settings", nil},
	} {
		t.Run(c.to, func(t *testing.T) {
			record := filepath.Join(t.TempDir(), "record")
			check(t, reconcile(record, featuresIn(t, source), true))
			changed := featuresIn(t, strings.ReplaceAll(source, c.from, c.to))
			if err := reconcile(record, changed, false); !errors.Is(err, c.want) {
				t.Errorf("the check gives %v, want %v", err, c.want)
			}
			if err := reconcile(record, changed, true); (err != nil) != errors.Is(c.want, errBreak) {
				t.Errorf("recording gives %v, and must refuse just the breaks", err)
			}
		})
	}
}
