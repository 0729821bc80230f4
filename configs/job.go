// Package configs reads job files, which say what to tune and how to run it, and holds the example jobs.
// A job file is the user's own: its commands are run as written. Buffers are described, never held, so
// a workload is small enough to send to another process.
package configs

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/shlex"
	"go.yaml.in/yaml/v4"

	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/fspath"
)

const (
	jobVersion  = 1
	maxJobBytes = 1 << 20
)

// Job is a job file: one kernel, how to build it, and the workloads to time it on. Paths are absolute.
type Job struct {
	// Path is the job file, and Dir its folder, where the compiler and commands run.
	Path, Dir string
	// Source is empty only where every workload is a command. Kernel is empty for a source's only kernel.
	Source, Kernel string
	// Macro names the header's macro, where the kernel's own name will not do.
	Macro string

	Flags []string
	// Link is the other sources of an -rdc build.
	Link []string
	Arch []string
	// Compiler is a path, or a name to look for on PATH.
	Compiler, CompileCommands string

	// MaxThreads, MinBlocks, MinWaves and MinThreads name the bounds to try. Nil leaves it to the tuner.
	MaxThreads, MinBlocks, MinWaves, MinThreads []int
	Exhaustive                                  bool

	// Params are searched together with the bound, in the order written.
	Params []Param

	constraints []formula
	workloads   []template
}

// Load reads a job file and checks all that can be checked without a compiler.
func Load(path string) (*Job, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	text, err := fspath.Head(path, maxJobBytes+1)
	if err != nil {
		return nil, fault.Inputf("%w; name a job file, or write one with `tune init SOURCE`", err)
	}
	if len(text) > maxJobBytes {
		return nil, fault.Inputf("%s is larger than the 1 MiB that a job may be; put data in a raw or .npy file", path)
	}
	doc := &document{path: path, dir: filepath.Dir(absolute)}
	job := readJob(doc.parse(text))
	if doc.err != nil {
		return nil, doc.err
	}
	job.Path = absolute
	return job, job.checkDefaults()
}

func readJob(root node) *Job {
	for _, entry := range root.entries() {
		if entry.key == "version" && entry.integer(nil) != jobVersion {
			entry.failf("this tune reads version %d jobs, not version %s; upgrade it", jobVersion, entry.text())
		}
	}
	r := root.record("version", "source", "kernel", "macro", "flags", "link", "arch", "compiler", "compile_commands",
		"max_threads", "min_blocks", "min_waves", "min_threads", "exhaustive",
		"params", "constraints", "vars", "tolerance", "workloads")
	job := &Job{Dir: root.doc.dir}
	job.readBuild(r)
	job.readBounds(r)

	names := scope{}
	for _, entry := range r.get("params").entries() {
		param := readParam(entry)
		job.Params = append(job.Params, param)
		names[param.Name] = param.expr()
	}
	names = job.withVars(names, r.get("vars"))
	for _, item := range r.get("constraints").list() {
		job.constraints = append(job.constraints, item.formula(names))
	}
	job.readWorkloads(r, names)
	return job
}

func (j *Job) readBuild(r record) {
	j.Source, j.Kernel, j.Macro = r.get("source").path(), r.get("kernel").text(), r.get("macro").text()
	if j.Macro != "" && !identifier.MatchString(j.Macro) {
		r.get("macro").failf("macro %q is not a C identifier; use letters, digits and _", j.Macro)
	}
	j.Flags = readFlags(r.get("flags"))
	for _, item := range r.get("link").list() {
		j.Link = append(j.Link, item.path())
	}
	for _, item := range r.get("arch").list() {
		for name := range strings.SplitSeq(item.text(), ",") {
			if arch, err := gpu.Lookup(name); err != nil {
				item.failf("%v", err)
			} else if !slices.Contains(j.Arch, arch.Name()) {
				j.Arch = append(j.Arch, arch.Name())
			}
		}
	}
	if j.Compiler = r.get("compiler").text(); strings.Contains(j.Compiler, "/") {
		j.Compiler = r.get("compiler").path()
	}
	j.CompileCommands = r.get("compile_commands").path()
}

// readFlags takes a list as it is, and splits a single line as a shell would.
func readFlags(n node) []string {
	if n.is(yaml.ScalarNode) {
		flags, err := shlex.Split(n.text())
		if err != nil {
			n.failf("flags: %v; close the quote, or write the flags as a list", err)
		}
		return flags
	}
	return n.texts()
}

func (j *Job) readBounds(r record) {
	j.MaxThreads, j.MinThreads = readBoundList(r.get("max_threads"), 1), readBoundList(r.get("min_threads"), 0)
	j.MinBlocks, j.MinWaves = readBoundList(r.get("min_blocks"), 0), readBoundList(r.get("min_waves"), 0)
	j.Exhaustive = r.get("exhaustive").boolean(false)
}

func readBoundList(n node, least int) []int {
	items := n.texts()
	if len(items) == 0 {
		return nil
	}
	values, err := ParseList(strings.Join(items, ","))
	if err != nil {
		n.failf("%s: %v", n.key, err)
	} else if values[0] < least {
		n.failf("%s starts at %d, not %d", n.key, least, values[0])
	}
	return values
}

// withVars gives names and the variables of n, each of which may use those before it.
func (j *Job) withVars(names scope, n node) scope {
	names = maps.Clone(names)
	for _, entry := range n.entries() {
		if !identifier.MatchString(entry.key) {
			entry.failf("%q cannot name a variable; write `name: value`, with letters, digits and _ in the name", entry.key)
		}
		if slices.ContainsFunc(j.Params, func(p Param) bool { return p.Name == entry.key }) {
			entry.failf("%s is already one of the params; rename the variable", entry.key)
		}
		names[entry.key] = entry.required("1024").formula(names).expr
	}
	return names
}
