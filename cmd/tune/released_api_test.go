package main

import (
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"lbtune/internal/testenv"
)

var release = flag.Bool("release", false, "add what exists today to the lists in testdata/released")

// wantReleased fails for each line of a list in testdata/released that today's lines lack.
func wantReleased(t *testing.T, name string, today []string) {
	t.Helper()
	path := filepath.Join(testenv.Root(t), "testdata", "released", name)
	released := strings.FieldsFunc(testenv.Read(t, path), func(r rune) bool { return r == '\n' })
	for _, line := range released {
		if !slices.Contains(today, line) {
			t.Errorf("this was released, and is gone or changed: %s", line)
		}
	}
	if *release && !t.Failed() {
		slices.Sort(today)
		testenv.Write(t, filepath.Dir(path), name, strings.Join(slices.Compact(today), "\n")+"\n")
	}
}

func TestReleasedFlagsRemain(t *testing.T) {
	var today []string
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		today = append(today, cmd.CommandPath())
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			today = append(today, fmt.Sprintf("%s --%s takes-value=%t default=%q", cmd.CommandPath(), f.Name, f.NoOptDefVal == "", f.DefValue))
			if f.Shorthand != "" {
				today = append(today, fmt.Sprintf("%s -%s is --%s", cmd.CommandPath(), f.Shorthand, f.Name))
			}
		})
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	visit(rootCommand())
	wantReleased(t, "flags.txt", today)
}

func TestReleasedGoIdentifiersRemain(t *testing.T) {
	list := exec.CommandContext(t.Context(), "go", "list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}", "./...")
	list.Dir = testenv.Root(t)
	out, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	exports := map[string]string{}
	for line := range strings.Lines(string(out)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[path] = file
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	var today []string
	for path := range exports {
		if !strings.HasPrefix(path, "lbtune/") || strings.Contains(path, "/internal") || strings.Contains(path, "/cmd/") {
			continue
		}
		pkg, err := compiled.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range pkg.Scope().Names() {
			if object := pkg.Scope().Lookup(name); object.Exported() {
				for _, line := range describeObject(object) {
					today = append(today, path+" "+line)
				}
			}
		}
	}
	wantReleased(t, "api.txt", today)
}

// describeObject gives a line for each thing that a caller can depend on.
func describeObject(object types.Object) []string {
	name, typ := object.Name(), object.Type()
	switch object := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("const %s %s = %s", name, spellType(typ), object.Val().ExactString())}
	case *types.Func, *types.Var:
		return []string{name + " " + spellType(typ)}
	}
	var lines []string
	if types.Comparable(typ) {
		lines = append(lines, "type "+name+" is comparable")
	}
	switch underlying := typ.Underlying().(type) {
	case *types.Struct:
		lines = append(lines, "type "+name+" struct")
		for field := range underlying.Fields() {
			if field.Exported() {
				lines = append(lines, fmt.Sprintf("field %s.%s %s embedded=%t", name, field.Name(), spellType(field.Type()), field.Embedded()))
			}
		}
	case *types.Interface:
		if !slices.ContainsFunc(slices.Collect(underlying.Methods()), func(m *types.Func) bool { return !m.Exported() }) {
			lines = append(lines, fmt.Sprintf("type %s needs %d methods", name, underlying.NumMethods())) // one more breaks its implementations
		}
	default:
		lines = append(lines, "type "+name+" "+spellType(underlying))
	}
	for receiver, methods := range map[string]*types.MethodSet{name: types.NewMethodSet(typ), "*" + name: types.NewMethodSet(types.NewPointer(typ))} {
		for method := range methods.Methods() {
			if method.Obj().Exported() {
				lines = append(lines, fmt.Sprintf("method (%s).%s %s", receiver, method.Obj().Name(), spellType(method.Type())))
			}
		}
	}
	return lines
}

// spellType leaves out the names of parameters, and of this module's packages, since a type may move behind an alias.
func spellType(typ types.Type) string {
	if s, ok := typ.(*types.Signature); ok {
		unnamed := func(tuple *types.Tuple) *types.Tuple {
			var list []*types.Var
			for v := range tuple.Variables() {
				list = append(list, types.NewParam(token.NoPos, nil, "", v.Type()))
			}
			return types.NewTuple(list...)
		}
		typ = types.NewSignatureType(nil, nil, nil, unnamed(s.Params()), unnamed(s.Results()), s.Variadic())
	}
	return types.TypeString(typ, func(p *types.Package) string {
		if strings.HasPrefix(p.Path(), "lbtune/") {
			return ""
		}
		return p.Name()
	})
}
