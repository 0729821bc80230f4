package amd

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"lbtune/compile/internal/cxx"
	"lbtune/compile/internal/draft"
	"lbtune/compile/internal/tool"
	"lbtune/internal/code"
)

func isCUDABound(a cxx.Attribute) bool {
	return strings.Trim(a.Name, "_") == "launch_bounds" && len(a.Args) > 0
}

// asHIP gives what HIP's macro makes of the arguments of CUDA's attribute. To clang, a min-waves of zero is the same as none.
func asHIP(a cxx.Attribute) string {
	return fmt.Sprintf("__attribute__((amdgpu_flat_work_group_size(1, (%s)), amdgpu_waves_per_eu((%s))))", a.Args[0], slices.Concat(a.Args, []string{"0"})[1])
}

// NoteDropped tells each kernel without a bound of the one that it has as CUDA's attribute, which clang ignores for AMD
// in silence. Only if the text has that attribute does it ask the front end, which knows each instantiation's values.
func (h *HIPCC) NoteDropped(ctx context.Context, kernels []*code.Kernel, c *cxx.Source) error {
	d := c.Text.With()
	for _, s := range c.Sites() {
		if i := slices.IndexFunc(s.Attributes, isCUDABound); i >= 0 {
			d.Edits = append(d.Edits, s.Replace(isCUDABound, asHIP(s.Attributes[i]))...)
		}
	}
	if d.Edits == nil {
		return nil
	}
	asked, err := h.Asked(ctx, draft.NewText(d.Bytes()))
	if _, refused := errors.AsType[*tool.Error](err); refused { // as for a max-threads of zero, which asks for nothing
		return nil
	} else if err != nil {
		return err
	}
	for _, k := range kernels {
		if meant := asked.Kernel(k.Signature); meant != nil && k.Bound.IsZero() {
			k.Dropped = meant.Bound
		}
	}
	return nil
}

// Misspelling is a limit that nvcc takes and hipcc does not.
type Misspelling struct{ Why, Cure string }

// cudaMacros stands in front of HIP's main header, and keeps the arguments of CUDA's limits whole.
const cudaMacros = `#include_next <hip/hip_runtime.h>
#undef __launch_bounds__
#define __launch_bounds__(...) __attribute__((lbtune_bound(__VA_ARGS__)))
#ifndef __maxnreg__
#define __maxnreg__(...) __attribute__((lbtune_cap(__VA_ARGS__)))
#endif
`

// Respell gives the device side's text as it would be with each misspelling cured, and those by the index of their declaration.
func (h *HIPCC) Respell(ctx context.Context) ([]byte, map[int]*Misspelling, error) {
	src, err := tool.Do(ctx, h.pool, func(w *tool.Workspace) ([]byte, error) {
		header := w.Path("hip/hip_runtime.h")
		if err := cmp.Or(os.Mkdir(filepath.Dir(header), 0o700), os.WriteFile(header, []byte(cudaMacros), 0o644)); err != nil {
			return nil, err
		}
		src, err := h.preprocess(w, []string{"-I" + w.Dir})
		return bytes.ReplaceAll(src, []byte(w.Dir), nil), err // so that the cache finds it again
	})
	if err != nil {
		return nil, nil, err
	}
	d, wrong := draft.NewText(src).With(), map[int]*Misspelling{}
	for i, s := range cxx.FindSites(src) {
		var text string
		for _, a := range s.Attributes {
			if a.Name == "lbtune_bound" && len(a.Args) > 0 {
				text += asHIP(a)
			}
			if m := misspelling(a); m != nil {
				wrong[i] = m
			}
		}
		d.Edits = append(d.Edits, s.Replace(func(a cxx.Attribute) bool { return strings.HasPrefix(a.Name, "lbtune_") }, text)...)
	}
	return d.Bytes(), wrong, nil
}

func misspelling(a cxx.Attribute) *Misspelling {
	const forCUDA = "keep the present spelling for nvcc under #ifndef __HIP__"
	switch {
	case a.Name == "lbtune_cap":
		return &Misspelling{"HIP has no __maxnreg__", "remove __maxnreg__ for HIP, and " + forCUDA}
	case a.Name != "lbtune_bound":
		return nil
	}
	kept := slices.Clone(a.Args[:min(len(a.Args), 2)])
	for i, arg := range kept {
		if hasBareComma(arg) {
			kept[i] = "(" + arg + ")"
		}
	}
	write := fmt.Sprintf("write __launch_bounds__(%s)", strings.Join(kept, ", "))
	switch {
	case len(a.Args) > len(kept):
		return &Misspelling{"HIP's __launch_bounds__ takes no third argument", write + " for HIP, and " + forCUDA}
	case !slices.Equal(kept, a.Args):
		return &Misspelling{"HIP's __launch_bounds__ is a macro, which splits an argument at a comma outside parentheses", write + ", whose parentheses nvcc takes too"}
	}
	return nil
}

// hasBareComma reports whether the preprocessor would take an expression for several arguments.
func hasBareComma(expression string) bool {
	depth := 0
	for _, c := range expression {
		switch {
		case c == '(':
			depth++
		case c == ')':
			depth--
		case c == ',' && depth == 0:
			return true
		}
	}
	return false
}
