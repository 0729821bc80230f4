package run

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"lbtune/compile"
	"lbtune/configs"
	"lbtune/gpu"
	"lbtune/internal/cachedir"
	"lbtune/internal/capture"
	"lbtune/internal/compiledb"
	"lbtune/internal/fault"
	"lbtune/tuner"
)

// Target is what the command line says of the kernels. What it sets overrides a job file.
type Target struct {
	Kernel                    string
	Archs                     []gpu.Arch
	Compiler, CompileCommands string
	// Flags follow the job's or the build's own.
	Flags, Link []string
	Bounds      tuner.Bounds
	// Launch is for a bare source.
	Launch gpu.Launch
}

// isJob tells a job file from a source.
func isJob(path string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))
}

// Items reads job files and sources. The error joins those of the files that could not be read.
func (t Target) Items(paths []string) ([]Item, error) {
	var items []Item
	var errs []error
	for _, path := range paths {
		read := t.source
		if isJob(path) {
			read = t.job
		}
		if item, err := read(path); err != nil {
			errs = append(errs, err)
		} else {
			items = append(items, item)
		}
	}
	return items, errors.Join(errs...)
}

// Example gives an embedded example, written out in the cache. Without a GPU it is compiled for sm_90.
func (t Target) Example(name string) (Item, error) {
	root, err := cachedir.Root()
	if err != nil {
		return Item{}, err
	}
	dir := filepath.Join(root, "examples", filepath.Base(name))
	path, err := configs.WriteExample(name, dir)
	if err != nil && slices.Contains(configs.Examples(), name) && os.RemoveAll(dir) == nil {
		path, err = configs.WriteExample(name, dir) // another version's files were there
	}
	if err != nil {
		return Item{}, err
	}
	item, err := t.job(path)
	item.Fallback, _ = gpu.Lookup("sm_90")
	return item, err
}

func (t Target) source(path string) (Item, error) {
	spec, err := t.Spec(path)
	if err != nil {
		return Item{}, err
	}
	if t.Launch.Block == (gpu.Dim{}) {
		return Item{}, fault.Inputf("%s: give the block size that its kernels are launched with, as in --block 256 or --block 16,16", path)
	}
	task := tuner.Task{Spec: spec, Kernel: t.Kernel, Bounds: t.Bounds, Workloads: []configs.Workload{{Name: "default", Weight: 1, Launch: t.Launch}}}
	return Item{Task: task, Archs: t.Archs, EveryKernel: t.Kernel == ""}, fault.Input(t.Launch.Validate())
}

// Spec says how to compile a source that the command line names, for an architecture yet to be chosen.
func (t Target) Spec(source string) (compile.Spec, error) {
	return t.spec(&configs.Job{Source: source})
}

func (t Target) spec(job *configs.Job) (compile.Spec, error) {
	spec := compile.Spec{Input: compile.Input{Source: job.Source, Dir: job.Dir}, Compiler: cmp.Or(t.Compiler, job.Compiler)}
	if path := cmp.Or(t.CompileCommands, job.CompileCommands); path != "" && job.Source != "" {
		db, err := compiledb.Load(path)
		if err != nil {
			return spec, err
		}
		unit, err := db.Find(job.Source)
		if err != nil {
			return spec, err
		}
		spec = db.Spec(unit)
		spec.Compiler = cmp.Or(t.Compiler, job.Compiler, spec.Compiler)
	}
	spec.Flags = slices.Concat(spec.Flags, job.Flags, t.Flags)
	for i, in := range spec.Link {
		spec.Link[i].Flags = slices.Concat(in.Flags, job.Flags, t.Flags)
	}
	for _, source := range slices.Concat(job.Link, t.Link) {
		path, err := filepath.Abs(source)
		if err != nil {
			return spec, err
		}
		spec.Link = append(spec.Link, compile.Input{Source: path, Flags: spec.Flags, Dir: spec.Dir})
	}
	return spec, nil
}

func (t Target) job(path string) (Item, error) {
	if t.Launch != (gpu.Launch{}) {
		return Item{}, fault.Inputf("%s: --block and --shared-bytes are for a source; a job gives them in its workloads", path)
	}
	job, err := configs.Load(path)
	if err != nil {
		return Item{}, err
	}
	item := Item{Task: tuner.Task{Job: job.Path, Kernel: cmp.Or(t.Kernel, job.Kernel), Macro: job.Macro, Bounds: t.bounds(job)}, Archs: t.Archs}
	if len(item.Archs) == 0 {
		if item.Archs, err = ParseArchs(job.Arch); err != nil {
			return Item{}, err
		}
	}
	if len(job.Params) > 0 {
		item.Task.Space = &tuner.Space{Job: job}
	}
	var errs [3]error
	item.Task.Spec, errs[0] = t.spec(job)
	item.Task.Workloads, errs[1] = workloads(job)
	item.Task.Digest, errs[2] = job.Digest()
	return item, cmp.Or(errs[:]...)
}

func (t Target) bounds(job *configs.Job) tuner.Bounds {
	b := t.Bounds
	b.Exhaustive = b.Exhaustive || job.Exhaustive
	if b.MaxThreads == nil {
		b.MaxThreads = job.MaxThreads
	}
	if b.MinBlocks == nil && b.MinResident == nil {
		b.MinBlocks, b.MinResident = job.MinBlocks, job.MinWaves
	}
	if b.MinThreads == nil {
		b.MinThreads = job.MinThreads
	}
	return b
}

// workloads gives a job's workloads, each capture with the launch that it holds.
func workloads(job *configs.Job) ([]configs.Workload, error) {
	all, err := job.Workloads(nil)
	for i, w := range all {
		if w.Capture != "" {
			c, err := capture.Open(w.Capture)
			if err != nil {
				return nil, err
			}
			all[i].Launch = c.Launch()
		}
	}
	return all, err
}

// ParseArchs looks up architectures by name, each once.
func ParseArchs(names []string) ([]gpu.Arch, error) {
	var archs []gpu.Arch
	for _, name := range names {
		arch, err := gpu.Lookup(name)
		if err != nil {
			return nil, fault.Input(err)
		}
		if !slices.Contains(archs, arch) {
			archs = append(archs, arch)
		}
	}
	return archs, nil
}
