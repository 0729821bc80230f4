package policy

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"lbtune/cmd/tune/internal/source"
	"lbtune/results"
)

var (
	// rajaPolicy matches the name of a CUDA policy that launches a kernel, and its opening bracket.
	rajaPolicy = regexp.MustCompile(`\b(?:cuda_exec(_grid|_occ_[a-z]+|_with_reduce)?(_explicit)?(_async)?|CudaKernel(Fixed(?:SM)?)?(Async)?|cuda_launch(_explicit)?_t) ?<`)
	anyName    = regexp.MustCompile(`(?:::)?\b[A-Za-z_]\w*`)
)

// readRAJA reads a call such as forall<policy>(range, body), and reports whether it may launch the loop.
func (s search) readRAJA(at piece) (c call, may bool) {
	policy := at.arguments()[0]
	rest := at.part(source.Closing(at.Code, at.End-1), len(at.Code))
	if !strings.HasPrefix(at.Code[rest.Start:], "(") {
		return c, false
	}
	c = call{piece: at, edit: func() results.Policy {
		if parts, ok := withRAJABound(s.expanded(policy, 0)); ok && !policy.hasDirective() {
			return policy.replacedBy(parts)
		}
		return results.Policy{}
	}}
	for _, arg := range at.part(rest.Start, rest.Start+1).arguments() {
		possible, known := s.runs(arg)
		if may = may || possible; known {
			c.score = 1
		}
	}
	return c, may
}

// expanded spells a type with the aliases that hide a CUDA policy written out.
func (s search) expanded(p piece, depth int) string {
	const deepest = 4
	if depth == deepest || rajaPolicy.MatchString(p.code()) {
		return p.code()
	}
	for _, at := range anyName.FindAllStringIndex(p.Code[p.Start:p.End], -1) {
		name := p.part(p.Start+at[0], p.Start+at[1])
		if meant := s.declared(name); meant.File != nil && !strings.HasPrefix(p.Code[name.End:], "<") {
			if inner := s.expanded(meant, depth+1); rajaPolicy.MatchString(inner) {
				return source.Squeeze(p.Code[p.Start:name.Start] + inner + p.Code[name.End:p.End])
			}
		}
	}
	return p.code()
}

// withRAJABound turns the one CUDA policy in a type into its form that takes both numbers of a bound. All else stays, such
// as whether the launch is asynchronous and how iterations are dealt to threads.
func withRAJABound(written string) (parts [3]string, ok bool) {
	found := rajaPolicy.FindAllStringSubmatchIndex(written, -1)
	if len(found) != 1 {
		return parts, false
	}
	m := rajaPolicy.FindStringSubmatch(written)
	end := source.Closing(written, found[0][1]-1)
	args := templateArguments(written[found[0][0]:end])
	// The old numbers begin at the argument first, and between them stand the kept arguments.
	name, first, kept, numbers := "cuda_exec"+m[1]+"_explicit"+m[3], 0, 0, 1
	switch {
	case m[1] == "_grid":
		kept = 1
	case strings.HasPrefix(m[0], "cuda_launch"):
		name, first, numbers = "cuda_launch_explicit_t", 1, min(len(args)-1, 1)
	case strings.HasPrefix(m[0], "CudaKernel"):
		if name = "CudaKernelFixedSM" + m[5]; m[4] == "" {
			numbers = 0
		}
	}
	if cmp.Or(m[2], m[6]) != "" || m[4] == "FixedSM" {
		numbers = 2
	}
	if len(args) == 0 || len(args) < first+kept+numbers {
		return parts, false
	}
	between := args[first:first]
	if kept > 0 {
		between = args[first+1 : first+1+kept]
	}
	list := func(items ...[]string) string { return strings.Join(slices.Concat(items...), ", ") }
	number := []string{""}
	return [3]string{
		written[:found[0][0]] + name + "<" + list(args[:first], number),
		list(number, between, number),
		list(number, args[first+kept+numbers:]) + ">" + written[end:],
	}, true
}
