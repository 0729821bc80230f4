package units

import (
	"cmp"
	"path/filepath"
	"slices"

	"lbtune/compile"
	"lbtune/configs"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/fspath"
	"lbtune/tuner"
)

// Options is what the command line says of the kernels. What it sets overrides a job file.
type Options struct {
	Kernel string
	Archs  []gpu.Arch
	// ArchSets holds "all" or "all-major", until ExpandArchSets.
	ArchSets                  []string
	Compiler, CompileCommands string
	// Build is a line of shell that builds the project. RunBuild turns it into CompileCommands.
	Build string
	// Flags follow the job's or the build's own.
	Flags, Link []string
	Bounds      tuner.Bounds
	// Launch is for a bare source.
	Launch gpu.Launch
}

// Spec says how to compile a source that the command line names, for an architecture yet to be chosen.
func (o Options) Spec(source string) (compile.Spec, error) {
	return o.JobSpec(&configs.Job{Source: source})
}

// JobSpec is Spec for the source of a job.
func (o Options) JobSpec(job *configs.Job) (compile.Spec, error) {
	spec := compile.Spec{Input: compile.Input{Source: job.Source, Dir: job.Dir}, Compiler: cmp.Or(o.Compiler, job.Compiler)}
	if path := cmp.Or(o.CompileCommands, job.CompileCommands); path != "" && job.Source != "" {
		db, err := Options{Compiler: spec.Compiler}.Load(path)
		if err != nil {
			return spec, err
		}
		if db.outdated != "" && !runsCommands(job) {
			return spec, db.watchAnew(db.outdated)
		}
		unit, err := db.Find(job.Source)
		if err != nil {
			return spec, err
		}
		spec = db.Spec(unit)
	}
	spec.Flags = slices.Concat(spec.Flags, job.Flags, o.Flags)
	for i, in := range spec.Link {
		spec.Link[i].Flags = slices.Concat(in.Flags, job.Flags, o.Flags)
	}
	return Linking(spec, slices.Concat(job.Link, o.Link))
}

// runsCommands reports whether a job has commands, which build the project again and again without changing its flags.
func runsCommands(job *configs.Job) bool {
	workloads, _ := job.Workloads(nil)
	return slices.ContainsFunc(workloads, func(w configs.Workload) bool { return w.Command != nil })
}

// Linking adds the other sources of an -rdc build to spec, with its flags. One that spec has already is not linked twice.
func Linking(spec compile.Spec, sources []string) (compile.Spec, error) {
	for _, source := range sources {
		if linkerFile.MatchString(source) {
			return spec, fault.Inputf("%s is compiled already, and only sources can be linked: name its source, "+
				"or give a static library among the compiler's flags, as in -- -LFOLDER -lNAME", source)
		}
		path, err := filepath.Abs(source)
		if err != nil {
			return spec, err
		}
		has := func(in compile.Input) bool { return fspath.Same(fspath.Resolve(in.Dir, in.Source), path) }
		if !has(spec.Input) && !slices.ContainsFunc(spec.Link, has) {
			spec.Link = append(spec.Link, compile.Input{Source: path, Flags: spec.Flags, Dir: spec.Dir})
		}
	}
	return spec, nil
}
