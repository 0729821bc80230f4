package caught

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"

	"lbtune/internal/compilation"
)

// The logs of the real compilers are read in package app's tests.
func event(kind string, handle, number uint64, name, data string) []byte {
	h := header{Handle: handle, Number: number, NameBytes: uint64(len(name)), DataBytes: uint64(len(data))}
	copy(h.Event[:], kind)
	b, _ := binary.Append(nil, binary.LittleEndian, h)
	return append(b, name+data...)
}

func loaded(image string) []byte {
	return event("cubin", 0xab, uint64(len(image)), "", string(binary.LittleEndian.AppendUint64(nil, xxhash.Sum64String(image))))
}

func trace(log []byte) (*compilation.Compilation, error) {
	l := &Log{ptx: map[string]*call{}, cubins: map[string]cubin{}}
	l.read(bytes.NewReader(log))
	return l.Trace("00000000000000ab", "k", "sm_90")
}

// twoThreads interleaves two programs of NVRTC, and compiles the first twice.
var twoThreads = slices.Concat(
	event("begin", 1, 0, "NVRTC", "lib/libnvrtc.so"), event("dir", 1, 0, "/app", ""), event("begin", 2, 0, "NVRTC", "/libnvrtc.so"),
	event("source", 2, 0, "b.cu", "other"), event("source", 1, 0, "a.cu", "__global__ void k() {}"),
	event("compile", 1, 0, "", ""), event("option", 1, 0, "-DFIRST", ""), event("output", 1, 0, "", "first"),
	event("compile", 2, 0, "", ""), event("compile", 1, 0, "", ""), event("option", 1, 0, "-DSECOND", ""),
	event("output", 2, 0, "", "other"), event("output", 1, 0, "", "second, and its program headers"), loaded("second"))

func TestAnImageLeadsToTheCallThatMadeIt(t *testing.T) {
	c, err := trace(twoThreads)
	if err != nil || c.Source().Name != "a.cu" || !slices.Equal(c.Front.Options, []string{"-DSECOND"}) || c.Front.Path != "/app/lib/libnvrtc.so" {
		t.Fatalf("got %+v, %v", c, err)
	}
	for size := range twoThreads {
		if _, err := trace(twoThreads[:size]); !errors.Is(err, ErrMachineCode) {
			t.Fatalf("a log cut at %d bytes gave %v", size, err)
		}
	}
}

func TestASourcePastTheLimitIsNamedAsSuch(t *testing.T) {
	for _, log := range [][]byte{
		slices.Concat(event("begin", 1, 0, "NVRTC", "/l"), event("huge", 1, 0, "a.cu", ""), event("compile", 1, 0, "", ""), event("output", 1, 0, "", "code"), loaded("code")),
		slices.Concat(event("begin", 0xab, 0, "driver", "/l"), event("huge", 0xab, 1, "", "")),
	} {
		if _, err := trace(log); err == nil || !strings.Contains(err.Error(), "over 256 MiB") {
			t.Errorf("got %v", err)
		}
	}
}

func FuzzLog(f *testing.F) {
	f.Add(twoThreads)
	f.Add(slices.Concat(event("begin", 0xab, 0, "driver", "/l"), event("input", 0xab, 1, "", ".entry k()")))
	f.Add(slices.Concat(event("begin", 1, 0, "NVVM", "/l"), event("module", 1, 0, "", "define void @k()"), event("output", 1, 0, "", "lto"),
		event("begin", 2, 0, "nvJitLink", "/l"), event("input", 2, 3, "", "lto"), event("output", 2, 0, "", "code"), loaded("code")))
	f.Fuzz(func(t *testing.T, log []byte) {
		if c, err := trace(log); err == nil && (c.Digest() == "" || Origin(c, "k") == "" && c.Calls()[0].Tool != "") {
			t.Errorf("got %+v", c)
		}
	})
}
