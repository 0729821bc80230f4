package overlay_test

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"lbtune/cmd/tune/internal/overlay"
	"lbtune/internal/cachedir"
	"lbtune/internal/testenv"
)

var seeds = flag.Int("seeds", 12, "how many series of random operations are tried")

func TestOverlay(t *testing.T) {
	testenv.Tool(t, "cc")
	t.Setenv(cachedir.Variable, filepath.Join(t.TempDir(), "a cache")) // LD_PRELOAD splits at spaces
	newLayer(t, t.TempDir())                                           // builds the library once
	for name, test := range map[string]func(*testing.T){
		"scripts": testScripts, "C and C++": testLibraries, "random operations": testRandomOperations, "sanitizer": testSanitizer,
		"kept folder": testKeptFolder, "large file": testLargeFile, "user's edit": testUsersEdit, "gaps": testGaps,
	} {
		t.Run(name, func(t *testing.T) { t.Parallel(); test(t) })
	}
}

func newLayer(t *testing.T, kept string) *overlay.Layer {
	t.Helper()
	layer, err := overlay.New(t.Context(), kept)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := layer.Discard(); err != nil {
			t.Error(err)
		}
	})
	return layer
}

func run(t *testing.T, dir string, env []string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", args, err, out)
	}
	return string(out)
}

