package lock

import (
	"bytes"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"lbtune/internal/fault"
	"lbtune/internal/testenv"
)

const sampleLock = heading + `version: 1
units:
- source: src/gemm.cu
  flags: [-O3, '-I${LOCK_DIR}/include']
  arch: sm_90
  compiler: nvcc 13.0.88
  kernels:
  - {kernel: gemm, bound: '(256,1)', block: 16x16, registers: 136, spilled: 0, blocks_per_sm: 1, occupancy: 0.125, code: a37b86d80108, accepted: [occupancy-loss]}
`

func TestTheDocsShowARealLock(t *testing.T) {
	if !strings.Contains(testenv.Read(t, testenv.Root(t)+"/docs/ci.md"), strings.TrimPrefix(sampleLock, heading)) {
		t.Errorf("docs/ci.md lacks\n%s", sampleLock)
	}
}

func TestALockAsPeopleSaveIt(t *testing.T) {
	for name, text := range map[string]string{
		"as written":  sampleLock,
		"CRLF":        strings.ReplaceAll(sampleLock, "\n", "\r\n"),
		"BOM":         "\ufeff" + sampleLock,
		"blank lines": strings.ReplaceAll(sampleLock, "\n", "\n\n"),
		"upper case":  strings.Replace(sampleLock, "occupancy-loss", "Occupancy-Loss", 1),
	} {
		l, err := Open(testenv.Write(t, t.TempDir(), "tune.lock", text), false)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if got, err := l.marshal(); err != nil || string(got) != sampleLock {
			t.Errorf("%s: %v\n%s", name, err, got)
		}
	}
}

func TestABadLockIsRefused(t *testing.T) {
	for want, text := range map[string]string{
		"line 10":               strings.Replace(sampleLock, "registers:", "regs:", 1),
		"line 5 holds":          strings.Replace(sampleLock, "- source", "<<<<<<< HEAD\n- source", 1),
		"version 3":             strings.Replace(sampleLock, "version: 1", "version: 3", 1),
		"not a lock":            "kernel: gemm\n",
		"sm_9000":               strings.Replace(sampleLock, "sm_90", "sm_9000", 1),
		"not a kind of finding": strings.Replace(sampleLock, "occupancy-loss", "everything", 1),
	} {
		path := testenv.Write(t, t.TempDir(), "tune.lock", text)
		_, err := Read(path)
		if !fault.IsInput(err) || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) || !fault.IsInput(Check(path, false)) {
			t.Errorf("want bad input that says %q, got %v", want, err)
		}
	}
}

func TestOnlyForceReplacesAFileOfAnotherKind(t *testing.T) {
	path := testenv.Write(t, t.TempDir(), "k.cu", "__global__ void k() {}\n")
	if err := Check(path, false); !fault.IsInput(err) || !strings.Contains(err.Error(), "--force") {
		t.Errorf("got %v", err)
	}
	l, err := Open(path, true)
	if err == nil {
		err = l.Save(t.Context())
	}
	if _, readErr := Read(path); err != nil || readErr != nil {
		t.Error(err, readErr)
	}
}

func TestWritersOfOneLockAllKeepTheirWork(t *testing.T) {
	path := testenv.Write(t, t.TempDir(), "tune.lock", sampleLock+"  - {kernel: old, bound: none, registers: 8, spilled: 0, blocks_per_sm: 1, occupancy: 1, code: a}\n")
	kernel := func(name string) *Kernel { return &Kernel{Kernel: name, Bound: "none", Code: "b"} }
	unit := func(source, name string) *Unit {
		return &Unit{Input: Input{Source: source}, Arch: "sm_90", Kernels: []*Kernel{kernel(name)}}
	}
	var locks []*Lock
	for _, change := range []func(*Lock){
		func(l *Lock) { l.Units[0].Kernels[0].Bound = "(128)" },
		func(l *Lock) { l.Units[0].Kernels = l.Units[0].Kernels[:1] },
		func(l *Lock) { l.Units[0].Kernels = append(l.Units[0].Kernels, kernel("added")) },
		func(l *Lock) { l.Replace(nil, unit("new.cu", "one")) },
		func(l *Lock) { l.Replace(nil, unit("new.cu", "two")) },
		func(*Lock) {},
	} {
		l, err := Open(path, false)
		if err != nil {
			t.Fatal(err)
		}
		change(l)
		locks = append(locks, l)
	}
	var group errgroup.Group
	for _, l := range locks {
		group.Go(func() error { return l.Save(t.Context()) })
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
	l, err := Read(path)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, u := range l.Units {
		for _, k := range u.Kernels {
			got = append(got, u.Source+" "+k.Kernel+" "+k.Bound)
		}
	}
	if want := "new.cu one none; new.cu two none; src/gemm.cu added none; src/gemm.cu gemm (128)"; strings.Join(got, "; ") != want || len(l.Units) != 2 {
		t.Errorf("got %q in %d units, want %q", got, len(l.Units), want)
	}
}

// The files were written by the first release and by the second.
func TestAReleasedLockIsWrittenBackUnchanged(t *testing.T) {
	for _, name := range []string{"testdata/released.lock", "testdata/second_release.lock"} {
		text := testenv.Read(t, name)
		path := testenv.Write(t, t.TempDir(), "tune.lock", text)
		l, err := Open(path, false)
		if err == nil {
			err = l.Save(t.Context())
		}
		if got := testenv.Read(t, path); err != nil || got != text {
			t.Errorf("%s: %v\n%s", name, err, got)
		}
	}
}

func FuzzLock(f *testing.F) {
	f.Add([]byte(sampleLock))
	f.Add([]byte("version: 1\nunits:\n- {source: k.hip, arch: gfx942, compile_commands: build, link: [{source: a}]}\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		var first, second Lock
		if first.parse(text) != nil {
			return
		}
		written, err := first.marshal()
		if err == nil {
			err = second.parse(written)
		}
		if err != nil {
			t.Fatalf("%v\n%s", err, written)
		}
		if again, _ := second.marshal(); !bytes.Equal(again, written) {
			t.Errorf("wrote\n%s\nand then\n%s", written, again)
		}
	})
}
