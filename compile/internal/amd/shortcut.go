package amd

import (
	"context"
	"errors"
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
	// ir is nil where the shortcut does not hold.
	ir   *ir.Module
	text *draft.Text
	// commands are the driver's, written for the workspace in dir.
	commands [][]string
	dir      string
}

// Shortcut prepares nothing until the cache lacks a candidate.
func (h *HIPCC) Shortcut(source *draft.Text, baseline *code.Module) *Shortcut {
	return &Shortcut{compiler: h, source: source, baseline: baseline}
}

// ErrNoShortcut says that a candidate has to be built the long way.
var ErrNoShortcut = errors.New("the candidate must be compiled from its source")

// Build compiles the unit with b on k.
func (s *Shortcut) Build(ctx context.Context, k *code.Kernel, b gpu.Bound) (*code.Module, error) {
	if b.IsZero() { // only the front end knows what it writes for no bound
		return nil, ErrNoShortcut
	}
	return s.compiler.pool.Cached(ctx, s.compiler.key(s.source.With(), k.Symbol, b.String()), func(w *tool.Workspace) (*code.Module, error) {
		if err := s.prepare(w); err != nil {
			return nil, err
		}
		if s.ir == nil || s.ir.Functions[k.Symbol] == nil {
			return nil, ErrNoShortcut
		}
		b.MinThreads = max(b.MinThreads, 1)
		edits := s.ir.SetAMD(s.ir.Functions[k.Symbol], b)
		if b.MinThreads == 1 { // as AMDLimits would read it
			b.MinThreads = 0
		}
		m, err := s.backEnd(w, edits, func(symbol string) *code.Kernel {
			if symbol != k.Symbol {
				return s.asWritten(symbol)
			}
			return &code.Kernel{Bound: b, DynamicShared: k.DynamicShared}
		})
		if refusal, ok := errors.AsType[*tool.Error](err); ok && !refusal.TimedOut {
			return nil, ErrNoShortcut // only the real build's refusal counts
		}
		return m, err
	})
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
	m, err := s.rebuildBaseline(w)
	if w.Context().Err() != nil {
		s.ir = nil
		return context.Cause(w.Context())
	}
	sameCode := func(a, b *code.Kernel) bool { return a.CodeHash == b.CodeHash }
	if s.prepared = true; err != nil || !slices.EqualFunc(m.Kernels, s.baseline.Kernels, sameCode) {
		s.ir = nil
	}
	return nil
}

func (s *Shortcut) rebuildBaseline(w *tool.Workspace) (*code.Module, error) {
	if err := s.source.With().Write(w.Path("unit.hip")); err != nil {
		return nil, err
	}
	unoptimised, err := s.compiler.frontEnd(w)
	if err != nil {
		return nil, err
	}
	plan, err := s.compiler.toObject(w, "-###")
	if err != nil {
		return nil, err
	}
	s.ir, s.text, s.commands, s.dir = ir.Parse(unoptimised), draft.NewText(unoptimised), commandsFromIR(plan, w), w.Dir
	return s.backEnd(w, nil, s.asWritten)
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

func (s *Shortcut) backEnd(w *tool.Workspace, edits []draft.Edit, asked func(symbol string) *code.Kernel) (*code.Module, error) {
	if err := s.text.With(edits...).Write(w.Path("unit.ll")); err != nil {
		return nil, err
	}
	_ = os.Remove(w.Path("unit.hip")) // so that no command can build from the source unnoticed
	var log strings.Builder
	for _, command := range s.commands {
		args := make([]string, len(command)-1)
		for i, word := range command[1:] {
			args[i] = strings.ReplaceAll(word, s.dir, w.Dir)
			if strings.HasPrefix(word, s.dir) { // some drivers plan their files in folders that they make
				if err := os.MkdirAll(filepath.Dir(args[i]), 0o700); err != nil {
					return nil, err
				}
			}
		}
		out, err := w.Run(s.compiler.input.Dir, nil, command[0], args...)
		if err != nil {
			return nil, err
		}
		log.WriteString(out)
	}
	return s.compiler.read(w, s.ir, Output{log.String(), asked, func() error { return ErrNoShortcut }})
}