// snapshot describes all that is under a folder.
func snapshot(t *testing.T, dir string) string {
	t.Helper()
	var all strings.Builder
	err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		info, err := os.Lstat(path)
		if err != nil {
			return err
		}
		if fmt.Fprintln(&all, path, info.Mode(), info.ModTime()); info.Mode().IsRegular() {
			all.WriteString(testenv.Read(t, path))
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return all.String()
}

// wantAsWithout runs a command under a layer, where it must change nothing, and then without, where it must print the same.
func wantAsWithout(t *testing.T, dir string, args ...string) {
	t.Helper()
	before := snapshot(t, dir)
	got := run(t, dir, newLayer(t, t.TempDir()).Env, args...)
	if after := snapshot(t, dir); after != before {
		t.Fatalf("%q changed the files from\n%s\nto\n%s", args, before, after)
	}
	want := run(t, dir, nil, args...)
	gotLines := strings.Split(got, "\n")
	for i, line := range strings.Split(want, "\n") {
		if i >= len(gotLines) || gotLines[i] != line {
			t.Fatalf("%q should print %q after\n%s", args, line, strings.Join(gotLines[max(i-40, 0):min(i+1, len(gotLines))], "\n"))
		}
	}
	if snapshot(t, dir) == before {
		t.Errorf("%q changes nothing anyway", args)
	}
}

func someFiles(t *testing.T) string {
	dir := t.TempDir()
	for _, name := range []string{"log", "checkpoint", "data/old", "data/deep/file"} {
		testenv.Write(t, dir, name, name+" as it was\n")
	}
	if err := os.WriteFile(filepath.Join(dir, "frozen"), nil, 0o444); err != nil {
		t.Fatal(err)
	}
	return dir
}

// python gives the interpreter itself, since what starts it may be a slow script.
func python(t *testing.T) string {
	return strings.TrimSpace(run(t, "", nil, testenv.Tool(t, "python3"), "-c", "import sys; print(sys.executable)"))
}

func testScripts(t *testing.T) {
	python := python(t)
	for name, script := range map[string]string{
		"append":           `echo more >> log; : > checkpoint; cat log checkpoint; ls`,
		"rotate":           `mv checkpoint checkpoint.old; echo new > checkpoint; echo more >> checkpoint.old; cat checkpoint*`,
		"clean":            `rm -r data; mkdir data; ls -R`,
		"move a folder":    `mv data moved; echo more >> moved/deep/file; find . -type f | sort | xargs cat`,
		"new folder":       `mkdir -p a/b; cd a/b; ln -s ../../log; echo more >> log; basename "$(/bin/pwd)"; cat ../../log; test -z "$LBTUNE_OVERLAY" || chmod 500 .`,
		"tools":            `sed -i s/was/is/ log; cp -a data copy; tar cf all.tar copy log; rm -r copy log; tar xf all.tar; gzip log; zcat log.gz; ls -R`,
		"archive":          `echo result > data/deep/new; sleep 0.01; tar cf all.tar data; tar tf all.tar | sort`,
		"own script":       `mkdir bin; echo 'cat "$(dirname "$0")/../log"' > bin/show; chmod +x bin/show; bin/show; PATH=$PWD/bin:$PATH env show`,
		"compiler":         `echo 'int main() { return 7; }' > a.c; cc a.c; ./a.out || echo $?`,
		"no environment":   `env -i sh -c 'echo a >> log'; LD_PRELOAD= sh -c 'echo b >> log'; cat log`,
		"many writers":     `for i in 1 2 3 4 5 6 7 8; do (mkdir -p out/$i; echo $i >> log) & done; wait; sort log; ls out`,
		"lock":             `flock log sh -c 'flock -n log true || echo held'; flock new sh -c 'flock -n new true || echo held'`,
		"permissions":      `echo a >> frozen || echo refused; mv frozen moved; echo b >> moved || echo refused; chmod u+w moved; echo c >> moved; cat moved`,
		"pipes":            `mkfifo pipe; echo through > pipe & cat pipe; echo out > /dev/stdout; echo none > /dev/null`,
		"by way of /proc":  `echo a >> /proc/self/cwd/log; exec 3< checkpoint; echo b >> /dev/fd/3; echo c >> "/dev/..$PWD/log"; cat log checkpoint`,
		"temporary folder": `d=$(mktemp -d); ln -s "$PWD/log" "$d"; echo more >> "$d/log"; rm -r "$d"; cat log`,
		"python": `"$0" -c 'import multiprocessing as m, shutil, sqlite3
shutil.rmtree("data")
db = sqlite3.connect("db"); db.executescript("pragma journal_mode=wal; create table t(x); insert into t values(1)")
print(db.execute("select * from t").fetchall())
open("written.py", "w").write("def twice(x): return 2 * x"); import written
with m.get_context("forkserver").Pool(1) as pool, m.Manager() as manager: print(pool.map(written.twice, manager.list([1, 2])))'`,
	} {
		t.Run(name, func(t *testing.T) { wantAsWithout(t, someFiles(t), "sh", "-ec", script, python) })
	}
}

func testLibraries(t *testing.T) {
	plugin := testenv.Build(t, "cc", "-shared", "-x", "c", os.DevNull)
	program := testenv.Build(t, "c++", "-std=c++17", "-O1", "-w", "-D_FORTIFY_SOURCE=2", "-D_FILE_OFFSET_BITS=64", "testdata/calls.cpp", "-ldl",
		"-Wl,--enable-new-dtags,-rpath,"+filepath.Dir(plugin))
	wantAsWithout(t, someFiles(t), program, plugin)
}

func testRandomOperations(t *testing.T) {
	python := python(t)
	script, _ := filepath.Abs("testdata/operations.py")
	for seed := range *seeds {
		dir := t.TempDir()
		for _, name := range []string{"a/a/a", "a/a/b", "a/b", "a/c/c", "b/a/a", "b/b"} {
			testenv.Write(t, dir, name, name)
		}
		run(t, dir, nil, "sh", "-c", `ln -s ../a/a b/c; ln -s ../b a/c/a`)
		wantAsWithout(t, dir, python, script, fmt.Sprint(seed), "300")
	}
}

func testSanitizer(t *testing.T) {
	source := testenv.Write(t, t.TempDir(), "a.c", "#include <stdio.h>\nint main() { return fputs(\"more\", fopen(\"log\", \"a\")) < 0; }")
	wantAsWithout(t, someFiles(t), testenv.Build(t, "cc", "-fsanitize=address", source))
}

func testKeptFolder(t *testing.T) {
	dir, kept := someFiles(t), t.TempDir()
	before := snapshot(t, dir)
	run(t, dir, newLayer(t, kept).Env, "sh", "-ec", `echo made > "$0/made"; mv log data "$0"; ln -s "$PWD" "$0/link"; : > "$0/link/checkpoint"`, kept)
	if got := run(t, kept, nil, "cat", "made", "log", "data/old"); got != "made\nlog as it was\ndata/old as it was\n" || snapshot(t, dir) != before {
		t.Errorf("the kept folder has %q, and the other\n%s", got, snapshot(t, dir))
	}
}

// The limit on the size of files shows that nothing is copied.
func testLargeFile(t *testing.T) {
	dir := someFiles(t)
	testenv.Write(t, dir, "data/large", strings.Repeat("x", 1<<20))
	wantAsWithout(t, dir, "sh", "-ec", `ulimit -f 8; : > data/new; ls data; mv data moved; mv moved/large large; wc -c large; echo small > large`)
}

func testUsersEdit(t *testing.T) {
	dir, kept := someFiles(t), t.TempDir()
	layer := newLayer(t, kept)
	run(t, dir, layer.Env, "sh", "-c", "echo program >> log; rm checkpoint")
	testenv.Write(t, dir, "log", "edited\n")
	if got := run(t, dir, newLayer(t, kept).Env, "cat", "log", "checkpoint"); got != "edited\ncheckpoint as it was\n" {
		t.Errorf("the next run sees %q", got)
	}
}

func testGaps(t *testing.T) {
	source := testenv.Write(t, t.TempDir(), "a.c", `#include <dlfcn.h>
int main() { int (*active)(void) = dlsym(0, "lbtune_overlay_active"); return !(active && active()); }`)
	program := testenv.Build(t, "cc", source, "-ldl")
	if run(t, "", newLayer(t, t.TempDir()).Env, program); exec.Command(program).Run() == nil || overlay.Gap(program) != "" {
		t.Errorf("a plain program finds the overlay without a layer, or has the gap %q", overlay.Gap(program))
	}
	if err := os.Chmod(program, 0o755|fs.ModeSetuid); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{program: "setuid", testenv.Build(t, "cc", "-static", source, "-ldl"): "statically"} {
		if got := overlay.Gap(path); !strings.Contains(got, want) {
			t.Errorf("got the gap %q, want %q", got, want)
		}
	}
}
