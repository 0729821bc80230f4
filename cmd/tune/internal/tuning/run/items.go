// Package run is the workflow of `tune run` and `tune init`: it turns job files and sources into kernels to
// tune, and writes a first job for a kernel.
package run

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"lbtune/cmd/tune/internal/tuning/runner"
	"lbtune/cmd/tune/internal/units"
	"lbtune/configs"
	"lbtune/gpu"
	"lbtune/internal/cachedir"
	"lbtune/internal/capture"
	"lbtune/internal/fault"
	"lbtune/tuner"
)

// isJob tells a job file from a source.
func isJob(path string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))
}

// Items reads job files and sources. The error joins those of the files that could not be read.
func Items(o units.Options, paths []string) ([]runner.Item, error) {
	var items []runner.Item
	var errs []error
	for _, path := range paths {
		read := sourceItem
		if isJob(path) {
			read = jobItem
		}
		if item, err := read(o, path); err != nil {
			errs = append(errs, err)
		} else {
			items = append(items, item)
		}
	}
	return items, errors.Join(errs...)
}

// Example gives an embedded example, written out in the cache. Without a GPU it is compiled for sm_90.
func Example(o units.Options, name string) (runner.Item, error) {
	root, err := cachedir.Root()
	if err != nil {
		return runner.Item{}, err
	}
	dir := filepath.Join(root, "examples", filepath.Base(name))
	path, err := configs.WriteExample(name, dir)
	if err != nil && slices.Contains(configs.Examples(), name) && os.RemoveAll(dir) == nil {
		path, err = configs.WriteExample(name, dir) // another version's files were there
	}
	if err != nil {
		return runner.Item{}, err
	}
	item, err := jobItem(o, path)
	item.Fallback, _ = gpu.Lookup("sm_90")
	return item, err
}

func sourceItem(o units.Options, path string) (runner.Item, error) {
	spec, err := o.Spec(path)
	if err != nil {
		return runner.Item{}, err
	}
	if o.Launch.Block == (gpu.Dim{}) {
		return runner.Item{}, fault.Inputf("%s: give the block size that its kernels are launched with, as in --block 256 or --block 16,16", path)
	}
	task := tuner.Task{Spec: spec, Kernel: o.Kernel, Search: tuner.Search{Bounds: o.Bounds}, Workloads: []configs.Workload{{Name: "default", Weight: 1, Launch: o.Launch}}}
	return runner.Item{Task: task, Archs: o.Archs, EveryKernel: o.Kernel == ""}, fault.Input(o.Launch.Validate())
}

func jobItem(o units.Options, path string) (runner.Item, error) {
	if o.Launch != (gpu.Launch{}) {
		return runner.Item{}, fault.Inputf("%s: --block and --shared-bytes are for a source; a job gives them in its workloads", path)
	}
	job, err := configs.Load(path)
	if err != nil {
		return runner.Item{}, err
	}
	item := runner.Item{Task: tuner.Task{Kernel: cmp.Or(o.Kernel, job.Kernel)}, Archs: o.Archs}
	item.Task.Job, item.Task.Macro, item.Task.Bounds = job.Path, job.Macro, bounds(o, job)
	if len(item.Archs) == 0 {
		if item.Archs, err = units.ParseArchs(job.Arch); err != nil {
			return runner.Item{}, err
		}
	}
	if len(job.Params) > 0 {
		item.Task.Space = &tuner.Space{Job: job}
	}
	var errs [3]error
	item.Task.Spec, errs[0] = o.JobSpec(job)
	item.Task.Workloads, errs[1] = workloads(job)
	item.Task.Digest, errs[2] = job.Digest()
	return item, cmp.Or(errs[:]...)
}

func bounds(o units.Options, job *configs.Job) tuner.Bounds {
	b := o.Bounds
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
