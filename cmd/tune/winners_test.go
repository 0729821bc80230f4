package main

import (
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/testenv"
	"lbtune/results"
	"lbtune/results/store"
)

// bounds gives a bound such as "256,2" or "none" by kernel name.
type bounds map[string]string

var nvccFlags = []string{"--extended-lambda", "-isystem", "system"}

// win stores a finished study for each kernel, as a GPU would have: the real code of the given bound is its
// winner, or the baseline under "keep". It gives the winners' code hashes by signature.
func (w workbench) win(source, arch string, winners bounds, adjust ...func(*results.Study)) map[string]string {
	w.t.Helper()
	ctx, hashes := w.t.Context(), map[string]string{}
	pool, err := compile.NewPool(compile.Options{})
	w.must(err)
	target, err := gpu.Lookup(arch)
	w.must(err)
	input := compile.Input{Source: source, Dir: w.dir}
	if target.Vendor() == gpu.NVIDIA && compile.LanguageOf(source) == compile.CXX {
		input.Flags = nvccFlags
	}
	u, err := pool.Open(ctx, compile.Spec{Input: input, Arch: target})
	w.must(err)
	kernels := w.buildWinners(u, winners)
	db, err := store.Open(ctx, w.db)
	w.must(err)
	defer db.Close()
	for _, tried := range kernels {
		k := tried[0]
		s := &results.Study{Key: u.SourceHash + k.Signature + tried[len(tried)-1].Bound.String(), Kernel: k.Name, Symbol: k.Symbol,
			Arch: arch, VirtualArch: u.VirtualArch, Vendor: target.Vendor(), Device: &results.Device{Name: "Test GPU"},
			Workloads: []results.Workload{{Name: "one warp", Weight: 1, Launch: gpu.Launch{Block: gpu.Dim{32, 1, 1}}}},
			Build:     results.Build{Root: w.dir, Source: u.Source, Dir: u.Dir, Flags: u.Flags, SourceHash: u.SourceHash, Compiler: u.Compiler, CompilerVersion: u.CompilerVersion}}
		for _, f := range adjust {
			f(s)
		}
		w.must(db.SaveStudy(ctx, s))
		for i, k := range tried {
			c := &results.Candidate{Bound: k.Bound, Baseline: i == 0, Status: results.OK, Resources: &k.Resources, CodeHash: k.CodeHash}
			w.must(db.SaveCandidates(ctx, s.ID, c))
			s.Verdict, hashes[k.Signature] = &results.Verdict{Kind: []results.Kind{results.Keep, results.Improved}[i], Winner: c.ID, Speedup: float64(i + 1)}, k.CodeHash
		}
		w.must(db.SaveStudy(ctx, s))
	}
	return hashes
}

// buildWinners gives each kernel as written, and then under its bound if it has one, in the order of their names.
func (w workbench) buildWinners(u *compile.Unit, winners bounds) (kernels [][]*compile.Kernel) {
	w.t.Helper()
	ctx, wanted := w.t.Context(), map[*compile.Kernel]gpu.Bound{}
	for _, name := range slices.Sorted(maps.Keys(winners)) {
		k, err := u.Find(name)
		w.must(err)
		if kernels = append(kernels, []*compile.Kernel{k}); winners[name] != "keep" {
			wanted[k], err = gpu.ParseBound(winners[name])
			w.must(err)
		}
	}
	// A few winners are built one by one, which checks a patch against more than the compile that it resembles.
	var together map[*compile.Kernel]compile.Build
	if len(wanted) > 3 && u.Arch.Vendor() == gpu.NVIDIA {
		var err error
		together, err = u.Sweep(ctx).Together(ctx, wanted)
		w.must(err)
	}
	var group errgroup.Group
	for i, tried := range kernels {
		if b, ok := wanted[tried[0]]; ok {
			group.Go(func() (err error) {
				built, ok := together[tried[0]]
				if !ok {
					built, err = u.Build(ctx, tried[0], b)
				}
				kernels[i] = append(tried, built.Kernel)
				return err
			})
		}
	}
	w.must(group.Wait())
	return kernels
}

func (w workbench) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// wantPlainBuild runs nvcc as a user would. It wants the code hashes, and each bound in the PTX of the one
// kernel whose symbol holds the key.
func (w workbench) wantPlainBuild(source, arch string, want bounds, hashes map[string]string) {
	w.t.Helper()
	dir := w.t.TempDir()
	build := exec.Command("nvcc", append([]string{"-cubin", "-arch=" + arch, "--keep", "--keep-dir", dir, source, "-o", filepath.Join(dir, "out")}, nvccFlags...)...)
	build.Dir = w.dir
	if log, err := build.CombinedOutput(); err != nil {
		w.t.Fatalf("%v\n%s", err, log)
	}
	m, err := compile.ReadCubin([]byte(testenv.Read(w.t, filepath.Join(dir, "out"))))
	w.must(err)
	for signature, hash := range hashes {
		if k := m.Kernel(signature); k == nil || k.CodeHash != hash {
			w.t.Errorf("%s on %s is not the recorded code", signature, arch)
		}
	}
	entries := strings.Split(testenv.Read(w.t, filepath.Join(dir, strings.TrimSuffix(filepath.Base(source), ".cu")+".ptx")), ".entry ")[1:]
	for key, bound := range want {
		var got []string
		for _, entry := range entries {
			head, _, _ := strings.Cut(entry, "{")
			if symbol, _, _ := strings.Cut(head, "("); strings.Contains(symbol, key) {
				_, directives, _ := strings.Cut(head, ")")
				got = append(got, strings.NewReplacer(".maxntid", "", ", 1, 1", "", ".minnctapersm", ",", " ", "", "\n", "").Replace(directives))
			}
		}
		if !slices.Equal(got, []string{bound}) {
			w.t.Errorf("%s on %s has %q, want %q", key, arch, got, bound)
		}
	}
}

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// rejudge gives the named kernels' verdicts another kind and speed-up.
func (w workbench) rejudge(verdicts map[string]results.Verdict) {
	w.t.Helper()
	db, err := store.Open(w.t.Context(), w.db)
	w.must(err)
	defer db.Close()
	studies, err := db.Studies(w.t.Context(), store.Filter{})
	w.must(err)
	for _, s := range studies {
		if v, ok := verdicts[s.Kernel]; ok {
			s.Verdict.Kind, s.Verdict.Speedup = v.Kind, v.Speedup
			w.must(db.SaveStudy(w.t.Context(), &s))
		}
	}
}

// compiled gives the kernels of a source as it now is.
func (w workbench) compiled(source, arch string, flags ...string) *compile.Module {
	w.t.Helper()
	pool, err := compile.NewPool(compile.Options{})
	w.must(err)
	target, err := gpu.Lookup(arch)
	w.must(err)
	if target.Vendor() == gpu.NVIDIA {
		flags = append(flags, nvccFlags...)
	}
	u, err := pool.Open(w.t.Context(), compile.Spec{Input: compile.Input{Source: source, Dir: w.dir, Flags: flags}, Arch: target})
	if err != nil {
		w.t.Fatalf("%v in:\n%s", err, testenv.Read(w.t, source))
	}
	return u.Baseline
}

// boundsOf lists a module's bounds in the order of its kernels' names.
func boundsOf(m *compile.Module) string {
	var all []string
	for _, k := range m.Kernels {
		all = append(all, k.Bound.String())
	}
	return strings.Join(all, " ")
}
