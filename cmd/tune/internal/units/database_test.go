package units

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"lbtune/internal/fault"
	"lbtune/internal/testenv"
)

const twoPrograms = `cmake_minimum_required(VERSION 3.20)
project(p CUDA CXX)
add_executable(sim a.cu sub/b.cu c.cpp)
set_target_properties(sim PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
target_include_directories(sim PRIVATE "inc dir")
target_compile_definitions(sim PRIVATE "MSG=\"a b\"")
add_executable(other d.cu)
set_target_properties(other PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
`

func TestReadsWhatCMakeWrites(t *testing.T) {
	cmake, nvcc, dir := testenv.Tool(t, "cmake"), testenv.Tool(t, "nvcc"), t.TempDir()
	testenv.Write(t, dir, "CMakeLists.txt", twoPrograms)
	for _, name := range []string{"a.cu", "sub/b.cu", "c.cpp", "d.cu", "inc dir/h.h"} {
		testenv.Write(t, dir, name, "")
	}
	build := filepath.Join(dir, "build")
	if out, err := exec.Command(cmake, "-S", dir, "-B", build, "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON",
		"-DCMAKE_CUDA_COMPILER="+nvcc, "-DCMAKE_CUDA_ARCHITECTURES=90", "-DCMAKE_CUDA_COMPILER_WORKS=1").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	db, err := Options{}.Load(build)
	if err != nil {
		t.Fatal(err)
	}
	u, err := db.Find(filepath.Join(dir, "a.cu"))
	if err != nil || len(db.Entries) != 3 || u.Compiler != nvcc || u.Dir != build {
		t.Fatalf("got %+v among %d units, %v", u, len(db.Entries), err)
	}
	for _, flag := range []string{`-DMSG="a b"`, "-I" + filepath.Join(dir, "inc dir")} {
		if !slices.Contains(u.Flags, flag) {
			t.Errorf("%q lacks %s", u.Flags, flag)
		}
	}
	if got := db.Link(u); len(got) != 1 || got[0].Source != filepath.Join(dir, "sub/b.cu") {
		t.Errorf("links %+v, want sub/b.cu alone", got)
	}
}

func load(t *testing.T, text string) (*Database, string, error) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"k.cu": "", "k.cpp": "", "a.rsp": "\xef\xbb\xbf-DA\r\n@b.rsp\r\n", "b.rsp": `"-DB=1 2"`, "loop.rsp": "@loop.rsp",
	} {
		testenv.Write(t, dir, name, text)
	}
	db, err := Options{}.Load(testenv.Write(t, dir, fileName, text))
	return db, dir, err
}

func TestEntries(t *testing.T) {
	for _, c := range []struct {
		entry, compiler, flags string
		hip, relocatable       bool
	}{
		{`"file": "k.cu", "arguments": ["nvcc", "-DA=x y", "-c", "./k.cu"]`, "nvcc", "-DA=x y|-c", false, false},
		{`"file": "k.cu", "command": "env X=/y /bin/ccache /cuda/nvcc -dc k.cu"`, "/cuda/nvcc", "-dc", false, true},
		{`"file": "k.cu", "command": "nvcc --options-file=a.rsp,b.rsp -rdc false k.cu"`, "nvcc", "-DA|-DB=1 2|-DB=1 2|-rdc|false", false, false},
		{`"file": "k.cpp", "command": "nvcc -x cu -optf b.rsp k.cpp"`, "nvcc", "-x|cu|-DB=1 2", false, false},
		{`"file": "k.cpp", "command": "hipcc -fgpu-rdc k.cpp"`, "hipcc", "-fgpu-rdc", true, true},
		{`"file": "k.cu", "command": "amdclang++ -x hip @b.rsp k.cu"`, "amdclang++", "-x|hip|-DB=1 2", true, false},
	} {
		db, _, err := load(t, "\xef\xbb\xbf[\r\n{\"directory\": \".\", "+c.entry+"}]\r\n")
		if err != nil {
			t.Errorf("%s: %v", c.entry, err)
			continue
		}
		u := db.Entries[0]
		if u.Compiler != c.compiler || strings.Join(u.Flags, "|") != c.flags || u.HIP != c.hip || u.Relocatable != c.relocatable || u.Stale != nil {
			t.Errorf("%s: got %+v", c.entry, u)
		}
	}
}

func TestBadDatabases(t *testing.T) {
	for text, want := range map[string]string{
		"[\n{\n,]":           fileName + ":3:",
		`{"file": "k.cu"}`:   "not a list",
		"\xff\xfe[\x00]\x00": "UTF-16",
		`[{"file": "k.cu"}]`: "entry 1 lacks",
		`[{"file": "k.cu", "command": "nvcc 'k.cu"}]`:                   "cannot be split",
		`[{"file": "k.cpp", "command": "nvcc k.cpp"}]`:                  "no CUDA or HIP source",
		`[{"file": "old/k.cu", "command": "nvcc old/k.cu"}]`:            "old/k.cu: name a source",
		`[{"file": "k.cu", "command": "nvcc @gone.rsp k.cu"}]`:          "is stale (response file gone.rsp",
		`[{"file": "k.cu", "command": "nvcc @loop.rsp k.cu"}]`:          "includes itself",
		`[{"directory": "gone", "file": "../k.cu", "command": "nvcc"}]`: "gone is gone",
	} {
		db, dir, err := load(t, text)
		if err == nil {
			_, err = db.Find(filepath.Join(dir, "k.cu"))
		}
		if !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
	if _, err := (Options{}).Load(t.TempDir()); !fault.IsInput(err) || !strings.Contains(err.Error(), "CMAKE_EXPORT_COMPILE_COMMANDS") {
		t.Errorf("an empty folder gave %v", err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`[{"directory": "/b", "file": "k.cu", "command": "ccache nvcc --options-file r -o CMakeFiles/t.dir/k.o k.cu"}]`, "-I'a b' @r")
	f.Add(`[{"file": "k.hip", "arguments": ["clang++", "-x", "hip", "@r"]}]`, "-fgpu-rdc")
	f.Fuzz(func(t *testing.T, text, response string) {
		db, err := parse("/b/"+fileName, []byte(text), func(path string) ([]byte, error) {
			if filepath.Base(path) != "r" {
				return nil, os.ErrNotExist
			}
			return []byte(response), nil
		})
		if err != nil {
			if !fault.IsInput(err) {
				t.Fatalf("%v is not marked as bad input", err)
			}
			return
		}
		for _, u := range db.Entries {
			if !filepath.IsAbs(u.Source) || !filepath.IsAbs(u.Dir) || slices.Contains(u.Flags, u.Source) || len(db.Link(u)) >= len(db.Entries) {
				t.Fatalf("bad unit %+v", u)
			}
		}
	})
}

func FuzzWatcherMessage(f *testing.F) {
	f.Add("/b\x00/bin/ccache\x002\x00nvcc\x00k.cu\x00NVCC_APPEND_FLAGS=-DA\x00\x000\x00")
	f.Fuzz(func(t *testing.T, message string) {
		c, _, err := readCall(bufio.NewReader(strings.NewReader(message)))
		if err != nil {
			return
		}
		parsed := c.parse(func(string) ([]byte, error) { return nil, os.ErrNotExist })
		for _, source := range parsed.sources {
			if u, isGPU := parsed.unit(source); isGPU && !filepath.IsAbs(u.Source) {
				t.Fatalf("bad unit %+v", u)
			}
		}
	})
}
