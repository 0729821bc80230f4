package caught

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/cespare/xxhash/v2"

	"lbtune/internal/compilation"
	"lbtune/internal/symbol"
)

// ErrMachineCode says that no compiler which can be watched made an image.
var ErrMachineCode = errors.New("it comes only as machine code")

// ErrNotSeen is ErrMachineCode for an image that was loaded as it is, and so may come from a cache.
var ErrNotSeen = fmt.Errorf("%w", ErrMachineCode)

// Trace follows a bare image back to the source of one of its kernels. Arch is the GPU's.
func (l *Log) Trace(image, symbol, arch string) (*compilation.Compilation, error) {
	last := l.ptx[image]
	if loaded, ok := l.cubins[image]; ok {
		last = l.maker(func(output []byte) bool {
			return uint64(len(output)) >= loaded.size && xxhash.Sum64(output[:loaded.size]) == loaded.hash
		})
	}
	if last == nil {
		return nil, ErrNotSeen
	}
	c := &compilation.Compilation{Arch: arch}
	front, err := last, error(nil)
	if last.Tool != compilation.NVRTC {
		if c.Back, front, err = l.traceBack(last, symbol); err != nil {
			return nil, err
		}
	}
	if front != nil {
		main := slices.IndexFunc(front.Inputs, func(in compilation.Input) bool { return in.Kind == compilation.IR && defines(in, symbol) })
		if c.Front, err = front.saved(max(main, 0)); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// traceBack finds the input of an assembler or linker that holds the kernel, and the front end that made it, if one did.
func (l *Log) traceBack(last *call, symbol string) (back *compilation.Call, front *call, err error) {
	main := -1
	for i, in := range last.Inputs {
		made := l.maker(func(output []byte) bool {
			return bytes.Equal(bytes.TrimRight(output, "\x00"), bytes.TrimRight(in.Data, "\x00"))
		})
		if made != nil && made.Tool == compilation.Ptxas && defines(in, symbol) && len(made.Inputs) == 1 {
			return nil, nil, fmt.Errorf("%w: it is assembled apart and then linked, which cannot be repeated", ErrMachineCode)
		}
		if made != nil && made.Tool != compilation.NVRTC && made.Tool != compilation.NVVM || in.Kind == compilation.LTOIR && last.Tool != compilation.JitLink {
			made = nil
		}
		switch {
		case defines(in, symbol) && (made != nil || in.Kind == compilation.PTX),
			made != nil && slices.ContainsFunc(made.Inputs, func(in compilation.Input) bool { return defines(in, symbol) }):
			back, err = last.saved(i)
			return back, made, err
		case made != nil && in.Kind == compilation.LTOIR && main < 0: // it is compressed, and a macro may make the name
			main, front = i, made
		}
	}
	if main < 0 && !last.huge {
		return nil, nil, ErrMachineCode
	}
	back, err = last.saved(main)
	return back, front, err
}

// maker gives the call that had such an output, or nil.
func (l *Log) maker(matches func(output []byte) bool) *call {
	if i := slices.IndexFunc(l.calls, func(c *call) bool { return slices.ContainsFunc(c.outputs, matches) }); i >= 0 {
		return l.calls[i]
	}
	return nil
}

func (c *call) saved(main int) (*compilation.Call, error) {
	if c.huge || main >= len(c.Inputs) {
		return nil, fmt.Errorf("what it gave to %s is over %d MiB, or could not be logged", c.Tool, compilation.MaxBytes>>20)
	}
	saved := c.Call
	saved.Inputs, saved.Main = slices.Clone(c.Inputs), main
	return &saved, nil
}

// defines reports whether an input seems to hold a kernel.
func defines(in compilation.Input, name string) bool {
	pattern, ok := map[compilation.Kind]string{
		compilation.PTX: `\.entry\s+%s\s*\(`, compilation.IR: `(?m)^define .*@"?%s"?\(`, compilation.Cubin: `\.text\.%s\x00`,
	}[in.Kind]
	if in.Kind == compilation.CXX {
		pattern, name, ok = `(?s)__global__[^;{]*\b%s\s*\(`, symbol.Identifier(name), true
	}
	if !ok || !bytes.Contains(in.Data, []byte(name)) {
		return false
	}
	compiled, err := regexp.Compile(fmt.Sprintf(pattern, regexp.QuoteMeta(name)))
	return err == nil && compiled.Match(in.Data)
}
