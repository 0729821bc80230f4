package includes

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestRoute(t *testing.T) {
	dir := t.TempDir()
	var files []string
	for name, text := range map[string]string{
		"src/a.cu":       "\ufeff#include \"util.h\"\r\n/*\n#include \"off.h\"\n*/\n  # include <lib/all.h>\n",
		"src/util.h":     "#include \"../src/a.cu\"\n",
		"src/off.h":      "",
		"inc/lib/all.h":  "#if 0\n#include \"../deep.h\"\n#endif\n",
		"inc/deep.h":     "",
		"inc/lib/util.h": "",
	} {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		files = append(files, path)
	}
	for to, want := range map[string][]string{"src/util.h": {"a.cu"}, "inc/deep.h": {"a.cu", "all.h"}, "src/off.h": nil, "inc/lib/util.h": nil} {
		route, found := New(files).Route(filepath.Join(dir, "src/a.cu"), filepath.Join(dir, to))
		var got []string
		for _, line := range route {
			got = append(got, filepath.Base(line.From))
		}
		if !slices.Equal(got, want) || found != (want != nil) {
			t.Errorf("%s is reached through %q, want %q", to, got, want)
		}
	}
}

func TestOccurrencesAreWholeWords(t *testing.T) {
	if got := slices.Collect(Occurrences("k kk _k k2 (k),k", "k")); !slices.Equal(got, []int{0, 12, 15}) {
		t.Errorf("got %v", got)
	}
}
