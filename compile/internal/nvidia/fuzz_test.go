package nvidia

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"lbtune/compile/internal/draft"
	"lbtune/gpu"
	"lbtune/internal/code"
	"lbtune/internal/testenv"
)

func FuzzPTXEntries(f *testing.F) {
	f.Add("// .entry x() {\n.entry k(.param .u64 p) .maxntid 16, 16 /* { */ .pragma \"nounroll\"; .minnctapersm 2 { ret; }")
	f.Add(".entry k(.param .align 8 .b8 p[24]) .maxntid 0x10, 2 .minnctapersm 3 { setmaxnreg.inc.sync.aligned.u32 240; }")
	f.Fuzz(func(t *testing.T, src string) {
		// An entry before the text reads the same whatever follows it.
		const first = ".entry $first$(.param .u64 p) .maxntid 16, 2 .minnctapersm 3 { ret; }\n"
		e := readPTXEntries([]byte(first + src))["$first$"]
		if (e.Bound != gpu.Bound{MaxThreads: 32, MinResident: 3} || len(e.Params) != 1 || e.Reallocation != nil) && !strings.Contains(src, "$first$") {
			t.Errorf("got %+v", e)
		}
		readPtxasLog(src)
		var p PTX
		p.PTXText = indexPTX([]byte(src))
		for symbol := range p.heads {
			edits, _ := p.Apply(t.Context(), &code.Kernel{Symbol: symbol}, gpu.Bound{MaxThreads: 77, MinResident: 3}.Variant())
			if edited := draft.NewText([]byte(src)).With(edits...).Bytes(); !strings.Contains(string(edited), ".maxntid 77") {
				t.Errorf("no bound in:\n%s", edited)
			}
		}
	})
}

func FuzzReadCubin(f *testing.F) {
	dir := f.TempDir()
	source := testenv.Write(f, dir, "k.ptx", `.version 8.0
.target sm_80
.address_size 64
.visible .global .u32 count;
.visible .func callee() { st.global.u32 [count], 1; ret; }
.visible .entry k() .maxntid 64 { .shared .u32 s; st.volatile.shared.u32 [s], 1; bar.sync 1; call callee; ret; }
`)
	cubin := filepath.Join(dir, "k.cubin")
	if log, err := exec.Command(testenv.Tool(f, "ptxas"), "-c", "-arch=sm_90", source, "-o", cubin).CombinedOutput(); err != nil {
		f.Fatalf("%v\n%s", err, log)
	}
	image, err := os.ReadFile(cubin)
	if err != nil {
		f.Fatal(err)
	}
	if m, err := ReadCubin(image); err != nil || len(m.Kernels) != 1 || m.Kernels[0].Bound.MaxThreads != 64 || m.Globals["count"] == "" {
		f.Fatalf("%+v, %v", m, err)
	}
	if _, err := ReadCubin(image[:len(image)/2]); err == nil {
		f.Fatal("half a cubin reads as whole")
	}
	f.Add(image)
	f.Fuzz(func(t *testing.T, image []byte) {
		m, err := ReadCubin(image)
		if err == nil && slices.ContainsFunc(m.Kernels, func(k *code.Kernel) bool { return k.CodeHash == "" }) {
			t.Error("a kernel has no hash")
		}
	})
}
