// Package compile turns a source, its flags, an architecture and a bound into machine code, with the
// resources that the code uses and a hash of it.
//
// It runs the user's real compiler and never touches the user's files: a source is read once, into
// text that holds everything the compiler will see, and each bound is an edit to a copy of that text.
// Kernels are listed from the compiler's output, and each bound is confirmed there.
package compile

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"lbtune/compile/internal/amd"
	"lbtune/compile/internal/cache"
	"lbtune/compile/internal/cxx"
	"lbtune/compile/internal/draft"
	"lbtune/compile/internal/llvm"
	"lbtune/compile/internal/nvidia"
	"lbtune/compile/internal/tool"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/includes"
	"lbtune/internal/once"
	"lbtune/internal/spelling"
)

// defaultTimeout is the time limit of one compile.
const defaultTimeout = 10 * time.Minute

// maxSourceBytes bounds a source file. The largest generated kernels are a few tens of megabytes.
const maxSourceBytes = 256 << 20

// Input is a Source file and how its build compiles it: the compiler's Flags, as a build system writes
// them, and its working directory Dir, which is the base of relative paths.
type Input = tool.Input

// Spec describes a translation unit for one architecture.
type Spec struct {
	Input
	// Link is the other units of a build with relocatable device code.
	Link []Input
	Arch gpu.Arch
	// Compiler is a path or a name on PATH. Empty finds the usual one for the source and architecture.
	Compiler string
}

// Options configure a Pool. The zero value is ready to use.
type Options struct {
	// CacheDir holds compiled code between runs. Empty means the user's cache folder.
	CacheDir string
	// Jobs is how many compilers run at once. Zero means one a processor.
	Jobs int
	// Timeout limits each compile. Zero means ten minutes.
	Timeout time.Duration
}

// Pool runs compilers, a bounded number at a time, and caches what they make. It is safe for concurrent use.
type Pool struct{ tools *tool.Pool }

// NewPool makes a pool and its cache folder.
func NewPool(o Options) (*Pool, error) {
	c, err := cache.Open(o.CacheDir)
	if err != nil {
		return nil, err
	}
	return &Pool{tool.NewPool(c, cmp.Or(o.Jobs, runtime.GOMAXPROCS(0)), cmp.Or(o.Timeout, defaultTimeout))}, nil
}

// HIPCC gives the path and version of the named hipcc or clang, or of the usual hipcc if the name is empty.
func (p *Pool) HIPCC(ctx context.Context, name string) (path, version string, err error) {
	return amd.Find(ctx, p.tools, name)
}

// LLC gives the path and version of the named llc, or of the newest installed if the name is empty.
func (p *Pool) LLC(ctx context.Context, name string) (path, version string, err error) {
	return llvm.Find(ctx, p.tools, name)
}

// Jobs is how many compilers run at once.
func (p *Pool) Jobs() int { return p.tools.Jobs() }

// CPU is the processor time of all the compilers that have run.
func (p *Pool) CPU() time.Duration { return p.tools.CPU() }

// frontend is one kind of source. Its constructor fills in what the request says of the compiler.
type frontend interface {
	// Read gives the text that the compiler will see, with nothing left to include.
	Read(ctx context.Context) (*draft.Text, error)
	// Apply gives the edits to that text which put a variant's bound or cap on k and on no other kernel's code.
	Apply(ctx context.Context, k *Kernel, v gpu.Variant) ([]draft.Edit, error)
	// KeepsRegisterLimit reports whether a kernel's own limit on registers stays beside a bound.
	KeepsRegisterLimit() bool
	// Describe adds the names and types that the source tells to the parameters of k.
	Describe(ctx context.Context, k *Kernel, params []Param) error
	// Hash identifies a text as this compiler and its flags see it.
	Hash(t *draft.Text) string
	// Compile builds an edited text, through the cache.
	Compile(ctx context.Context, d draft.Draft) (*Module, error)
}

// newFrontend chooses by the source's extension and the architecture's vendor.
func (p *Pool) newFrontend(ctx context.Context, u *tool.Request) (frontend, error) {
	tools := p.tools.Compiling(filepath.Base(u.Source) + " for " + u.Arch.Name())
	switch language := LanguageOf(u.Source); {
	case language != CXX && len(u.Link) > 0:
		return nil, fault.Inputf("%s cannot be linked with other units: put the kernel and its callees in one file", language)
	case language == PTX:
		return nvidia.NewPTX(ctx, tools, u)
	case language == Caught:
		return nvidia.NewCaught(ctx, tools, u)
	case language == LLVM:
		return llvm.New(ctx, tools, u)
	case u.Arch.Vendor() == gpu.AMD:
		hipcc, err := amd.NewHIPCC(ctx, tools, u)
		return &cxx.Source{Dialect: hipcc}, err
	case amd.IsHIP(u.Input):
		return nil, fault.Inputf("%s is HIP: choose an AMD architecture, as in --arch gfx942, not %s; or, if the build gives it to nvcc, use --build", u.Source, u.Arch.Name())
	}
	nvcc, err := nvidia.NewNVCC(ctx, tools, u)
	return &cxx.Source{Dialect: nvcc}, err
}

