//go:build cgo

package jitlib

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"lbtune/internal/compilation"
	"lbtune/internal/native"
)

func (r request) compile() ([]byte, error) {
	opened, err := native.Open(r.Call.Path)
	if err != nil {
		return nil, err
	}
	l := &library{Library: opened, spellings: []string{"%s", "__%s_12_0"}} // early nvJitLinks have only the second
	defer l.pinned.Unpin()
	switch r.Call.Tool {
	case compilation.NVRTC:
		return l.nvrtc(r.Call, r.Product)
	case compilation.NVVM:
		return l.nvvm(r.Call)
	case compilation.JitLink:
		return l.jitLink(r.Call, r.Product)
	case compilation.Driver:
		return l.ptxCompiler(r.Call)
	default:
		return l.driverLink(r.Call)
	}
}

func (l *library) nvrtc(c compilation.Call, product compilation.Kind) ([]byte, error) {
	var headers, names []string
	for _, in := range c.Inputs {
		if in.Kind == compilation.Header {
			headers, names = append(headers, string(in.Data)), append(names, in.Name)
		}
	}
	program := l.create("nvrtcCreateProgram", l.text(c.Source().Data), l.text([]byte(c.Source().Name)), uintptr(len(names)), l.texts(headers), l.texts(names))
	for _, expression := range c.Expressions {
		l.call("nvrtcAddNameExpression", program, l.text([]byte(expression)))
	}
	l.call("nvrtcCompileProgram", program, uintptr(len(c.Options)), l.texts(c.Options))
	result := map[compilation.Kind]string{compilation.PTX: "nvrtcGetPTX", compilation.Cubin: "nvrtcGetCUBIN", compilation.LTOIR: "nvrtcGetLTOIR"}
	return l.finish(result[product], program, "nvrtcGetProgramLog")
}

func (l *library) nvvm(c compilation.Call) ([]byte, error) {
	program := l.create("nvvmCreateProgram")
	for _, in := range c.Inputs {
		add := "nvvmAddModuleToProgram"
		if in.Kind == compilation.LazyIR {
			add = "nvvmLazyAddModuleToProgram"
		}
		l.call(add, program, l.text(in.Data), uintptr(len(in.Data)), l.text([]byte(in.Name)))
	}
	l.call("nvvmCompileProgram", program, uintptr(len(c.Options)), l.texts(c.Options))
	return l.finish("nvvmGetCompiledResult", program, "nvvmGetProgramLog")
}

func (l *library) jitLink(c compilation.Call, product compilation.Kind) ([]byte, error) {
	link := l.create("nvJitLinkCreate", uintptr(len(c.Options)), l.texts(c.Options))
	for _, in := range c.Inputs {
		kind := slices.Index(compilation.JitLinkKinds, in.Kind)
		if kind < 0 {
			kind = 10 // NVJITLINK_INPUT_ANY
		}
		l.call("nvJitLinkAddData", link, uintptr(kind), l.text(in.Data), sizeOf(in), l.text([]byte(in.Name)))
	}
	l.call("nvJitLinkComplete", link)
	result := "nvJitLinkGetLinkedCubin"
	if product == compilation.PTX {
		result = "nvJitLinkGetLinkedPtx"
	}
	return l.finish(result, link, "nvJitLinkGetErrorLog", "nvJitLinkGetInfoLog")
}

// sizeOf counts the zero byte after PTX, as the linkers want.
func sizeOf(in compilation.Input) uintptr {
	if in.Kind == compilation.PTX {
		return uintptr(len(in.Data) + 1)
	}
	return uintptr(len(in.Data))
}

// ptxCompiler calls the library that the driver compiles PTX with, which needs no GPU.
func (l *library) ptxCompiler(c compilation.Call) ([]byte, error) {
	compiler := l.create("nvPTXCompilerCreate", uintptr(len(c.Source().Data)), l.text(c.Source().Data))
	l.call("nvPTXCompilerCompile", compiler, uintptr(len(c.Options)), l.texts(c.Options))
	return l.finish("nvPTXCompilerGetCompiledProgram", compiler, "nvPTXCompilerGetErrorLog", "nvPTXCompilerGetInfoLog")
}

// The numbers of CUjit_option.
const jitInfoLog, jitInfoLogBytes, jitErrorLog, jitErrorLogBytes, jitVerbose = 3, 4, 5, 6, 12

var jitOptions = map[string]int32{"maxrregcount": 0, "opt-level": 7, "device-debug": 11, "generate-line-info": 13}

// driverLink needs a context, and so a GPU.
func (l *library) driverLink(c compilation.Call) ([]byte, error) {
	l.call("cuInit", 0)
	l.call("cuCtxSetCurrent", l.create("cuDevicePrimaryCtxRetain", 0))
	if l.refusal != "" {
		return nil, fmt.Errorf("it needs a GPU (%s)", l.refusal)
	}
	const logBytes = 16 << 20
	info, errors := make([]byte, logBytes), make([]byte, logBytes)
	keys := []int32{jitInfoLog, jitInfoLogBytes, jitErrorLog, jitErrorLogBytes, jitVerbose}
	values := []uintptr{address(l, info), logBytes, address(l, errors), logBytes, 1}
	for _, option := range c.Options {
		name, text, hasValue := strings.Cut(strings.TrimLeft(option, "-"), "=")
		value, _ := strconv.Atoi(text)
		if !hasValue {
			value = 1
		}
		if key, ok := jitOptions[name]; ok {
			keys, values = append(keys, key), append(values, uintptr(value))
		}
	}
	state, cubin, size := []uintptr{0}, []uintptr{0}, []uintptr{0}
	l.call("cuLinkCreate_v2", uintptr(len(keys)), address(l, keys), address(l, values), address(l, state))
	for _, in := range c.Inputs {
		l.call("cuLinkAddData_v2", state[0], uintptr(slices.Index(compilation.DriverKinds, in.Kind)), l.text(in.Data), sizeOf(in), l.text([]byte(in.Name)), 0, 0, 0)
	}
	l.call("cuLinkComplete", state[0], address(l, cubin), address(l, size))
	for _, log := range [][]byte{errors, info, []byte(l.refusal)} {
		printLog(log)
	}
	return bytes.Clone(native.Slice[byte](cubin[0], int(size[0]))), l.err
}
