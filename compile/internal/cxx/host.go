package cxx

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"lbtune/compile/internal/draft"
	"lbtune/gpu"
	"lbtune/internal/symbol"
)

// Launch is a place where host code starts a kernel.
type Launch struct {
	Line
	// Arguments counts those between its chevrons. It is zero if it has none, or if its line has another launch.
	Arguments int
	// Block is all zeros unless the compiler knows it. If so, Grid has each axis that it knows too, and IsShort is set
	// if it knows that x has at most ShortRow threads.
	Block, Grid gpu.Dim
	IsShort     bool
}

// ShortRow is more threads than a count of 32 bits, rounded up to whole blocks, can ask for.
const ShortRow = 1 << 33

// Launches is what the host compiler shows of a unit's kernels.
type Launches struct {
	// Of has the launches of each kernel, by its signature.
	Of map[string][]Launch
	// Addressed has the signature of each kernel whose address is taken, and which may so be launched anywhere.
	Addressed map[string]bool
}

// RegisteredAs begins the name of a variable that holds a kernel's host function. The kernel's own symbol follows.
const RegisteredAs = "lbtune_kernel_"

// FindLaunches compiles the host side with each launch marked, and reads the marks from its assembly.
func FindLaunches(ctx context.Context, d Dialect, host []byte, uses map[string][]Use, device func() (*draft.Text, error)) (Launches, error) {
	marked, sites := markLaunches(host)
	assembly, err := d.HostAssembly(ctx, marked, device, func(assembly []byte) []byte { return aboutKernels(assembly, uses) })
	return readLaunches(assembly, sites), err
}

var (
	symbolName = regexp.MustCompile(`[A-Za-z_][\w.$]*`)
	// call and jump match the instructions of x86 and Arm that leave a straight run of code.
	call = regexp.MustCompile(`^(callq?|bl)\s`)
	jump = regexp.MustCompile(`^(j\w+|retq?|b|b\.?(eq|ne|cs|hs|cc|lo|mi|pl|hi|ls|ge|lt|gt|le)|br|blr|[ct]bn?z)(\s|$)`)
	// pointer matches a word of data.
	pointer = regexp.MustCompile(`^\.(quad|xword|8byte)\s`)
)

const mark = "lbtune-launch "

// hostStub is what clang puts before the name of a kernel's host function.
const hostStub = "__device_stub__"

// aboutKernels cuts assembly down to a line for each use of a function with one of the names: "launch SYMBOL MARK",
// "address SYMBOL" or "registered SYMBOL KERNEL". A call that no mark follows at once counts as an address.
func aboutKernels(assembly []byte, names map[string][]Use) []byte {
	known := map[string]bool{}
	isKernel := func(name string) bool {
		is, seen := known[name]
		if !seen {
			_, is = names[strings.TrimPrefix(symbol.Identifier(name), hostStub)]
			known[name] = is
		}
		return is
	}
	var out bytes.Buffer
	var label, called string
	for line := range strings.Lines(string(assembly)) {
		line = strings.TrimSpace(line)
		if _, text, ok := strings.Cut(line, mark); ok && called != "" {
			fmt.Fprintln(&out, "launch", called, strings.TrimSuffix(text, `"`))
			called = ""
		}
		if name := symbolName.FindString(line); strings.HasPrefix(line, name+":") {
			label = name
			continue
		}
		if line == "" || line[0] == '#' || line[0] == '/' || line[0] == '.' && !pointer.MatchString(line) {
			continue
		}
		if called != "" && (call.MatchString(line) || jump.MatchString(line)) {
			fmt.Fprintln(&out, "address", called)
			called = ""
		}
		operands, _, _ := strings.Cut(line[len(strings.Fields(line)[0]):], "# ")
		for _, at := range symbolName.FindAllStringIndex(operands, -1) {
			switch name := operands[at[0]:at[1]]; {
			case at[0] > 0 && strings.ContainsAny(operands[at[0]-1:at[0]], "%@.") || !isKernel(name):
			case strings.HasPrefix(label, RegisteredAs):
				fmt.Fprintln(&out, "registered", name, strings.TrimPrefix(label, RegisteredAs))
			case strings.HasPrefix(label, "__hip_"), signatureOf(label) == signatureOf(name): // how HIP registers a kernel
			case call.MatchString(line):
				called = name
			default:
				fmt.Fprintln(&out, "address", name)
			}
		}
	}
	return out.Bytes()
}

func signatureOf(hostSymbol string) string {
	return strings.Replace(symbol.Signature(hostSymbol), hostStub, "", 1)
}

func readLaunches(uses []byte, sites []Launch) Launches {
	found := Launches{map[string][]Launch{}, map[string]bool{}}
	registered := map[string]string{}
	for line := range strings.Lines(string(uses)) {
		if words := strings.Fields(line); words[0] == "registered" {
			registered[words[1]] = words[2]
		}
	}
	for line := range strings.Lines(string(uses)) {
		var use, name string
		var site int
		var l Launch
		n, _ := fmt.Sscan(line, &use, &name, &site, &l.Block[0], &l.Block[1], &l.Block[2], &l.Grid[0], &l.Grid[1], &l.Grid[2], &l.IsShort)
		if kernel, ok := registered[name]; ok {
			name = kernel
		}
		switch signature := signatureOf(name); {
		case use == "registered":
		case n < 6 || site < 0 || site >= len(sites):
			found.Addressed[signature] = true
		default:
			if l.Line, l.Arguments = sites[site].Line, sites[site].Arguments; !slices.Contains(found.Of[signature], l) {
				found.Of[signature] = append(found.Of[signature], l)
			}
		}
	}
	return found
}