// Open reads a translation unit and compiles it as written. A source that does not compile is bad
// input, and the error then wraps an *Error.
func (p *Pool) Open(ctx context.Context, spec Spec) (*Unit, error) {
	s, err := p.Read(ctx, spec)
	if err != nil {
		return nil, err
	}
	return s.Open(ctx)
}

// settle fills in what is known once the baseline is compiled, and gives the unit the parts that its front end allows.
func (u *Unit) settle(ctx context.Context, r *tool.Request) (err error) {
	if len(u.Baseline.Kernels) > 0 {
		r.Arch = gpu.AsCompiled(r.Arch, u.Baseline.Kernels[0].Resources)
	}
	u.Syntax = Syntax{input: r.Input, kernels: u.Baseline.Kernels, sight: sync.OnceValue(func() *includes.Sight { return includes.NewSight(u.Files()) })}
	notation := spelling.InCXX
	switch f := u.frontend.(type) {
	case *llvm.Source:
		notation = map[gpu.Vendor]spelling.Notation{gpu.NVIDIA: spelling.InNVVMIR, gpu.AMD: spelling.InAMDGPUIR}[r.Arch.Vendor()]
	case *nvidia.PTX:
		notation = spelling.InPTX
		u.asPTX = func(context.Context) (*nvidia.PTXText, error) { return f.PTXText, nil }
	case *nvidia.Caught:
		u.asPTX = func(context.Context) (*nvidia.PTXText, error) { return f.PTXText, nil }
	case *cxx.Source:
		u.source = f
		for _, k := range u.Baseline.Kernels {
			k.Enumerated = f.Enumerated(k.Name)
		}
		switch compiler := f.Dialect.(type) {
		case *nvidia.NVCC:
			var ptx once.Value[*nvidia.PTXText] // indexing is slow in a large unit, and each kernel's levers ask for it
			u.nvcc = compiler
			u.asPTX = func(ctx context.Context) (*nvidia.PTXText, error) {
				return ptx.Get(func() (*nvidia.PTXText, error) { return compiler.PTX(ctx, u.text) })
			}
		case *amd.HIPCC:
			u.shortcut = compiler.Shortcut(u.text, u.Baseline)
			if u.Baseline.Unlinked != "" {
				r.Warn(u.Baseline.Unlinked)
			}
			compiler.WarnOfSecondBounds(r, f.Sites())
			amd.NoteSpelling(u.Baseline.Kernels, f.Sites())
			err = compiler.NoteDropped(ctx, u.Baseline.Kernels, f)
		}
	}
	for _, k := range u.Baseline.Kernels {
		k.Notation = notation
	}
	u.Spec, u.SourceHash = Spec{r.Input, r.Link, r.Arch, r.Compiler}, u.frontend.Hash(u.text)
	u.CompilerVersion, u.VirtualArch, u.Warnings = r.CompilerVersion, r.VirtualArch, r.Warnings
	return err
}

func newRequest(spec Spec) (r *tool.Request, err error) {
	r = &tool.Request{Link: make([]Input, len(spec.Link)), Arch: spec.Arch, Compiler: spec.Compiler}
	if r.Input, err = resolve(spec.Input); err != nil {
		return nil, err
	}
	for i, in := range spec.Link {
		if r.Link[i], err = resolve(in); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// resolve makes the paths absolute and checks that the source is there.
func resolve(in Input) (Input, error) {
	var err error
	if in.Dir, err = filepath.Abs(in.Dir); err != nil {
		return in, err
	}
	if !filepath.IsAbs(in.Source) {
		in.Source = filepath.Join(in.Dir, in.Source)
	}
	info, err := os.Stat(in.Source)
	switch {
	case err != nil:
		return in, fault.Inputf("read the source: %w; check the path", err)
	case !info.Mode().IsRegular():
		return in, fault.Inputf("%s is not a file: name one source file", in.Source)
	case info.Size() > maxSourceBytes:
		return in, fault.Inputf("%s is larger than %d MiB: name a source file", in.Source, maxSourceBytes>>20)
	}
	if _, err := os.Stat(in.Dir); err != nil {
		return in, fault.Inputf("find the compiler's working directory: %w", err)
	}
	return in, nil
}
