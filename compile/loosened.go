package compile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"lbtune/compile/internal/amd"
	"lbtune/compile/internal/cxx"
	"lbtune/compile/internal/draft"
	"lbtune/compile/internal/tool"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/symbol"
)

// Refusal tells of a kernel whose bound was loosened so that its source would compile.
type Refusal struct {
	// Written is the kernel with the limits that its source gives it, and the code of the looser build.
	Written *Kernel
	// Summary is the compiler's line on it. It is empty for an instantiation that only shares the declaration.
	Summary string
	// Misspelling is set where the bound is written as only nvcc takes it. The code is then that of its cure.
	Misspelling *Misspelling
}

// Misspelling says Why hipcc refuses a bound that nvcc takes, and the Cure.
type Misspelling = amd.Misspelling

// OpenLoosened is Open for C++ whose bounds keep it from compiling or linking. In the baseline, the declarations
// at fault allow every register and the rest are as written; the map has the kernels of the former. Where bounds
// are not the cause, the error is that of Open.
func (p *Pool) OpenLoosened(ctx context.Context, spec Spec) (*Unit, map[*Kernel]Refusal, error) {
	s, err := p.Read(ctx, spec)
	if err != nil {
		return nil, nil, err
	}
	u, err := s.unit(ctx)
	if err != nil {
		return nil, nil, err
	}
	r := s.request
	var refused map[*Kernel]Refusal
	if u.Baseline, err = u.frontend.Compile(ctx, u.text.With()); err != nil {
		asWritten := tool.BlameSource(r.Source, err)
		c, isCXX := u.frontend.(*cxx.Source)
		if !isCXX || !fault.IsInput(asWritten) {
			return nil, nil, asWritten
		}
		failure := err
		if refused, err = u.respell(ctx, c, failure); refused == nil && err == nil {
			refused, err = u.loosen(ctx, c, failure)
		}
		if err != nil {
			if fault.IsInput(tool.BlameSource(r.Source, err)) {
				err = asWritten
			}
			return nil, nil, err
		}
	}
	return u, refused, u.settle(ctx, r)
}

// boundRefused matches what ptxas, nvlink and clang say when a bound is what stops the build.
var boundRefused = regexp.MustCompile(`Insufficient registers|with max regcount of|minnctapersm|failed to meet occupancy target|ran out of registers`)

// pointToCheck adds the way out to a failure that a bound is likely to have caused.
func pointToCheck(err error) error {
	if refusal, ok := errors.AsType[*Error](err); ok && fault.IsInput(err) && boundRefused.MatchString(refusal.Log) {
		return fmt.Errorf("%w\nA launch bound may be the cause: `tune check`, without --update, names it and gives one that builds", err)
	}
	return err
}

// respell compiles HIP with the bounds that only nvcc takes put right, and that text then becomes the unit's. It gives nil
// if there are none.
func (u *Unit) respell(ctx context.Context, c *cxx.Source, failure error) (map[*Kernel]Refusal, error) {
	hipcc, isHIP := c.Dialect.(*amd.HIPCC)
	if !isHIP {
		return nil, nil
	}
	text, wrong, err := hipcc.Respell(ctx)
	if len(wrong) == 0 {
		return nil, err
	}
	c.SetText(text)
	u.text = c.Text
	if u.Baseline, err = c.Compile(ctx, u.text.With()); err != nil {
		return nil, err
	}
	refused := map[*Kernel]Refusal{}
	for _, k := range u.Baseline.Kernels {
		sites, err := c.Locate(ctx, k)
		if err != nil {
			return nil, err
		}
		for _, s := range sites {
			if m := wrong[slices.Index(c.Sites(), s)]; m != nil {
				refused[k] = Refusal{k, failure.Error(), m}
			}
		}
	}
	if len(refused) == 0 { // the bound is on a template that is never instantiated, so no finding could show it
		return nil, failure
	}
	return refused, nil
}

// loosen takes the limits off each kernel that the compiler's errors name, until the text compiles. That text
// then becomes the unit's.
func (u *Unit) loosen(ctx context.Context, c *cxx.Source, failure error) (map[*Kernel]Refusal, error) {
	asked, err := c.Asked(ctx, u.text)
	if err != nil {
		return nil, err
	}
	// With no bound left to refuse, the compiler can say which declarations are whose.
	roomy := gpu.Bound{MaxThreads: roomyThreads, MinResident: 1}
	bind := func(sites []*cxx.Site) []byte {
		d := u.text.With()
		for _, s := range sites {
			d.Edits = append(d.Edits, c.Bind(s, roomy)...)
		}
		return d.Bytes()
	}
	loose := &cxx.Source{Dialect: c.Dialect}
	if loose.SetText(bind(c.Sites())); len(loose.Sites()) != len(c.Sites()) {
		return nil, failure
	}
	var sites []*cxx.Site
	summaries := map[string]string{} // by signature
	for failure != nil {
		refusal, ok := errors.AsType[*Error](failure)
		if !ok {
			return nil, failure
		}
		before := len(sites)
		for k, line := range namedInErrors(refusal.Log, asked) {
			own, err := loose.Locate(ctx, k)
			if err != nil {
				return nil, err
			}
			summaries[k.Signature] = cmp.Or(summaries[k.Signature], line)
			for _, s := range own {
				if s = c.Sites()[slices.Index(loose.Sites(), s)]; !slices.Contains(sites, s) {
					sites = append(sites, s)
				}
			}
		}
		if len(sites) == before {
			return nil, failure
		}
		u.Baseline, failure = c.Compile(ctx, draft.NewText(bind(sites)).With())
	}
	c.SetText(bind(sites))
	u.text = c.Text
	refused := map[*Kernel]Refusal{}
	for _, k := range u.Baseline.Kernels {
		if a := asked.Kernel(k.Signature); a != nil && (summaries[k.Signature] != "" || a.Bound != k.Bound && k.Bound == roomy) {
			written := *k
			written.Bound, written.MaxResident, written.MaxRegisters = a.Bound, a.MaxResident, a.MaxRegisters
			refused[k] = Refusal{Written: &written, Summary: summaries[k.Signature]}
		}
	}
	return refused, nil
}

var (
	errorLine = regexp.MustCompile(`(?m)^.*\b(?:error|fatal)\b.*$`)
	// ptxas and nvlink quote a symbol or put it after "entry" or "function"; clang quotes it.
	quotedSymbol = regexp.MustCompile(`(?:'|\b(?:entry|function) )([\w$.]+)`)
)

// namedInErrors gives the kernels that a log's errors name, each with the first such line.
func namedInErrors(log string, m *Module) map[*Kernel]string {
	named := map[*Kernel]string{}
	for _, line := range errorLine.FindAllString(log, -1) {
		for _, word := range quotedSymbol.FindAllStringSubmatch(line, -1) {
			if k := m.Kernel(symbol.Signature(strings.TrimRight(word[1], "."))); k != nil && named[k] == "" {
				named[k] = strings.Join(strings.Fields(line), " ")
			}
		}
	}
	return named
}
