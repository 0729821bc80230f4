package inject

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"lbtune/cmd/tune/internal/clib"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/symbol"
)

// HIP is AMD's Platform. A preloaded library stands before the HIP runtime, and times kernels through the runtime's own hook.
// Its modules are whole offload bundles, with the entry that ran first.
type HIP struct{ library string }

// Prepare needs nothing of ROCm.
func (h *HIP) Prepare(ctx context.Context, _ string) (err error) {
	if h.library, err = clib.Build(ctx, sources, "", []string{"src/hip/inject.c", "-pthread", "-ldl"}); err != nil {
		return fmt.Errorf("build the library that watches a HIP program: %w", err)
	}
	return nil
}

func (h *HIP) newRun(p Program, name string, limit time.Duration) *run {
	return &run{program: p, name: name, limit: limit, preload: h.library, modules: hipModules,
		unrecorded: "since the HIP runtime gave no record of them, as it does not for a graph's kernels before ROCm 6.1: use a newer one"}
}

// Survey runs the program once.
func (h *HIP) Survey(ctx context.Context, p Program, limit time.Duration) (*Survey, error) {
	r := h.newRun(p, "survey", limit)
	s, err := r.survey(ctx, nil)
	if err != nil || s.Time() > 0 {
		return s, err
	}
	return nil, r.timedNothing(s, fmt.Sprintf("%s launched no HIP kernel: give a program that is linked with libamdhip64.so, and arguments that make it use the GPU", p.Args[0]))
}

// Trial swaps each bundle as its unit registers it.
func (h *HIP) Trial(ctx context.Context, p Program, t Trial) (*Survey, error) {
	return h.newRun(p, trialName, t.Limit).trial(ctx, t, map[string][]byte{})
}

// hipModules makes a module of each bundle that the library has saved as ID.DEVICE.bundle.
func hipModules(r *run) error {
	for _, path := range r.files(".bundle") {
		data, err := os.ReadFile(path)
		if err = cmp.Or(err, os.Remove(path)); err != nil {
			return err
		}
		id, device, _ := strings.Cut(strings.TrimSuffix(filepath.Base(path), ".bundle"), ".")
		if b, err := readBundle(data); err != nil || !b.runOn(device) { // its kernels are told that their code could not be read
			continue
		} else if err := os.WriteFile(filepath.Join(r.folder(), id+moduleExtension), b.bytes(), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// Select sets HIP_VISIBLE_DEVICES, or else CUDA's variable, which the runtime reads in its absence.
func (*HIP) Select(devices []int) []string {
	if os.Getenv("HIP_VISIBLE_DEVICES") == "" && os.Getenv("CUDA_VISIBLE_DEVICES") != "" {
		return selected("CUDA_VISIBLE_DEVICES", devices)
	}
	return selected("HIP_VISIBLE_DEVICES", devices)
}

// ReadImage gives the kernels the names that the program knows them by.
func (*HIP) ReadImage(image []byte) (*compile.Module, string, error) {
	b, module, err := readRunning(image)
	if err != nil {
		return nil, "", err
	}
	own := map[string]string{}
	for name, loadedAs := range b.names {
		own[loadedAs] = name
	}
	for _, k := range module.Kernels {
		k.Symbol = cmp.Or(own[k.Symbol], k.Symbol)
	}
	module.Image = image
	return module, gpu.Chip(b.entries[0].target()), nil
}

// readRunning reads a bundle of tune's, and the entry of it that runs.
func readRunning(image []byte) (bundle, *compile.Module, error) {
	b, err := readBundle(image)
	if err != nil || len(b.entries) == 0 {
		return b, nil, cmp.Or(err, errDamagedBundle)
	}
	module, err := compile.ReadCodeObject(b.entries[0].code)
	return b, module, err
}

// Fit puts a rebuilt code object in the place of the one that ran. A unit registers all its kernels and variables, whatever a
// run uses, so it must have them all. Under -fgpu-rdc clang names the file-local ones anew in each compile.
func (*HIP) Fit(rebuilt, ran []byte, _ []string) ([]byte, error) {
	b, theirs, err := readRunning(ran)
	if err != nil {
		return nil, err
	}
	ours, err := compile.ReadCodeObject(rebuilt)
	if err != nil {
		return nil, err
	}
	all := exported(ours)
	own := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return strings.HasPrefix(name, WinnerPrefix) })
	renamed := matchNames(own, exported(theirs), symbol.UnitMark)
	b.entries[0].code, b.names = rebuilt, map[string]string{}
	for _, name := range own {
		b.names[cmp.Or(renamed[name], name)] = name
	}
	for _, name := range exported(theirs) {
		if b.names[name] == "" {
			return nil, errNotInSource(name)
		}
	}
	if len(own) < len(all) && len(renamed) > 0 && slices.ContainsFunc(b.entries[1:], func(e bundleEntry) bool { return len(e.code) > 0 }) {
		return nil, errors.New("its device link has file-local names and several targets, whose code would no longer be found; build for one target, or use `tune apply`")
	}
	return b.bytes(), nil
}

// exported lists what the runtime can be asked for. A managed variable's value has a second symbol, which nothing asks for.
func exported(m *compile.Module) []string {
	names := slices.DeleteFunc(slices.Sorted(maps.Values(m.Globals)), func(name string) bool { return strings.HasSuffix(name, ".managed") })
	for _, k := range m.Kernels {
		names = append(names, k.Symbol)
	}
	return names
}

// WinnerPrefix starts the symbol under which a bundle for `tune exec` has a kernel's winner. See src/hip/winners.c.
const WinnerPrefix = "lbtune_winner_"

// ExecEnv preloads a library. A bundle is swapped before the GPU is known, so the winners of all kinds of GPU go into one.
func (*HIP) ExecEnv(ctx context.Context, _ string, replacements []Replacement) ([]string, error) {
	library, err := clib.Build(ctx, sources, "", []string{"src/hip/exec.c", "-pthread", "-ldl"})
	if err != nil {
		return nil, fmt.Errorf("build the library that swaps images: %w", err)
	}
	var plan []Replacement
	joined, taken := map[string]bundle{}, map[[2]string]string{}
	for _, r := range replacements {
		data, err := os.ReadFile(r.Path)
		b, _, damage := readRunning(data)
		if err = cmp.Or(err, damage); err != nil {
			return nil, fmt.Errorf("read %s: %w", r.Path, err)
		}
		entry := [2]string{r.ID, b.entries[0].id}
		if taken[entry] = cmp.Or(taken[entry], r.Path); taken[entry] != r.Path { // two kinds of GPU share a generic target, and the newer study has it
			continue
		}
		if _, known := joined[r.ID]; !known {
			joined[r.ID] = b
		}
		for i, e := range joined[r.ID].entries {
			if e.id == entry[1] {
				joined[r.ID].entries[i] = b.entries[0]
			}
		}
		r.Arch = b.device
		plan = append(plan, r)
	}
	folder, err := execFolder(plan, map[string]string{"exec.so": library})
	for _, r := range plan {
		if err == nil {
			err = os.WriteFile(filepath.Join(folder, r.file()), joined[r.ID].bytes(), 0o600)
		}
	}
	return append(clib.Preload(filepath.Join(folder, "exec.so")), "LBTUNE_EXEC_FOLDER="+folder), err
}
