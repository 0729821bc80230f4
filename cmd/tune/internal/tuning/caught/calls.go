// Package caught reads the logs that the injected libraries keep of a program's compilations, follows each image back to
// its source, and knows the frameworks that make such sources. It trusts nothing in a log.
package caught

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"lbtune/internal/compilation"
)

// header opens each event of a log, before its name and its data. inject/src/record.c writes them.
type header struct {
	Event                                [8]byte
	Handle, Number, NameBytes, DataBytes uint64
}

// call is one use of a compiler, with all that it gave.
type call struct {
	compilation.Call
	outputs [][]byte
	// huge is set where an input or output was too large to log.
	huge bool
}

// cubin is a bare cubin that the driver was given: the hash of its first size bytes.
type cubin struct{ size, hash uint64 }

// Log is the compilations of all of a program's processes.
type Log struct {
	calls []*call
	// ptx and cubins are what the driver loaded, by the image's ID.
	ptx    map[string]*call
	cubins map[string]cubin
}

// Read takes each log as far as it is whole.
func Read(paths []string) (*Log, error) {
	l := &Log{ptx: map[string]*call{}, cubins: map[string]cubin{}}
	for _, path := range paths {
		f, err := os.Open(path)
		if err != nil {
			return nil, fmt.Errorf("read the log of the program's compilations: %w", err)
		}
		l.read(bufio.NewReader(f))
		f.Close()
	}
	return l, nil
}

func (l *Log) read(r io.Reader) {
	open := map[uint64]*call{} // a handle's value is used again once it is destroyed
	for {
		var h header
		var body bytes.Buffer
		if binary.Read(r, binary.LittleEndian, &h) != nil || max(h.NameBytes, h.DataBytes) > compilation.MaxBytes {
			return
		}
		if _, err := io.CopyN(&body, r, int64(h.NameBytes+h.DataBytes)); err != nil {
			return
		}
		name, data, id := string(body.Next(int(h.NameBytes))), body.Bytes(), fmt.Sprintf("%016x", h.Handle)
		switch event, c := string(bytes.TrimRight(h.Event[:], "\x00")), open[h.Handle]; {
		case event == "begin":
			c = &call{Call: compilation.Call{Tool: compilation.Tool(name), Path: string(data)}}
			if l.calls, open[h.Handle] = append(l.calls, c), c; c.Tool == compilation.Driver {
				l.ptx[id] = c
			}
		case event == "cubin" && len(data) == 8:
			l.cubins[id] = cubin{h.Number, binary.LittleEndian.Uint64(data)}
		case c != nil && event == "compile": // a program may be compiled again, with other options
			again := &call{Call: c.Call, huge: c.huge}
			again.Options, again.Inputs, again.Expressions = nil, slices.Clone(c.Inputs), slices.Clone(c.Expressions)
			l.calls, open[h.Handle] = append(l.calls, again), again
		case c != nil:
			c.add(event, h.Number, name, data)
		}
	}
}

var inputEvents = map[string]compilation.Kind{"source": compilation.CXX, "header": compilation.Header, "module": compilation.IR, "lazy": compilation.LazyIR}

func (c *call) add(event string, number uint64, name string, data []byte) {
	switch event {
	case "dir":
		if c.Dir = name; !filepath.IsAbs(c.Path) {
			c.Path = filepath.Join(c.Dir, c.Path)
		}
	case "option":
		c.Options = append(c.Options, name)
	case "name":
		c.Expressions = append(c.Expressions, name)
	case "huge":
		c.huge = true
	case "output":
		c.outputs = append(c.outputs, data)
	case "input":
		in := compilation.Input{Kind: c.kindOf(number, data), Name: name, Data: data}
		if in.Kind == compilation.PTX {
			in.Data, _, _ = bytes.Cut(data, []byte{0})
		}
		c.Inputs = append(c.Inputs, in)
	case "source", "header", "module", "lazy":
		c.Inputs = append(c.Inputs, compilation.Input{Kind: inputEvents[event], Name: name, Data: data})
	}
}

// kindOf goes by the content where it can, since the linkers do: CuPy calls a cubin PTX.
func (c *call) kindOf(number uint64, data []byte) compilation.Kind {
	const cudaMachine = "\xbe\x00"
	kinds := compilation.DriverKinds
	switch {
	case c.Tool == compilation.Ptxas:
		return compilation.PTX
	case len(data) > 20 && string(data[:4]) == "\x7fELF" && string(data[18:20]) == cudaMachine:
		return compilation.Cubin
	case c.Tool == compilation.JitLink:
		kinds = compilation.JitLinkKinds
	}
	if number < uint64(len(kinds)) {
		return kinds[number]
	}
	if text, _, _ := bytes.Cut(data, []byte{0}); bytes.Contains(text, []byte(".target")) {
		return compilation.PTX
	}
	return ""
}
