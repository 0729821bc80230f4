package compile

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/google/shlex"

	"lbtune/gpu"
)

// hipShortcut builds candidates without parsing the C++ again, which is most of a HIP compile. Clang's
// front end only copies a bound into two attributes, so they are edited in its unoptimised IR, and the
// driver's own commands take that the rest of the way. It is used only for a unit where this gives every
// kernel the baseline's code.
type hipShortcut struct {
	*hipcc
	unit *Unit

	mu       sync.Mutex
	prepared bool
	// ir is nil where the shortcut does not hold.
	ir   *irModule
	text *text
	// commands are the driver's, written for the workspace in dir.
	commands [][]string
	dir      string
}

var errNoShortcut = errors.New("the candidate must be compiled from its source")

func (s *hipShortcut) build(ctx context.Context, k *Kernel, b gpu.Bound) (*Module, error) {
	if b.IsZero() { // only the front end knows what it writes for no bound
		return nil, errNoShortcut
	}
	return s.pool.cached(ctx, s.key(draft{text: s.unit.text}, k.Symbol, b.String()), func(w *workspace) (*Module, error) {
		if err := s.prepare(w); err != nil {
			return nil, err
		}
		if s.ir == nil || s.ir.functions[k.Symbol] == nil {
			return nil, errNoShortcut
		}
		b.MinThreads = max(b.MinThreads, 1)
		m, err := s.backEnd(w, s.ir.setAMD(s.ir.functions[k.Symbol], b), func(symbol string) irLimits {
			if symbol == k.Symbol {
				return irLimits{bound: b}.normal()
			}
			return s.baselineLimits(symbol)
		})
		if refusal, ok := errors.AsType[*Error](err); ok && !refusal.TimedOut {
			return nil, errNoShortcut // only the real build's refusal counts
		}
		return m, err
	})
}

func (s *hipShortcut) baselineLimits(symbol string) irLimits {
	for _, k := range s.unit.Baseline.Kernels {
		if k.Symbol == symbol {
			return irLimits{k.Bound, k.MaxRegisters}
		}
	}
	return irLimits{}
}

// prepare tries the shortcut on the baseline, the first time that the cache lacks a candidate.
func (s *hipShortcut) prepare(w *workspace) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.prepared {
		return nil
	}
	m, err := s.rebuildBaseline(w)
	if w.ctx.Err() != nil {
		return context.Cause(w.ctx)
	}
	sameCode := func(a, b *Kernel) bool { return a.CodeHash == b.CodeHash }
	if s.prepared = true; err == nil && slices.EqualFunc(m.Kernels, s.unit.Baseline.Kernels, sameCode) {
		s.ir = parseIR(s.text.bytes)
	}
	return nil
}

func (s *hipShortcut) rebuildBaseline(w *workspace) (*Module, error) {
	if err := (draft{text: s.unit.text}).write(w.path("unit.hip")); err != nil {
		return nil, err
	}
	ir, err := s.frontEnd(w)
	if err != nil {
		return nil, err
	}
	plan, err := s.translate(w, "unit.co", "-###")
	if err != nil {
		return nil, err
	}
	s.text, s.commands, s.dir = newText(ir), commandsFromIR(plan, w), w.dir
	return s.backEnd(w, nil, s.baselineLimits)
}

// commandsFromIR reads what `clang -###` prints, and makes the command that read unit.hip read unit.ll.
func commandsFromIR(plan string, w *workspace) [][]string {
	var commands [][]string
	for line := range strings.Lines(plan) {
		if words, err := shlex.Split(line); err == nil && strings.HasPrefix(line, ` "`) {
			if i := slices.Index(words, w.path("unit.hip")); i > 0 && words[i-1] == "hip" {
				words[i-1], words[i] = "ir", w.path("unit.ll")
			}
			commands = append(commands, words)
		}
	}
	return commands
}

func (s *hipShortcut) backEnd(w *workspace, edits []edit, asked func(symbol string) irLimits) (*Module, error) {
	if err := (draft{s.text, edits}).write(w.path("unit.ll")); err != nil {
		return nil, err
	}
	_ = os.Remove(w.path("unit.hip")) // so that no command can build from the source unnoticed
	var log strings.Builder
	for _, command := range s.commands {
		args := make([]string, len(command)-1)
		for i, word := range command[1:] {
			args[i] = strings.ReplaceAll(word, s.dir, w.dir)
			if strings.HasPrefix(word, s.dir) { // some drivers plan their files in folders that they make
				if err := os.MkdirAll(filepath.Dir(args[i]), 0o700); err != nil {
					return nil, err
				}
			}
		}
		out, err := w.run(s.input.Dir, nil, command[0], args...)
		if err != nil {
			return nil, err
		}
		log.WriteString(out)
	}
	return readAMDOutput(w, log.String(), asked)
}
