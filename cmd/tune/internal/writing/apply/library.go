package apply

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"lbtune/cmd/tune/internal/project"
	"lbtune/cmd/tune/internal/source"
	"lbtune/internal/spelling"
	"lbtune/internal/symbol"
)

// library is one whose kernels run the user's code, and which is not the user's to edit.
type library struct {
	name string
	// calls matches where a user's source calls it.
	// internal, if set, matches the names of the kernels that run no functor of the user's.
	calls, internal *regexp.Regexp
	// advice says what to write at such a call.
	advice func(*change) string
}

var (
	kokkos = library{"Kokkos", regexp.MustCompile(`\bparallel_(?:for|reduce|scan)\s*\(`), regexp.MustCompile(`Parallel\w+<(Kokkos::Impl::CombinedFunctorReducer<)?Kokkos::Impl::View`), kokkosAdvice}
	raja   = library{"RAJA", regexp.MustCompile(`\bRAJA::(?:expt::)?(?:forall|kernel|kernel_param|launch)\s*<`), nil, rajaAdvice}
	cub    = library{"Thrust and CUB", regexp.MustCompile(`\b(?:thrust::\w+|(?:hip)?cub::Device\w+::\w+)\s*\(`), nil, cubAdvice}

	libraries = map[string]library{"Kokkos": kokkos, "RAJA": raja, "cub": cub, "thrust": cub, "hipcub": cub, "rocprim": cub}
)

// notOwn refuses a file that is not the project's to edit, and says where else the gain can be had.
func (c *change) notOwn(path string) *refusal {
	if project.IsSystemHeader(path, c.Unit.Spec) {
		r := c.refuse("it is declared in a system header")
		r.advice = c.execAdvice()
		return r
	}
	foreign := project.NotOwn(project.RootOf(c.Study.Build), path)
	if foreign == nil {
		return nil
	}
	r := c.refuse("%s", foreign.Why)
	if r.advice = c.execAdvice(); foreign.Template != "" && len(c.lambdas) == 0 {
		r.advice = fmt.Sprintf("By hand, %s in %s, from which that file is made.", c.byHand(), foreign.Template)
	}
	return r
}

func (c *change) byHand() string {
	switch {
	case c.Capped():
		return "give it " + c.Label() + " in the place of any bound"
	case c.Candidate.Bound.IsZero():
		return "take its bound off"
	}
	return "give it " + spelling.CXX(c.Candidate, c.Study.ClusterBlocks)
}

func (c *change) execAdvice() string {
	if a := c.Study.Application; a != nil && a.InProgram != nil {
		return "Run the program under `tune exec`, which swaps this winner in."
	}
	return "To get the gain with no edit, tune the program with `tune app`, and run it under `tune exec`."
}

// inCUTLASS refuses the kernel that runs CUTLASS's operators, which takes its bound from two members of each.
func (c *change) inCUTLASS() *refusal {
	r, b := c.refuse("the kernel belongs to CUTLASS"), c.Candidate.Bound
	if r.advice = c.execAdvice(); c.Capped() || b.IsZero() || !strings.Contains(strings.Join(c.home.Bound, ","), "MinBlocksPerMultiprocessor") {
		return r
	}
	members := fmt.Sprintf("MaxThreadsPerBlock = %d and MinBlocksPerMultiprocessor = %d", b.MaxThreads, b.MinResident)
	advice := "Launch it with a struct of your own that derives from the operator and has " + members + "."
	if place := c.operatorsPlace(); place != "" {
		r.place, advice = place, "Give this operator "+members+"."
	}
	if b.MaxThreads != c.Kernel.Bound.MaxThreads {
		advice += " An operator may take its block from MaxThreadsPerBlock, so check that the launch stays the same."
	}
	r.advice = advice + " That holds for every target."
	return r
}

var operatorName = regexp.MustCompile(`<(?:(?:\w+|\(anonymous namespace\))::)*(\w+)`)

// operatorsPlace gives the line of the project's own files that defines the kernel's first template argument, if one does.
func (c *change) operatorsPlace() string {
	name := operatorName.FindStringSubmatch(c.Kernel.Name)
	if name == nil {
		return ""
	}
	definition := regexp.MustCompile(`\b(?:struct|class)\s+` + name[1] + `\b[^;{]*\{`)
	for _, path := range c.Unit.Files() {
		f, err := source.Read(path)
		if err != nil || libraryFile.MatchString(path) {
			continue
		}
		if at := definition.FindStringIndex(f.Code); at != nil && c.notOwn(path) == nil {
			return fmt.Sprintf("%s:%d", path, 1+strings.Count(f.Text[:at[0]], "\n"))
		}
	}
	return ""
}

