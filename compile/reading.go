package compile

import (
	"bytes"
	"context"
	"debug/elf"
	"slices"
	"sync"

	"lbtune/compile/internal/cxx"
	"lbtune/compile/internal/draft"
	"lbtune/compile/internal/tool"
	"lbtune/gpu"
	"lbtune/internal/elfimage"
	"lbtune/internal/fault"
	"lbtune/internal/fspath"
	"lbtune/internal/once"
	"lbtune/internal/symbol"
)

// Reading is a translation unit whose compiler has been found, and which is preprocessed and compiled only as far as
// each question needs. It is safe for concurrent use.
type Reading struct {
	pool     *Pool
	request  *tool.Request
	frontend frontend
	// reader preprocesses C++, from a copy of the project under root if that is set.
	reader cxx.Dialect
	root   string

	device       once.Value[*draft.Text]
	host         once.Value[[]byte]
	opened       once.Value[*Unit]
	compiledHost once.Value[*Host]
}

// Read finds a unit's compiler and reads its flags.
func (p *Pool) Read(ctx context.Context, spec Spec) (*Reading, error) {
	r, err := newRequest(spec)
	if err != nil {
		return nil, err
	}
	s := &Reading{pool: p, request: r}
	if s.frontend, err = p.newFrontend(ctx, r); err != nil {
		return nil, err
	}
	if c, ok := s.frontend.(*cxx.Source); ok {
		s.reader = c.Dialect
	}
	return s, nil
}

// Compiler gives the compiler's path.
func (s *Reading) Compiler() string { return s.request.Compiler }

// Target gives the virtual architecture that a unit's code is made from, which is empty on AMD, and whether its flags
// ask for code that runs on its architecture. If they do not, that is taken to be added to them.
func (s *Reading) Target() (virtualArch string, built bool) {
	return s.request.VirtualArch, s.request.Built
}

// Copied is the same C++ unit, read from a copy of the project in which root stands for "/". The compiler is then given
// the paths of the project itself, so that the cache has the result once the project is like its copy.
func (s *Reading) Copied(ctx context.Context, in Input, root string) (*Reading, error) {
	reader, err := s.pool.Read(ctx, Spec{Input: in, Arch: s.request.Arch, Compiler: s.request.Compiler})
	if err != nil {
		return nil, err
	}
	return &Reading{pool: s.pool, request: new(*s.request), frontend: &cxx.Source{Dialect: s.frontend.(*cxx.Source).Dialect}, reader: reader.reader, root: root}, nil
}

func (s *Reading) uncopied(src []byte) []byte {
	if s.root == "" {
		return src
	}
	return bytes.ReplaceAll(src, []byte(s.root), nil)
}

func (s *Reading) deviceText(ctx context.Context) (*draft.Text, error) {
	text, err := s.device.Get(func() (*draft.Text, error) {
		c, ok := s.frontend.(*cxx.Source)
		if !ok {
			return s.frontend.Read(ctx)
		}
		src, err := s.reader.Preprocess(ctx)
		c.SetText(s.uncopied(src))
		return c.Text, err
	})
	return text, tool.BlameSource(s.request.Source, err)
}

func (s *Reading) hostText(ctx context.Context) ([]byte, error) {
	if s.reader == nil {
		return nil, fault.Inputf("%s is not C++, and so has no host code", s.request.Source)
	}
	src, err := s.host.Get(func() ([]byte, error) {
		src, err := s.reader.PreprocessHost(ctx)
		return s.uncopied(src), err
	})
	return src, tool.BlameSource(s.request.Source, err)
}

// unit gives the unit with its text, and nothing compiled.
func (s *Reading) unit(ctx context.Context) (*Unit, error) {
	text, err := s.deviceText(ctx)
	return &Unit{Read: s, frontend: s.frontend, text: text}, err
}

// Open compiles the device code as written.
func (s *Reading) Open(ctx context.Context) (*Unit, error) {
	return s.opened.Get(func() (*Unit, error) {
		u, err := s.unit(ctx)
		if err != nil {
			return nil, err
		}
		if u.Baseline, err = u.frontend.Compile(ctx, u.text.With()); err != nil {
			return nil, pointToCheck(tool.BlameSource(s.request.Source, err))
		}
		return u, u.settle(ctx, new(*s.request))
	})
}

// BuildAhead builds the loosest of the bounds on a kernel of that name while Open compiles the source as written, on cores that
// would be idle. Unit.Build then finds them in the cache. It does nothing where the text alone does not tell which kernel that is.
func (s *Reading) BuildAhead(ctx context.Context, name string, bounds []gpu.Bound) {
	idle := s.pool.Jobs() - 2 // the device code and the host code as written must not wait for a slot
	c, ok := s.frontend.(*cxx.Source)
	if !ok || s.request.Arch.Vendor() != gpu.NVIDIA || idle <= 0 { // AMD's bounds are built from the baseline's IR
		return
	}
	text, err := s.deviceText(ctx)
	if err != nil {
		return
	}
	sites := c.Surely(symbol.Identifier(name))
	bounds = slices.DeleteFunc(slices.Clone(bounds), gpu.Bound.IsZero)
	slices.SortStableFunc(bounds, func(a, b gpu.Bound) int { return s.request.Arch.RegisterCap(b) - s.request.Arch.RegisterCap(a) })
	var building sync.WaitGroup
	for _, b := range bounds[:min(len(bounds), idle)] {
		var edits []draft.Edit
		for _, site := range sites {
			edits = append(edits, c.Bind(site, b)...)
		}
		if len(edits) > 0 {
			building.Go(func() { _, _ = c.Compile(ctx, text.With(edits...)) }) // Unit.Build meets the same error
		}
	}
	building.Wait()
}

// Files gives the absolute paths of a C++ source and of all that it includes, for the device or for the host.
func (s *Reading) Files(ctx context.Context, host bool) (files []string, err error) {
	src, err := s.side(ctx, host)
	for _, path := range cxx.Files(src) {
		files = append(files, fspath.Resolve(s.request.Dir, path))
	}
	return files, err
}

func (s *Reading) side(ctx context.Context, host bool) ([]byte, error) {
	if host {
		return s.hostText(ctx)
	}
	text, err := s.deviceText(ctx)
	if err != nil {
		return nil, err
	}
	return text.Bytes, nil
}

// SameText reports whether the compiler of one side is given the same words for both units, and so makes the same code.
func (s *Reading) SameText(ctx context.Context, other *Reading, host bool) (bool, error) {
	own, err := s.side(ctx, host)
	if err != nil {
		return false, err
	}
	others, err := other.side(ctx, host)
	return err == nil && cxx.SameTokens(own, others), err
}

// Size gives the bytes of a unit's text, as the compiler reads it, and of its machine code.
func (u *Unit) Size() (text, code int) {
	if file, err := elfimage.Open(u.Baseline.Image); err == nil {
		for _, section := range file.Sections {
			if section.Flags&elf.SHF_EXECINSTR != 0 {
				code += int(section.Size)
			}
		}
	}
	return len(u.text.Bytes), code
}
