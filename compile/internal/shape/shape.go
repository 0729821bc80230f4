// Package shape tells from a kernel's PTX whether its threads would do the same work in blocks of another shape.
//
// They would if no thread works with others of its warp or block, and if on the axis that changes the kernel uses its
// place only as blockIdx * blockDim + threadIdx, and the launch's size only as gridDim * blockDim. The compiler spreads
// those sums over many instructions, so integer arithmetic is followed as polynomials, which assumes that it does not
// overflow. Whatever is not known to be harmless counts as a dependence.
package shape

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Dependence gives, for the axes x, y and z, how a kernel depends on its block's size there, or nothing where it does not.
// Head and body are the kernel's directives and its text, and functions has the bodies of those that it may call.
// None has comments.
func Dependence(head, body string, functions map[string]string) (why [3]string) {
	all := func(reason string) [3]string { return [3]string{reason, reason, reason} }
	switch {
	case strings.Contains(head, ".reqntid"):
		return all("its source requires one block size")
	case strings.Contains(head, "cluster"):
		return all("its blocks form clusters")
	}
	reached, seen := []function{parse(body)}, map[string]bool{}
	for i := 0; i < len(reached); i++ {
		for _, in := range reached[i].code {
			if reason := in.cooperation(); reason != "" {
				return all(reason)
			}
			switch callee := in.callee(); {
			case callee == "" || seen[callee] || slices.Contains(harmlessCalls, callee):
			case functions[callee] == "":
				return all("it calls a function through a pointer or in another unit, whose code was not examined")
			default:
				reached, seen[callee] = append(reached, parse(functions[callee])), true
			}
		}
	}
	for axis := range why {
		for i := 0; i < len(reached) && why[axis] == ""; i++ {
			why[axis] = follow(reached[i], string("xyz"[axis]))
		}
	}
	return why
}

var (
	harmlessCalls = []string{"vprintf", "__assertfail"}
	// ownWork are the operations that concern one thread alone.
	ownWork = strings.Fields(`abs add addc alloca and atom bfe bfi bfind bmsk bra brev brx call clz cnot copysign cos createpolicy
		cvt cvta div dp2a dp4a ex2 exit fma fns isspacep ld ldu lg2 lop3 mad mad24 madc max min mov mul mul24 neg not or popc prefetch
		prefetchu prmt rcp red rem ret rsqrt sad selp set setp shf shl shr sin slct sqrt st stackrestore stacksave sub subc suld
		suq sured sust szext tanh testp tex tld4 trap txq xor vabsdiff vabsdiff2 vabsdiff4 vadd vadd2 vadd4 vavrg2 vavrg4 vmad vmax
		vmax2 vmax4 vmin vmin2 vmin4 vset vset2 vset4 vshl vshr vsub vsub2 vsub4`)
	warpWork = strings.Fields("shfl vote match redux activemask elect mma wmma wgmma ldmatrix stmatrix movmatrix")
	ordering = strings.Fields("volatile acquire release acq_rel cta cluster mmio")
	// otherSpecial matches the special registers, other than one axis of the four that place a thread in its launch.
	otherSpecial = regexp.MustCompile(`^%(n?tid|n?ctaid|n?tid\.[^xyz]|n?ctaid\.[^xyz]|laneid|n?warpid|n?smid|gridid|lanemask_\w+|clock\w*|globaltimer\w*|` +
		`pm\d\w*|envreg\d+|n?cluster[\w.]*|is_explicit_cluster|\w+_smem_\w+|current_graph_exec)$`)
)

// cooperation says how an instruction ties a thread to its warp or its block, if it does.
func (in instruction) cooperation() string {
	name := in.op[0]
	switch {
	case slices.Contains(warpWork, name) || name == "bar" && in.has("warp"):
		return "the threads of a warp work together (" + name + ")"
	case name == "bar" || name == "barrier" || name == "mbarrier":
		return "the threads of a block wait for each other at a barrier"
	case slices.ContainsFunc(in.op, func(part string) bool { return strings.HasPrefix(part, "shared") }):
		return "it uses shared memory"
	case name == "fence" || name == "membar" || slices.ContainsFunc(ordering, in.has) || in.has("relaxed") && name != "atom" && name != "red":
		return "its threads signal to each other through memory (" + strings.Join(in.op, ".") + ")"
	case !slices.Contains(ownWork, name):
		return fmt.Sprintf("it has the instruction %s, which may depend on the block", name)
	}
	if i := slices.IndexFunc(in.reads, otherSpecial.MatchString); i >= 0 {
		return "it reads " + in.reads[i]
	}
	return ""
}
