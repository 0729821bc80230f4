// Package compilation is the saved form of what a program compiled at run time: the calls of its compilers that led to one
// image, with their inputs and options. It is a JSON manifest, with each input in a file beside it.
package compilation

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"lbtune/internal/fault"
)

const (
	// Extension is that of a manifest.
	Extension = ".jit"
	// MaxBytes bounds an input or output of one call. The largest generated kernels are a few tens of megabytes.
	MaxBytes = 256 << 20

	format, version = "lbtune compilation", 1
)

// Tool is a compiler that programs call at run time.
type Tool string

// The tools.
const (
	NVRTC      Tool = "NVRTC"
	NVVM       Tool = "NVVM"
	JitLink    Tool = "nvJitLink"
	Ptxas      Tool = "ptxas"
	Driver     Tool = "driver"        // PTX given to cuModuleLoadData or its like
	DriverLink Tool = "driver-linker" // cuLinkAddData
)

// Kind is what an input holds.
type Kind string

// The kinds of input.
const (
	CXX     Kind = "c++"
	Header  Kind = "header"
	IR      Kind = "ir"
	LazyIR  Kind = "lazy-ir" // of which only what is called is taken, such as libdevice
	PTX     Kind = "ptx"
	Cubin   Kind = "cubin"
	LTOIR   Kind = "lto-ir"
	Fatbin  Kind = "fatbin"
	Object  Kind = "object"
	Library Kind = "library"
)

// The kinds in the order of nvJitLinkInputType and of CUjitInputType.
var (
	JitLinkKinds = []Kind{1: Cubin, PTX, LTOIR, Fatbin, Object, Library}
	DriverKinds  = []Kind{Cubin, PTX, Fatbin, Object, Library, LTOIR}
)

// Input is one text or binary that a tool was given.
type Input struct {
	Kind Kind `json:"kind"`
	// Name is what the program called it.
	Name string `json:"name,omitempty"`
	// File is where Data is saved, in the manifest's folder.
	File string `json:"file"`
	Data []byte `json:"-"`
}

// Call is one use of a tool.
type Call struct {
	Tool Tool `json:"tool"`
	// Path is the tool's library or program, and Dir the working folder.
	Path string `json:"path"`
	Dir  string `json:"dir"`
	// Options are as the program gave them. The driver's are spelled as ptxas's.
	Options []string `json:"options"`
	// Expressions are NVRTC's name expressions, which instantiate templates.
	Expressions []string `json:"name_expressions,omitempty"`
	Inputs      []Input  `json:"inputs"`
	// Main is the index of the input that holds the kernel.
	Main int `json:"main"`
}

// Source gives the input that holds the kernel.
func (c *Call) Source() *Input { return &c.Inputs[c.Main] }

// Compilation is the way from a source to an image. It has at least one of its calls.
type Compilation struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	// Arch is that of the GPU which loaded the image.
	Arch string `json:"arch"`
	// Front is the call of NVRTC or NVVM. It is nil where the program came with PTX.
	Front *Call `json:"front"`
	// Back assembled or linked the image, and its main input is the output of Front. It is nil where NVRTC made the image.
	Back *Call `json:"back"`
}

// Calls gives those that it has, in order.
func (c *Compilation) Calls() (calls []*Call) {
	for _, call := range []*Call{c.Front, c.Back} {
		if call != nil {
			calls = append(calls, call)
		}
	}
	return calls
}

// Source gives the text that the kernel comes from.
func (c *Compilation) Source() *Input { return c.Calls()[0].Source() }

// Digest covers the tools, their options and their inputs. It leaves out the inputs' names, which are often temporary.
func (c *Compilation) Digest() string {
	h := sha256.New()
	fmt.Fprintln(h, c.Arch)
	for _, call := range c.Calls() {
		fmt.Fprintf(h, "%q %q %q %q %d\n", call.Tool, call.Path, call.Options, call.Expressions, call.Main)
		for i, in := range call.Inputs {
			switch {
			case in.Kind == Header:
				fmt.Fprintf(h, "%q %x\n", in.Name, sha256.Sum256(in.Data))
			case call != c.Back || c.Front == nil || i != call.Main:
				fmt.Fprintf(h, "%s %x\n", in.Kind, sha256.Sum256(in.Data))
			}
		}
	}
	return fmt.Sprintf("%x", h.Sum(nil))
}

var extensions = map[Kind]string{CXX: ".cu", Header: ".h", IR: ".ll", PTX: ".ptx", Cubin: ".cubin"}

// Save writes the manifest at path, and the inputs beside it. Only the user can read them.
func (c *Compilation) Save(path string) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	c.Format, c.Version = format, version
	for _, call := range c.Calls() {
		for i := range call.Inputs {
			in := &call.Inputs[i]
			if in.File = fmt.Sprintf("%s-%d%s", call.Tool, i, extensions[in.Kind]); in == c.Source() {
				in.File = "source" + extensions[in.Kind]
			}
			if err := renameio.WriteFile(filepath.Join(dir, in.File), in.Data, 0o600); err != nil {
				return err
			}
		}
	}
	text, err := json.MarshalIndent(c, "", "  ")
	if err != nil {
		return err
	}
	return renameio.WriteFile(path, append(text, '\n'), 0o600)
}

// Open reads a manifest and its inputs.
func Open(path string) (*Compilation, error) {
	c := &Compilation{}
	text, err := read(path)
	if err == nil {
		err = json.Unmarshal(text, c)
	}
	if err == nil && c.Format == format && c.Version > version {
		return nil, fault.Inputf("%s has version %d, and this tune reads up to %d: use a newer one", path, c.Version, version)
	}
	if err == nil {
		err = c.load(filepath.Dir(path))
	}
	if err != nil {
		return nil, fault.Inputf("read the saved compilation %s: %w; run `tune app` again to save it anew", path, err)
	}
	return c, nil
}

func (c *Compilation) load(dir string) (err error) {
	switch {
	case c.Format != format:
		return fmt.Errorf("its format is not %q", format)
	case c.Front != nil && c.Front.Tool != NVRTC && c.Front.Tool != NVVM:
		return fmt.Errorf("%q cannot be its front", c.Front.Tool)
	case c.Back == nil && (c.Front == nil || c.Front.Tool != NVRTC):
		return errors.New("none of its calls makes machine code")
	case c.Back != nil && c.Back.Tool != JitLink && c.Back.Tool != Ptxas && c.Back.Tool != Driver && c.Back.Tool != DriverLink:
		return fmt.Errorf("%q cannot be its back", c.Back.Tool)
	}
	for _, call := range c.Calls() {
		if call.Main < 0 || call.Main >= len(call.Inputs) {
			return fmt.Errorf("the call of %s has no input %d", call.Tool, call.Main)
		}
		for i := range call.Inputs {
			in := &call.Inputs[i]
			if !filepath.IsLocal(in.File) {
				return fmt.Errorf("the file %q is not in its folder", in.File)
			}
			if in.Data, err = read(filepath.Join(dir, in.File)); err != nil {
				return err
			}
		}
	}
	return nil
}

func read(path string) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > MaxBytes) {
		return nil, fmt.Errorf("%s is not a file of at most %d MiB", filepath.Base(path), MaxBytes>>20)
	}
	return os.ReadFile(path)
}
