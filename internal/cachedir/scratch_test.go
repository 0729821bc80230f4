package cachedir

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"lbtune/internal/testenv"
)

func TestScratchOfAKilledProcessGoesAndALiveOneStays(t *testing.T) {
	const variable = "LBTUNE_TEST_SCRATCH"
	scratch := func(parent string) (string, func() error) {
		dir, remove, err := Scratch(parent)
		if err != nil {
			t.Fatal(err)
		}
		return testenv.Write(t, dir, "build/program", "code"), remove
	}
	if parent := os.Getenv(variable); parent != "" {
		scratch(parent)
		t.Fatal(syscall.Kill(os.Getpid(), syscall.SIGKILL))
	}
	parent := t.TempDir()
	foreign := testenv.Write(t, parent, "lbtune-tmp-notes/text", "the user's")
	live, removeLive := scratch(parent)
	killed := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	killed.Env = append(killed.Environ(), variable+"="+parent)
	_ = killed.Run()
	if programs, _ := filepath.Glob(parent + "/*/build/program"); len(programs) != 2 {
		t.Fatalf("after the kill there are %q, want the killed process's folder and %s", programs, live)
	}
	_, remove := scratch(parent)
	if err := remove(); err != nil {
		t.Fatal(err)
	}
	if programs, _ := filepath.Glob(parent + "/*/build/program"); len(programs) != 1 || programs[0] != live {
		t.Errorf("there are %q, want only %s", programs, live)
	}
	if err := removeLive(); err != nil {
		t.Fatal(err)
	}
	if left, _ := filepath.Glob(parent + "/*"); len(left) != 1 || left[0] != filepath.Dir(foreign) {
		t.Errorf("%q are left, want only the user's folder", left)
	}
}
