package includes

import (
	"path/filepath"
	"testing"

	"lbtune/internal/testenv"
)

func TestSees(t *testing.T) {
	dir := t.TempDir()
	var files []string
	for name, text := range map[string]string{
		"k.h": `#pragma once
#include "always.h"
#if OPTION
#include "optional.h"
struct Beside;
#else
struct Otherwise;
#endif
/* Two
lines */ #ifdef __CUDACC__
#include "gpu.h"
struct Around;
kernel
#endif
#include "late.h"
`,
		"always.h":   "// A guard.\n#ifndef ALWAYS_H\n#define ALWAYS_H\nstruct Always;\n#if OPTION\nstruct Inner;\n#include \"deep.h\"\n#endif\n#define MAKE \\\n  struct Made;\nMAKE\n#endif\n",
		"optional.h": "struct Optional;\n",
		"deep.h":     "struct Deep;\n",
		"gpu.h":      "struct Gpu;\n",
		"late.h":     "struct Late;\n",
		"other.h":    "struct Other;\n",
	} {
		files = append(files, testenv.Write(t, dir, name, text))
	}
	sight := NewSight(files)
	for identifier, c := range map[string]struct {
		file string
		line int
		want bool
	}{
		"Always": {"always.h", 4, true}, "Gpu": {"gpu.h", 1, true}, "Around": {"k.h", 12, true},
		"Inner": {"always.h", 6, false}, "Made": {"always.h", 11, false}, "Deep": {"deep.h", 1, false}, "Optional": {"optional.h", 1, false},
		"Beside": {"k.h", 5, false}, "Otherwise": {"k.h", 7, false}, "Late": {"late.h", 1, false}, "Other": {"other.h", 1, false},
	} {
		if got := sight.Sees(Place{filepath.Join(dir, "k.h"), 13}, Place{filepath.Join(dir, c.file), c.line}, identifier); got != c.want {
			t.Errorf("%s: got %t", identifier, got)
		}
	}
}
