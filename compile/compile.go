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
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"lbtune/gpu"
	"lbtune/internal/cachedir"
	"lbtune/internal/fault"
)

// defaultTimeout is the time limit of one compile.
const defaultTimeout = 10 * time.Minute

// maxSourceBytes bounds a source file. The largest generated kernels are a few tens of megabytes.
const maxSourceBytes = 256 << 20

// Input is a source file and how its build compiles it.
type Input struct {
	Source string
	// Flags are the compiler's, as a build system writes them, without the source.
	Flags []string
	// Dir is the compiler's working directory, and the base of relative paths. Empty means this process's.
	Dir string
}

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
type Pool struct {
	cacheDir   string
	cacheLimit uint64
	timeout    time.Duration
	slots      chan struct{}
	versions   sync.Map // compiler path -> what it says of its version
}

// NewPool makes a pool and its cache folder.
func NewPool(o Options) (*Pool, error) {
	if o.CacheDir == "" {
		root, err := cachedir.Root()
		if err != nil {
			return nil, err
		}
		o.CacheDir = filepath.Join(root, cachedir.Builds)
	}
	if err := os.MkdirAll(o.CacheDir, 0o755); err != nil {
		return nil, fmt.Errorf("make the cache folder: %w; set %s to a writable one", err, cachedir.Variable)
	}
	limit, err := cachedir.BuildLimit()
	if err != nil {
		return nil, err
	}
	return &Pool{
		cacheDir:   o.CacheDir,
		cacheLimit: limit,
		timeout:    cmp.Or(o.Timeout, defaultTimeout),
		slots:      make(chan struct{}, cmp.Or(o.Jobs, runtime.GOMAXPROCS(0))),
	}, nil
}

// Jobs is how many compilers run at once.
func (p *Pool) Jobs() int { return cap(p.slots) }

// frontend is one kind of source. Its constructor fills in what the Unit says of the compiler.
type frontend interface {
	// read gives the text that the compiler will see, with nothing left to include.
	read(ctx context.Context) (*text, error)
	// apply gives the edits to that text which put b on k and on no other kernel's code.
	apply(ctx context.Context, k *Kernel, b gpu.Bound) ([]edit, error)
	// compile builds an edited text, through Pool.cached.
	compile(ctx context.Context, d draft) (*Module, error)
}

// newFrontend chooses by the source's extension and the architecture's vendor.
func (p *Pool) newFrontend(ctx context.Context, u *Unit) (frontend, error) {
	switch language := LanguageOf(u.Source); {
	case language != CXX && len(u.Link) > 0:
		return nil, fault.Inputf("%s cannot be linked with other units: put the kernel and its callees in one file", language)
	case language == PTX:
		return newPTX(ctx, p, u)
	case language == LLVM:
		return newLLVM(ctx, p, u)
	case u.Arch.Vendor() == gpu.AMD:
		tool, err := newHIPCC(ctx, p, u)
		u.shortcut = &hipShortcut{hipcc: tool, unit: u}
		return &cxx{dialect: tool}, err
	case isHIPForAMD(u.Input):
		return nil, fault.Inputf("%s is HIP: choose an AMD architecture, as in --arch gfx942, not %s", u.Source, u.Arch.Name())
	}
	tool, err := newNVCC(ctx, p, u)
	return &cxx{dialect: tool}, err
}

// Open reads a translation unit and compiles it as written. A source that does not compile is bad
// input, and the error then wraps an *Error.
func (p *Pool) Open(ctx context.Context, spec Spec) (*Unit, error) {
	u := &Unit{Spec: spec}
	var err error
	if u.Input, err = spec.resolve(); err != nil {
		return nil, err
	}
	u.Link = make([]Input, len(spec.Link))
	for i, in := range spec.Link {
		if u.Link[i], err = in.resolve(); err != nil {
			return nil, err
		}
	}
	if u.frontend, err = p.newFrontend(ctx, u); err != nil {
		return nil, err
	}
	if u.text, err = u.frontend.read(ctx); err == nil {
		u.Baseline, err = u.frontend.compile(ctx, draft{text: u.text})
	}
	if err != nil {
		return nil, blameSource(u.Source, err)
	}
	u.SourceHash = u.Baseline.Key
	if len(u.Baseline.Kernels) > 0 {
		u.Arch = gpu.AsCompiled(u.Arch, u.Baseline.Kernels[0].Resources)
	}
	if c, ok := u.frontend.(*cxx); ok && u.Arch.Vendor() == gpu.AMD {
		warnOfSecondBounds(u, c)
	}
	return u, nil
}

// resolve makes the paths absolute and checks that the source is there.
func (in Input) resolve() (Input, error) {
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
