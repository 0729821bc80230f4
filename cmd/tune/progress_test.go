package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"lbtune/internal/cachedir"
	"lbtune/internal/testenv"
)

func TestASlowCompileIsToldOnStandardErrorAlone(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	said, err := os.Create(filepath.Join(dir, "said"))
	if err != nil {
		t.Fatal(err)
	}
	defer said.Close()
	const want = "checking, 2 of 2 left; compiling k.cu for sm_"
	held := testenv.Script(t, dir, "nvcc", fmt.Sprintf(`case " $* " in *" -E "*) until grep -q %q %q; do sleep 0.1; done;; esac; exec %q "$@"`,
		want, said.Name(), testenv.Tool(t, "nvcc")))
	cmd := exec.Command(testenv.Program(t), "check", testenv.Write(t, dir, "k.cu", "__global__ void k() {}\n"),
		"--arch=sm_80,sm_90", "--format=json", "--compiler", held, "--compile-timeout=1m")
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), cachedir.Variable+"="+dir), said
	out, err := cmd.Output()
	if got := testenv.Read(t, said.Name()); err != nil || !json.Valid(out) || !strings.Contains(got, want) {
		t.Errorf("%v\n%s%s", err, got, out)
	}
}
