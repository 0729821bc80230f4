package compile

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"lbtune/gpu"
	"lbtune/internal/compilation"
	"lbtune/internal/testenv"
)

// The real compilers are tested from a program's call on, in cmd/tune/internal/tuning/app.
func TestARunTimeCompilerThatFailsCostsOnlyItsCall(t *testing.T) {
	pool, err := NewPool(Options{CacheDir: t.TempDir(), Timeout: 3 * time.Second})
	if err != nil {
		t.Fatal(err)
	}
	arch, _ := gpu.Lookup("sm_90")
	for name, c := range map[string]struct {
		library, arch, want string
		class               error
	}{
		"a crash":         {"int nvrtcCreateProgram(void) { __builtin_trap(); }", "sm_90", "NVRTC crashed (SIG", gpu.ErrTool},
		"a hang":          {"int sleep(int); int nvrtcCreateProgram(void) { for (;;) sleep(1); }", "sm_90", "NVRTC took over 3s", nil},
		"another library": {"int other;", "sm_90", "it has no function nvrtcCreateProgram", gpu.ErrTool},
		"no library":      {"", "sm_90", "find the NVRTC that the program used", gpu.ErrTool},
		"another GPU":     {"", "sm_80", "was compiled for sm_80", gpu.ErrInput},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			library, path := filepath.Join(dir, "gone.so"), filepath.Join(dir, "nvrtc.jit")
			if c.library != "" {
				library = testenv.Build(t, "cc", "-shared", "-fPIC", testenv.Write(t, dir, "library.c", c.library))
			}
			saved := compilation.Compilation{Arch: c.arch, Front: &compilation.Call{Tool: compilation.NVRTC, Path: library, Inputs: []compilation.Input{{Kind: compilation.CXX}}}}
			if err := saved.Save(path); err != nil {
				t.Fatal(err)
			}
			_, err := pool.Open(t.Context(), Spec{Input: Input{Source: path}, Arch: arch})
			if err == nil || !strings.Contains(err.Error(), c.want) || c.class != nil && !errors.Is(err, c.class) {
				t.Errorf("got %v", err)
			}
		})
	}
}
