package nvidia

import (
	"bytes"
	"cmp"
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"lbtune/compile/internal/jitlib"
	"lbtune/compile/internal/tool"
	"lbtune/internal/code"
	"lbtune/internal/compilation"
	"lbtune/internal/fspath"
	"lbtune/internal/toolchain"
)

// driverCompiler is the library, beside the driver's own, that it compiles PTX with.
const driverCompiler = "libnvidia-ptxjitcompiler.so.1"

var (
	// sideEffect matches the options that write files, and change no code.
	sideEffect   = regexp.MustCompile(`^--?(pch|create-pch|use-pch|pch-dir|pch-verbose|pch-messages|time|fdevice-time-trace)(=|$)`)
	lineTable    = regexp.MustCompile(`^--?(lineinfo|generate-line-info)$`)
	registerFlag = regexp.MustCompile(`^--?maxrregcount=`)
	linkTime     = regexp.MustCompile(`^--?(lto|dlto|dlink-time-opt)$`)
	realTarget   = regexp.MustCompile(`(?:^| )--?(?:arch|gpu-architecture|gpu-name)[= ](sm_\w+)`)
)

func without(options []string, unwanted *regexp.Regexp) []string {
	return slices.DeleteFunc(slices.Clone(options), unwanted.MatchString)
}

// settleOptions adds the request's flags. A limit on registers takes the place of the program's.
func (c *Caught) settleOptions() {
	for _, call := range c.Calls() {
		call.Options = without(call.Options, sideEffect)
	}
	first, last := c.Calls()[0], cmp.Or(c.Back, c.Front)
	for _, flag := range c.unit.Flags {
		switch {
		case registerFlag.MatchString(flag): // all of the compilers take one dash
			last.Options = append(without(last.Options, registerFlag), "-"+strings.TrimLeft(flag, "-"))
		case lineTable.MatchString(flag):
			c.askForLines()
		default:
			first.Options = append(first.Options, flag)
		}
	}
}

// askForLines makes the line table point at the saved source. NVVM's lines are in its IR, or nowhere.
func (c *Caught) askForLines() {
	for _, call := range c.Calls() {
		if call.Tool == compilation.NVRTC {
			call.Source().Name = c.sourcePath(compilation.CXX)
			call.Options = append(call.Options, "-I"+filepath.Dir(c.unit.Source))
		}
		switch call.Options = without(call.Options, lineTable); call.Tool {
		case compilation.NVVM:
		case compilation.JitLink:
			call.Options = append(call.Options, "-lineinfo")
		default:
			call.Options = append(call.Options, "--generate-line-info")
		}
	}
}

// findAssembler leaves PTX that the driver compiled to the toolkit's ptxas where the driver's compiler is not installed.
func (c *Caught) findAssembler(ctx context.Context) (err error) {
	b := c.Back
	if b == nil {
		return nil
	}
	if b.Tool == compilation.Driver {
		b.Path = filepath.Join(filepath.Dir(b.Path), driverCompiler)
		if fspath.Exists(b.Path) {
			return nil
		}
		b.Tool = compilation.Ptxas
		if b.Path, err = toolchain.CUDA("ptxas", ""); err != nil {
			return err
		}
	}
	if b.Tool == compilation.Ptxas && fspath.Exists(b.Path) {
		c.ptxas, err = NewPtxas(ctx, c.pool, c.unit, b.Path, b.Options)
	}
	return err
}

// target gives the real architecture that the options name, or nothing.
func (c *Caught) target() (name string) {
	for _, call := range c.Calls() {
		if m := realTarget.FindStringSubmatch(strings.Join(call.Options, " ")); m != nil {
			name = m[1]
		}
	}
	return name
}

// version names the compilers, as in "NVRTC 13.0.88". The last that wrote PTX has put its version there.
func (c *Caught) version(ptx []byte) string {
	var names []string
	for _, call := range c.Calls() {
		name := string(call.Tool)
		switch release := nvccVersion.FindSubmatch(ptx); {
		case call.Tool == compilation.Ptxas:
			name = c.ptxas.Version
		case call.Tool == compilation.Driver || call.Tool == compilation.DriverLink:
			file, _ := filepath.EvalSymlinks(call.Path)
			_, number, _ := strings.Cut(filepath.Base(file), ".so.")
			name = "driver " + number
		case release != nil && (call == c.Back) == c.optimisesAtLink() && c.Front != nil:
			name += " " + string(release[1])
		}
		names = append(names, name)
	}
	return strings.Join(names, " and ")
}

func (c *Caught) optimisesAtLink() bool {
	return c.Back != nil && c.Back.Source().Kind == compilation.LTOIR
}

func isLTO(in compilation.Input) bool { return in.Kind == compilation.LTOIR }

// backWith gives the last call with another main input.
func (c *Caught) backWith(kind compilation.Kind, data []byte, options ...string) compilation.Call {
	back := *c.Back
	back.Inputs, back.Options = slices.Clone(back.Inputs), slices.Concat(back.Options, options)
	back.Source().Kind, back.Source().Data = kind, data
	return back
}

