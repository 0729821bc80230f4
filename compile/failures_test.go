package compile

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"lbtune/internal/fault"
	"lbtune/internal/testenv"
)

const tinyKernel = "__global__ void k(float* x) { x[0] = x[1] * x[2] + x[3]; }\n"

func TestTheCacheTellsWrappersApart(t *testing.T) {
	for _, c := range []struct{ compiler, file, arch, flag string }{{"nvcc", "k.cu", "sm_90", "--fmad=false"}, {"hipcc", "k.hip", "gfx942", "-ffp-contract=off"}} {
		t.Run(c.compiler, func(t *testing.T) {
			t.Parallel()
			p, dir := testPool(t), t.TempDir()
			spec := textSpec(t, c.file, tinyKernel, c.arch, c.compiler)
			// The wrapper itself never changes: its flags come from a file.
			spec.Compiler = wrap(t, c.compiler, `set -- $(cat `+filepath.Join(dir, "flags")+`) "$@"`)
			var codes []string
			for _, flags := range []string{"", c.flag, ""} {
				testenv.Write(t, dir, "flags", flags)
				u, err := p.Open(t.Context(), spec)
				if err != nil {
					t.Fatal(err)
				}
				codes = append(codes, u.Baseline.Key, u.Baseline.Kernels[0].CodeHash)
			}
			if codes[1] == codes[3] || codes[0] != codes[4] {
				t.Errorf("keys and code without, with and without %s: %q", c.flag, codes)
			}
		})
	}
}

func TestACompilersFailuresAreToldApart(t *testing.T) {
	t.Parallel()
	for commands, c := range map[string]struct {
		// repeats is set where the same input would fail again.
		repeats bool
		want    string
	}{
		`kill -SEGV $$`: {true, "nvcc crashed"},
		`echo "nvcc error   : 'ptxas' died due to signal 11"; exit 11`: {true, "died due to signal 11"},
		`yes "warning: again"`: {true, "printed more than 64 MiB"},
		`kill -KILL $$`:        {false, "killed from outside"},
		`echo "nvcc error   : 'cicc' died due to signal 9 (Kill signal)"; exit 9`: {false, "killed from outside"},
		`cp "$0" /dev/full; exit 1`:                                  {false, "was full"},
		`echo "ptxas fatal   : Memory allocation failure"; exit 255`: {false, "out of memory"},
		`cicc-that-is-absent; exit`:                                  {false, "could not start"},
	} {
		p, dir := testPool(t), t.TempDir()
		broken := testenv.Write(t, dir, "broken", "")
		spec := Spec{Input: Input{Source: testenv.Write(t, dir, "k.cu", tinyKernel)}, Arch: testArch(t, "sm_90")}
		spec.Compiler = wrap(t, "nvcc", `case "$*" in *--dryrun*) ;; *-cubin*) if [ -e `+broken+` ]; then `+commands+`; fi; esac`)
		_, err := p.Open(t.Context(), spec)
		if fault.ExitStatus(err) != 3 || fault.IsInput(err) || errors.As(err, new(*Error)) != c.repeats || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want status 3 and %q", commands, err, c.want)
		}
		if strings.Contains(commands, "KILL") {
			if err := os.Remove(broken); err != nil {
				t.Fatal(err)
			}
			if _, err := p.Open(t.Context(), spec); err != nil {
				t.Errorf("once the cause is gone: %v", err)
			}
		}
	}
}

func TestTheUsersOwnWordsAreNotTheMachines(t *testing.T) {
	t.Parallel()
	wantOpenError(t, textSpec(t, "k.cu", `static_assert(false, "No space left on device");`+"\n"+`int x = oops("died due to signal 9");`, "sm_90", "nvcc"), 2, "does not compile")
}
