package nvidia

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"lbtune/compile/internal/draft"
	"lbtune/compile/internal/ir"
	"lbtune/compile/internal/tool"
	"lbtune/gpu"
	"lbtune/internal/code"
	"lbtune/internal/compilation"
	"lbtune/internal/fault"
	"lbtune/internal/fspath"
	"lbtune/internal/symbol"
)

// Caught is the front end for what a program compiled at run time. Its text is the PTX that the program's compilers make of
// the source. A bound is written in the source, and the kernel's entry in the PTX of that takes the place of its own.
type Caught struct {
	*PTX
	*compilation.Compilation
	// identity covers the compilation, the flags and the compilers' files.
	identity string
	// ptxas is set where a program assembles the PTX, and not a library.
	ptxas *Ptxas
}

// NewCaught reads a saved compilation. The request's flags are added to the options of its first compiler, or of its
// last for --maxrregcount.
func NewCaught(ctx context.Context, p *tool.Pool, u *tool.Request) (*Caught, error) {
	saved, err := compilation.Open(u.Source)
	if err != nil {
		return nil, err
	}
	if gpu.Chip(u.Arch.Name()) != gpu.Chip(saved.Arch) {
		return nil, fault.Inputf("%s was compiled for %s, and cannot be built for %s: run `tune app` on that GPU", u.Source, saved.Arch, u.Arch.Name())
	}
	c := &Caught{PTX: &PTX{pool: p, unit: u}, Compilation: saved}
	c.settleOptions()
	if err := c.findAssembler(ctx); err != nil {
		return nil, err
	}
	c.identity = c.Digest()
	for _, call := range c.Calls() {
		if _, err := os.Stat(call.Path); err != nil {
			return nil, fault.Toolf("find the %s that the program used: %w; run `tune app` again", call.Tool, err)
		}
		c.identity += tool.Stamp(call.Path)
	}
	u.Compiler = c.Calls()[0].Path
	return c, nil
}

// Read compiles the source as far as PTX.
func (c *Caught) Read(ctx context.Context) (*draft.Text, error) {
	u, src := c.unit, c.Source().Data
	if c.Front != nil {
		// The headers on disk may have changed, so this is never taken from the cache. The text then stands for them.
		var err error
		if src, err = tool.Do(ctx, c.pool, func(w *tool.Workspace) ([]byte, error) { return c.toPTX(w, *c.Front) }); err != nil {
			return nil, err
		}
	}
	text, err := c.index(src)
	if err != nil {
		return nil, err
	}
	c.identity += text.Hash()
	if target := c.target(); gpu.Chip(target) == gpu.Chip(u.Arch.Name()) {
		u.Arch, err = gpu.Lookup(target)
	}
	u.CompilerVersion = c.version(src)
	return text, err
}

// Hash identifies a text as the program's compilers and their options see it.
func (c *Caught) Hash(t *draft.Text) string { return t.Hash(c.Digest(), c.unit.Arch.Name()) }

// Apply writes a bound in the source. It writes a cap as __maxnreg__ in a C++ source, and in the PTX of any other.
func (c *Caught) Apply(ctx context.Context, k *code.Kernel, v gpu.Variant) ([]draft.Edit, error) {
	switch {
	case c.Front == nil, v.MaxRegisters > 0 && c.KeepsRegisterLimit():
		return c.PTX.Apply(ctx, k, v)
	case v.MaxRegisters > 0:
		entry, err := c.entry(ctx, c.withAttribute(fmt.Sprintf("__attribute__((maxnreg(%d)))", v.MaxRegisters)), k)
		return []draft.Edit{c.Splice(k, entry)}, err
	}
	b := v.Bound
	front, err := c.bounded(k, b)
	if err != nil {
		return nil, err
	}
	entry, err := c.entry(ctx, front, k)
	if err == nil && (b.MaxThreads != entry.Bound.MaxThreads && k.RequiredBlock == (gpu.Dim{}) || b.MinResident != entry.Bound.MinResident) {
		err = &tool.Error{Summary: fmt.Sprintf("the bound %s did not take effect on %s", b, k.Name)}
	}
	return []draft.Edit{c.Splice(k, entry)}, err
}

// entry gives what another call of the front end makes of k.
func (c *Caught) entry(ctx context.Context, front compilation.Call, k *code.Kernel) (Entry, error) {
	key := draft.NewText([]byte((&compilation.Compilation{Front: &front}).Digest())).With().Key(c.identity, "front end")
	made, err := c.pool.CachedText(ctx, key, func(w *tool.Workspace) ([]byte, error) { return c.toPTX(w, front) })
	if err != nil {
		return Entry{}, err
	}
	entry, ok := c.entriesOf(made, func(signature string) bool { return signature == k.Signature })[k.Signature]
	if !ok {
		err = &tool.Error{Summary: fmt.Sprintf("%s is missing from the compiler's output", k.Name)}
	}
	return entry, err
}

