package amd

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/google/shlex"

	"lbtune/compile/internal/draft"
	"lbtune/compile/internal/ir"
	"lbtune/compile/internal/tool"
	"lbtune/gpu"
	"lbtune/internal/code"
)

// Shortcut builds candidates without parsing the C++ again, which is most of a HIP compile. Clang's
// front end only copies a bound into two attributes, so they are edited in its unoptimised IR, and the
// driver's own commands take that the rest of the way. It is used only for a unit where this gives every
// kernel the baseline's code.
type Shortcut struct {
	compiler *HIPCC
	// source is the preprocessed text, and baseline what it compiles to.
	source   *draft.Text
	baseline *code.Module

	mu       sync.Mutex
	prepared bool
	// route is nil where the shortcut does not hold.
	route *fromIR
}

// fromIR is a unit's unoptimised IR, and the driver's commands that take it the rest of the way.
type fromIR struct {
	compiler *HIPCC
	ir       *ir.Module
	text     *draft.Text
	// commands are written for the workspace in dir.
	commands [][]string
	dir      string
}

// Shortcut prepares nothing until the cache lacks a candidate.
func (h *HIPCC) Shortcut(source *draft.Text, baseline *code.Module) *Shortcut {
	return &Shortcut{compiler: h, source: source, baseline: baseline}
}

// ErrNoShortcut says that a candidate has to be built the long way.
var ErrNoShortcut = errors.New("the candidate must be compiled from its source")

// Bounds gives some kernels of a baseline a bound each.
type Bounds map[*code.Kernel]gpu.Bound

func (bounds Bounds) kernels() []*code.Kernel {
	return slices.SortedFunc(maps.Keys(bounds), func(a, b *code.Kernel) int { return strings.Compare(a.Symbol, b.Symbol) })
}

// key is the same for equal bounds.
func (bounds Bounds) key() (words []string) {
	for _, k := range bounds.kernels() {
		words = append(words, k.Symbol, bounds[k].String())
	}
	return words
}

// Build compiles the unit with the bounds.
func (s *Shortcut) Build(ctx context.Context, bounds Bounds) (*code.Module, error) {
	if slices.ContainsFunc(slices.Collect(maps.Values(bounds)), gpu.Bound.IsZero) { // only the front end knows what it writes for no bound
		return nil, ErrNoShortcut
	}
	return s.compiler.pool.Cached(ctx, s.compiler.key(s.source.With(), bounds.key()...), func(w *tool.Workspace) (*code.Module, error) {
		if err := s.prepare(w); err != nil {
			return nil, err
		}
		if s.route == nil {
			return nil, ErrNoShortcut
		}
		edits, asked, err := s.route.bind(bounds)
		if err != nil {
			return nil, ErrNoShortcut
		}
		m, err := s.backEnd(w, s.route, edits, func(symbol string) *code.Kernel { return cmp.Or(asked[symbol], s.asWritten(symbol)) })
		if refusal, ok := errors.AsType[*tool.Error](err); ok && !refusal.TimedOut {
			return nil, ErrNoShortcut // only the real build's refusal counts
		}
		return m, err
	})
}

// bind gives the edits that put the bounds on their kernels. It also gives, by symbol, each of those with
// its limits as AMDLimits would read them.
func (f *fromIR) bind(bounds Bounds) (edits []draft.Edit, asked map[string]*code.Kernel, err error) {
	asked = map[string]*code.Kernel{}
	for _, k := range bounds.kernels() {
		name, b := f.compiler.ownSymbol(k.Symbol), bounds[k]
		function := f.ir.Functions[name]
		if function == nil {
			return nil, nil, &tool.Error{Summary: k.Name + " is missing from the compiler's output"}
		}
		own := f.ir.SetAMD(function, gpu.Bound{MinThreads: max(b.MinThreads, 1), MaxThreads: cmp.Or(b.MaxThreads, gpu.MaxBlockThreads), MinResident: b.MinResident})
		if b.MinThreads == 1 {
			b.MinThreads = 0
		}
		edits, asked[name] = append(edits, own...), &code.Kernel{Bound: b, DynamicShared: k.DynamicShared}
	}
	return edits, asked, nil
}

func (s *Shortcut) asWritten(symbol string) *code.Kernel {
	for _, k := range s.baseline.Kernels {
		if k.Symbol == symbol {
			return k
		}
	}
	return &code.Kernel{}
}

// prepare tries the shortcut on the baseline, the first time that the cache lacks a candidate.
func (s *Shortcut) prepare(w *tool.Workspace) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.prepared {
		return nil
	}
	var m *code.Module
	route, err := s.compiler.toIR(w, s.source)
	if err == nil {
		m, err = s.backEnd(w, route, nil, s.asWritten)
	}
	if w.Context().Err() != nil {
		return context.Cause(w.Context())
	}
	sameCode := func(a, b *code.Kernel) bool { return a.CodeHash == b.CodeHash }
	if s.prepared = true; err == nil && slices.EqualFunc(m.Kernels, s.baseline.Kernels, sameCode) {
		s.route = route
	}
	return nil
}

func (h *HIPCC) toIR(w *tool.Workspace, source *draft.Text) (*fromIR, error) {
	if err := source.With().Write(w.Path("unit.hip")); err != nil {
		return nil, err
	}
	unoptimised, err := h.frontEnd(w)
	if err != nil {
		return nil, err
	}
	plan, err := h.toObject(w, "-###")
	return &fromIR{h, ir.Parse(unoptimised), draft.NewText(unoptimised), commandsFromIR(plan, w), w.Dir}, err
}

// commandsFromIR reads what `clang -###` prints, and makes the command that read unit.hip read unit.ll.
func commandsFromIR(plan string, w *tool.Workspace) [][]string {
	var commands [][]string
	for line := range strings.Lines(plan) {
		if words, err := shlex.Split(line); err == nil && strings.HasPrefix(line, ` "`) {
			if i := slices.Index(words, w.Path("unit.hip")); i > 0 && words[i-1] == "hip" {
				words[i-1], words[i] = "ir", w.Path("unit.ll")
			}
			commands = append(commands, words)
		}
	}
	return commands
}

func (s *Shortcut) backEnd(w *tool.Workspace, route *fromIR, edits []draft.Edit, asked func(symbol string) *code.Kernel) (*code.Module, error) {
	log, err := route.toObject(w, edits)
	if err != nil {
		return nil, err
	}
	return s.compiler.read(w, route.ir, Output{log, asked, func() error { return ErrNoShortcut }})
}

// toObject writes unit.co, and gives the log.
func (f *fromIR) toObject(w *tool.Workspace, edits []draft.Edit) (string, error) {
	if err := f.text.With(edits...).Write(w.Path("unit.ll")); err != nil {
		return "", err
	}
	_ = os.Remove(w.Path("unit.hip")) // so that no command can build from the source unnoticed
	var log strings.Builder
	for _, command := range f.commands {
		args := make([]string, len(command)-1)
		for i, word := range command[1:] {
			args[i] = strings.ReplaceAll(word, f.dir, w.Dir)
			if strings.HasPrefix(word, f.dir) { // some drivers plan their files in folders that they make
				if err := os.MkdirAll(filepath.Dir(args[i]), 0o700); err != nil {
					return "", err
				}
			}
		}
		out, err := w.Run(f.compiler.input.Dir, nil, command[0], args...)
		if err != nil {
			return "", err
		}
		log.WriteString(out)
	}
	return log.String(), nil
}