// toPTX runs the front end, and the linker's optimiser where the front end stops short of PTX.
func (c *Caught) toPTX(w *tool.Workspace, front compilation.Call) (ptx []byte, err error) {
	if !c.optimisesAtLink() {
		ptx, _, err = jitlib.Run(w, front, compilation.PTX)
	} else if ptx, _, err = jitlib.Run(w, front, compilation.LTOIR); err == nil {
		link := c.backWith(compilation.LTOIR, ptx, "-ptx")
		link.Inputs = slices.DeleteFunc(link.Inputs, func(in compilation.Input) bool { return !isLTO(in) })
		ptx, _, err = jitlib.Run(w, link, compilation.PTX)
	}
	return bytes.TrimRight(ptx, "\x00"), err
}

// emptyFront gives the front end's call with nothing to compile.
func (c *Caught) emptyFront(options ...string) compilation.Call {
	front := *c.Front
	empty := compilation.Input{Kind: c.Source().Kind, Name: "empty"}
	if front.Tool == compilation.NVVM {
		empty.Data = emptyModule(c.Source().Data)
	}
	front.Inputs, front.Main, front.Expressions = []compilation.Input{empty}, 0, nil
	front.Options = slices.Concat(without(front.Options, readsSource), options)
	return front
}

var (
	readsSource = regexp.MustCompile(`^(--pre-include|-include)[= ]`)
	irTarget    = regexp.MustCompile(`(?m)^target .*\n`)
	irVersion   = regexp.MustCompile(`(?m)^!nvvmir\.version\s*=\s*!\{\s*(!\d+)`)
)

// emptyModule keeps only what NVVM asks of every module: its target and the version of its IR.
func emptyModule(text []byte) []byte {
	empty := bytes.Join(irTarget.FindAll(text, -1), nil)
	if m := irVersion.FindSubmatch(text); m != nil {
		node := regexp.MustCompile(`(?m)^` + string(m[1]) + `\s*=.*`).Find(text)
		empty = slices.Concat(empty, m[0], []byte("}\n"), node, []byte("\n"))
	}
	return empty
}

// assemble makes the image of ptx, which is also in the workspace's unit.ptx. NVRTC takes no PTX, and nvJitLink compiles it
// only as relocatable code, but each passes a file's name on to the ptxas inside it. So those are given an empty source and that option.
func (c *Caught) assemble(w *tool.Workspace, ptx []byte) (*code.Module, error) {
	if c.ptxas != nil {
		return c.ptxas.Assemble(w, c.unit.Arch)
	}
	out := output{cubinPath: w.Path("unit.cubin"), ptxPath: w.Path("unit.ptx"), arch: c.unit.Arch}
	kind, data := compilation.PTX, ptx
	run := func(call compilation.Call, product compilation.Kind) (err error) {
		var log string
		data, log, err = jitlib.Run(w, call, product)
		kind, out.log, out.flags = product, out.log+log, append(out.flags, call.Options...)
		return err
	}
	// The ptxas inside splits its options at spaces and commas, which the name of a temporary folder may have.
	inWorkspace := func(call compilation.Call) compilation.Call { call.Dir = w.Dir; return call }
	var err error
	if c.Back == nil || c.Back.Source().Kind == compilation.Cubin {
		err = run(inWorkspace(c.emptyFront("--ptxas-options=-v", "--ptxas-options=unit.ptx")), compilation.Cubin)
	}
	switch {
	case err != nil || c.Back == nil:
	case c.Back.Tool == compilation.Driver:
		err = run(c.backWith(kind, data, "--verbose", "--gpu-name="+c.unit.Arch.Name()), compilation.Cubin)
	case c.Back.Tool == compilation.DriverLink:
		out.relocatable, err = true, run(c.backWith(kind, data), compilation.Cubin)
	case !slices.ContainsFunc(c.Back.Inputs, func(in compilation.Input) bool { return !isLTO(in) }):
		if err = run(c.emptyFront(), compilation.LTOIR); err == nil {
			link := c.backWith(kind, data, "-Xptxas=-v", "-Xptxas=unit.ptx")
			link.Inputs = link.Inputs[link.Main:][:1]
			err = run(inWorkspace(link), compilation.Cubin)
		}
	default:
		link := c.backWith(kind, data, "-Xptxas=-v")
		if c.optimisesAtLink() { // the PTX holds all that was optimised together
			link.Inputs, link.Options = slices.DeleteFunc(link.Inputs, isLTO), without(link.Options, linkTime)
		}
		out.relocatable, err = true, run(link, compilation.Cubin)
	}
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(out.cubinPath, data, 0o600); err != nil {
		return nil, err
	}
	m, _, err := out.read()
	if err == nil && c.KeepsRegisterLimit() {
		requiredAsBound(m)
	}
	return m, err
}