// inLibrary refuses a kernel that is a library's, with the user's own call and what to write there.
func (c *change) inLibrary() *refusal {
	if !project.IsLibrarys(c.Kernel.Symbol) {
		return nil
	}
	namespace, _, _ := strings.Cut(symbol.Family(c.Kernel.Symbol), "::")
	l, ok := libraries[namespace]
	if !ok {
		return c.inCUTLASS()
	}
	r := c.refuse("the kernel belongs to %s", l.name)
	if r.advice = l.advice(c); c.Study.Application != nil && c.Study.Application.InProgram != nil {
		r.advice += " Or run the program under `tune exec`, which swaps this winner in."
	}
	if len(c.lambdas) > 0 {
		return r
	}
	if l.internal != nil && l.internal.MatchString(c.Kernel.Name) {
		r.advice = "It runs the library's own work, for which no call of yours can set a bound."
	} else if calls := c.callsOf(l); len(calls) > 0 {
		if r.place = calls[0]; len(calls) > 1 {
			r.advice += " The call may instead be at " + strings.Join(calls[1:min(len(calls), 4)], " or ") + "."
		}
	}
	return r
}

// algorithms are the words that a library's kernel shares with the calls that launch it.
var algorithms = []string{"scan", "sort", "reduce", "select", "partition", "histogram", "merge", "unique", "transform", "for"}

var (
	capitalised  = regexp.MustCompile(`\b[A-Z]\w+`)
	librarysName = regexp.MustCompile(`\b(Kokkos|RAJA|thrust|cub|hipcub)(::\w+)+`)
	hasLambda    = regexp.MustCompile(`[(,]\s*(\[|\w*LAMBDA\b)`)
)

// callsOf gives the lines of the user's files that could launch the kernel: those calls that have most in common with its name.
func (c *change) callsOf(l library) (places []string) {
	name, best := strings.ToLower(c.Kernel.Name), 0
	for _, path := range c.Unit.Files() {
		f, err := source.Read(path)
		if err != nil || project.IsSystemHeader(f.Path, c.Unit.Spec) || libraryFile.MatchString(path) {
			continue
		}
		for _, at := range l.calls.FindAllStringIndex(f.Code, -1) {
			callee, score := strings.ToLower(f.Code[at[0]:at[1]]), 1
			for _, word := range algorithms {
				if strings.Contains(callee, word) && strings.Contains(name, word) {
					score++
				}
			}
			statement, _, _ := strings.Cut(f.Code[at[1]:], ";")
			if hasLambda.MatchString("("+statement) && len(symbol.Lambdas(c.Kernel.Symbol)) == 0 { // the kernel would have it in its name
				continue
			}
			for _, functor := range capitalised.FindAllString(librarysName.ReplaceAllString(statement, ""), -1) {
				if source.Word(functor).MatchString(c.Kernel.Name) {
					score += 2
				}
			}
			if score > best {
				places, best = nil, score
			}
			if score == best {
				places = append(places, fmt.Sprintf("%s:%d", path, 1+strings.Count(f.Text[:at[0]], "\n")))
			}
		}
	}
	return places
}

// libraryFile matches the headers of those libraries where a project keeps a copy.
var libraryFile = regexp.MustCompile(`/Kokkos_\w+\.hpp$|/(RAJA|thrust|cub|hipcub|rocprim)/.*\.(h|hpp|cuh|inl)$|/include/cutlass/`)

func kokkosAdvice(c *change) string {
	if c.Candidate.Bound.IsZero() {
		return "Take Kokkos::LaunchBounds out of this call's execution policy."
	}
	policy := cmp.Or(regexp.MustCompile(`\b(Range|MDRange|Team)Policy\b`).FindString(c.Kernel.Name), "RangePolicy")
	bounds := spelling.Kernel{Variant: c.Candidate.Variant()}.Kokkos()
	example := policy + "<" + bounds + ">"
	switch policy {
	case "RangePolicy":
		example += "(0, n) in the place of a count n"
	case "MDRangePolicy":
		example = policy + "<Kokkos::Rank<N>, " + bounds + ">"
	}
	return fmt.Sprintf("Add %s to the template arguments of this call's execution policy, as in Kokkos::%s. "+
		"That holds for every target, and Kokkos may choose another block under it, so time it again.", bounds, example)
}

// rajaAdvice allows for the policies' one number for both the block and max-threads.
func rajaAdvice(c *change) string {
	b, block := c.Candidate.Bound, 0
	for _, w := range c.Study.Workloads {
		block = max(block, w.Launch.Block.Count())
	}
	if c.target.IsAMD() || b.IsZero() {
		return fmt.Sprintf("RAJA has no spelling for %s here: its policies make the block size the max-threads, and on AMD set no minimum.", b)
	}
	policy := spelling.Kernel{Variant: b.Variant()}.RAJA(symbol.Identifier(c.Kernel.Symbol))
	advice := "Give this call the policy " + policy + ". That holds for every target."
	if block > 0 && block != b.MaxThreads {
		advice += fmt.Sprintf(" It may also change the block from the %d threads that were timed, so time it again.", block)
	}
	return advice
}

func cubAdvice(c *change) string {
	return fmt.Sprintf("They take their bounds from their own tuning policies, and a call has no way to set one. "+
		"To get the gain, do this call's work in a kernel of your own, and tune that, starting from %s.", c.Candidate.Bound)
}
