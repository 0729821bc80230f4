package compile

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"lbtune/compile/internal/cxx"
	"lbtune/compile/internal/draft"
	"lbtune/internal/cachedir"
)

// Use puts a macro of a header on a kernel of the baseline.
type Use struct {
	Kernel *Kernel
	// Text stands in the place of the kernel's bound, as in "TUNED_BOUNDS_scan(T, N)".
	Text string
	// TemplateParams are those that Text may name, as in the kernel's Declaration.
	TemplateParams []TemplateParam
}

// expansionMark fences the text of each use on its way through the preprocessor.
const expansionMark = "__lbtune_expansion__"

// lendHIPMacro defines __launch_bounds__ as HIP does, for the uses alone. They are expanded before the
// source has included hip_runtime.h, where nvcc includes its own header first. Zero waves is no request.
const lendHIPMacro = `
#pragma push_macro("__launch_bounds__")
#ifndef __launch_bounds__
#define __lbtune_bounds__(threads, waves, ...) __attribute__((amdgpu_flat_work_group_size(1, threads), amdgpu_waves_per_eu(waves)))
#define __launch_bounds__(...) __lbtune_bounds__(__VA_ARGS__, 0, 0)
#endif
`

// WithHeader compiles the unit with header included first and each use written on its kernel: on the
// declarations that have the use's template parameters, and with any other bound taken off.
func (x *Syntax) WithHeader(ctx context.Context, header []byte, uses []Use) (*Module, error) {
	c, d, err := x.withHeader(ctx, header, uses)
	if err != nil {
		return nil, err
	}
	return c.Compile(ctx, d)
}

// BoundsWithHeader is WithHeader that runs only the compiler's front end, so its kernels have just names and bounds.
func (x *Syntax) BoundsWithHeader(ctx context.Context, header []byte, uses []Use) (*Module, error) {
	c, d, err := x.withHeader(ctx, header, uses)
	if err != nil {
		return nil, err
	}
	return c.Asked(ctx, draft.NewText(d.Bytes()))
}

func (x *Syntax) withHeader(ctx context.Context, header []byte, uses []Use) (c *cxx.Source, d draft.Draft, err error) {
	if c, err = x.cxx(); err != nil {
		return nil, d, err
	}
	src, expansions, err := expand(ctx, c, header, uses)
	if err != nil {
		return nil, d, err
	}
	sites := cxx.FindSites(src)
	if len(sites) != len(c.Sites()) {
		return nil, d, errors.New("including the header changes which kernels the source declares")
	}
	var edits []draft.Edit
	done := map[*cxx.Site]bool{}
	for i, use := range uses {
		own, err := c.Locate(ctx, use.Kernel)
		if err != nil {
			return nil, d, err
		}
		for _, s := range own {
			if done[s] {
				continue
			}
			done[s] = true
			text := expansions[i]
			if !slices.Equal(templateParams(s), use.TemplateParams) {
				text = ""
			}
			edits = append(edits, sites[slices.Index(c.Sites(), s)].Replace(c.IsBound, text)...)
		}
	}
	return c, draft.NewText(src).With(edits...), nil
}

// expand preprocesses the source with the header before it, and has the preprocessor expand each use.
func expand(ctx context.Context, c *cxx.Source, header []byte, uses []Use) (src []byte, expansions []string, err error) {
	dir, remove, err := cachedir.Scratch("")
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = remove() }() // the next run sweeps up what is left
	prelude := bytes.NewBuffer(slices.Clone(header))
	prelude.WriteString(lendHIPMacro)
	for _, use := range uses {
		fmt.Fprintf(prelude, "\n%s %s %s\n", expansionMark, use.Text, expansionMark)
	}
	prelude.WriteString("#pragma pop_macro(\"__launch_bounds__\")\n")
	path := filepath.Join(dir, "tuned_bounds.h")
	if err := os.WriteFile(path, prelude.Bytes(), 0o644); err != nil {
		return nil, nil, err
	}
	if src, err = c.Preprocess(ctx, path); err != nil {
		return nil, nil, err
	}
	// The scratch folder's name would otherwise keep the build out of the cache.
	pieces := bytes.Split(bytes.ReplaceAll(src, []byte(dir+"/"), nil), []byte(expansionMark))
	if len(pieces) != 2*len(uses)+1 {
		return nil, nil, errors.New("the preprocessor did not expand the header's macros")
	}
	for i := 1; i < len(pieces); i += 2 {
		expansions = append(expansions, withoutLineMarkers(pieces[i]))
		pieces[i] = nil
	}
	return bytes.Join(pieces, nil), expansions, nil
}

func withoutLineMarkers(text []byte) string {
	lines := strings.Split(string(text), "\n")
	return strings.Join(slices.DeleteFunc(lines, func(line string) bool { return strings.HasPrefix(line, "#") }), " ")
}