// boundHeader comes before an NVRTC source. NVRTC cannot preprocess alone, so the bound goes on every kernel, however
// that is declared, and only the entry of one is used.
const boundHeaderName, boundHeader = "lbtune_bound.h", `#undef __launch_bounds__
#define __launch_bounds__(...)
#undef __maxnreg__
#define __maxnreg__(...)
#undef __block_size__
#define __block_size__(...)
#undef __global__
#define __global__ __attribute__((global)) %s
`

func (c *Caught) withAttribute(attribute string) compilation.Call {
	front := *c.Front
	front.Inputs = append(slices.Clone(front.Inputs), compilation.Input{Kind: compilation.Header, Name: boundHeaderName, Data: fmt.Appendf(nil, boundHeader, attribute)})
	front.Options = append([]string{"--pre-include=" + boundHeaderName}, front.Options...)
	return front
}

// bounded gives the front end's call with b on k.
func (c *Caught) bounded(k *code.Kernel, b gpu.Bound) (compilation.Call, error) {
	if c.Front.Tool == compilation.NVRTC { // to which a zero is the same as no argument
		return c.withAttribute(fmt.Sprintf("__attribute__((launch_bounds(%d, %d%s)))", b.MaxThreads, b.MinResident, strings.TrimSuffix(fmt.Sprint(", ", k.MaxClusterBlocks), ", 0"))), nil
	}
	front := *c.Front
	front.Inputs = slices.Clone(front.Inputs)
	source := front.Source()
	module := ir.Parse(source.Data)
	function := module.Functions[k.Symbol]
	if function == nil {
		return front, &tool.Error{Summary: fmt.Sprintf("the definition of %s was not found in the text of its IR", k.Name)}
	}
	b, err := AssemblerBound(k, b)
	const annotationsOnly = 7 // the version of LLVM whose IR every NVVM reads
	source.Data = draft.NewText(source.Data).With(module.SetNVPTX(function, b, annotationsOnly)...).Bytes()
	return front, err
}

// KeepsRegisterLimit reports whether a kernel's own limit stays beside a bound.
func (c *Caught) KeepsRegisterLimit() bool {
	return c.Front == nil || c.Front.Tool != compilation.NVRTC
}

// Compile takes d through the rest of the program's compilers.
func (c *Caught) Compile(ctx context.Context, d draft.Draft) (*code.Module, error) {
	return c.pool.Cached(ctx, d.Key(c.identity, c.unit.Arch.Name(), "cubin"), func(w *tool.Workspace) (*code.Module, error) {
		if err := d.Write(w.Path("unit.ptx")); err != nil {
			return nil, err
		}
		m, err := c.assemble(w, d.Bytes())
		return m, tool.RenameInError(err, w.Path("unit.ptx"), cmp.Or(c.sourcePath(compilation.PTX), "its PTX"))
	})
}

var (
	ptxFirstLine = regexp.MustCompile(`\.loc\s+(\d+)\s+(\d+)`)
	ptxFile      = regexp.MustCompile(`\.file\s+(\d+)\s+"([^"]*)"`)
)

// Position gives where k is written: in the file that its line table names, as Triton's does, or else in the saved source.
func (c *Caught) Position(k *code.Kernel) (file string, line int) {
	at, _ := c.headOf(k)
	if first := ptxFirstLine.FindStringSubmatch(c.body(at)); first != nil {
		for _, named := range ptxFile.FindAllStringSubmatch(string(c.Text.Bytes), -1) {
			if named[1] == first[1] && filepath.IsAbs(named[2]) && fspath.Exists(named[2]) {
				return named[2], ptxNumber(first[2])
			}
		}
	}
	source, name := c.Source(), k.Symbol
	if source.Kind == compilation.CXX {
		name = symbol.Identifier(name)
	}
	if found := regexp.MustCompile(`\b` + regexp.QuoteMeta(name) + `"?\s*\(`).FindIndex(source.Data); found != nil {
		line = bytes.Count(source.Data[:found[0]], []byte("\n"))
	}
	return c.sourcePath(source.Kind), line + 1
}

// sourcePath gives the saved source's file, if it is of that kind.
func (c *Caught) sourcePath(kind compilation.Kind) string {
	if c.Source().Kind != kind {
		return ""
	}
	return filepath.Join(filepath.Dir(c.unit.Source), c.Source().File)
}
