package check

import (
	"bytes"
	"strings"
	"testing"

	"lbtune/internal/fault"
	"lbtune/internal/testenv"
)

const sampleLock = lockHeading + `version: 1
units:
- source: src/gemm.cu
  flags: [-O3, '-I${LOCK_DIR}/include']
  arch: sm_90
  compiler: nvcc 13.0.88
  kernels:
  - {kernel: gemm, bound: '(256,1)', block: 16x16, registers: 136, spilled: 0, blocks_per_sm: 1, occupancy: 0.125, code: a37b86d80108, accepted: [occupancy-loss]}
`

func TestTheDocsShowARealLock(t *testing.T) {
	if !strings.Contains(testenv.Read(t, testenv.Root(t)+"/docs/check.md"), strings.TrimPrefix(sampleLock, lockHeading)) {
		t.Errorf("docs/check.md lacks\n%s", sampleLock)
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
		l, err := readLock(testenv.Write(t, t.TempDir(), "tune.lock", text), false)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if got, err := l.marshal(); err != nil || string(got) != sampleLock {
			t.Errorf("%s: %v\n%s", name, err, got)
		}
	}
}

func TestABadLockIsRefusedAndKept(t *testing.T) {
	for want, text := range map[string]string{
		"line 10":               strings.Replace(sampleLock, "registers:", "regs:", 1),
		"line 5 holds":          strings.Replace(sampleLock, "- source", "<<<<<<< HEAD\n- source", 1),
		"version 2":             strings.Replace(sampleLock, "version: 1", "version: 2", 1),
		"not a lock":            "kernel: gemm\n",
		"sm_9000":               strings.Replace(sampleLock, "sm_90", "sm_9000", 1),
		"not a kind of finding": strings.Replace(sampleLock, "occupancy-loss", "everything", 1),
	} {
		r := request(t, "sm_90", testenv.Case(t, "gemm.cu"))
		r.Lock, r.Update = testenv.Write(t, t.TempDir(), "tune.lock", text), true
		_, err := Run(t.Context(), nil, r)
		if !fault.IsInput(err) || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), r.Lock) || testenv.Read(t, r.Lock) != text {
			t.Errorf("want bad input that says %q, got %v", want, err)
		}
	}
}

func FuzzLock(f *testing.F) {
	f.Add([]byte(sampleLock))
	f.Add([]byte("version: 1\nunits:\n- {source: k.hip, arch: gfx942, compile_commands: build, link: [{source: a}]}\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		var first, second lock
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
