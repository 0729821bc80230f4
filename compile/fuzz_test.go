package compile

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"lbtune/gpu"
	"lbtune/internal/testenv"
)

const preprocessed = `# 1 "k.cu"
const char* decoy = R"x(__attribute__((global)) void no();{ )x", c = '"';
template <class T, int N = (1 > 2), class... Rest>
# 7 "a b.cuh" 3
__attribute__((global)) void __attribute__((launch_bounds(P<1, 2>::n,
# 9 "a b.cuh"
 1'000 < N ? 2 : 4))) k(const T* __restrict__ in, float out[], Pair<int, T> = {});
#pragma unroll
extern "C" __attribute__((used, global)) void k(int) {}
`

func TestSitesOfPreprocessedText(t *testing.T) {
	u, c := &Unit{Spec: Spec{Input: Input{Dir: "/src"}}}, &cxx{dialect: &nvcc{}}
	sites := findSites([]byte(preprocessed))
	if len(sites) != 2 {
		t.Fatalf("%d sites", len(sites))
	}
	first, second := u.declaration(c, sites[0]), u.declaration(c, sites[1])
	if first.File != "/src/a b.cuh" || first.Line != 7 || first.LastLine != 9 || first.Defines || !slices.Equal(first.Bound, []string{"P<1, 2>::n", "1'000 < N ? 2 : 4"}) ||
		!slices.Equal(first.TemplateParams, []TemplateParam{{"T", true, false}, {"N", false, false}, {"Rest", true, true}}) || len(sites[0].parameters("k")) != 3 {
		t.Errorf("the template: %+v", first)
	}
	if second.Line != 11 || !second.Defines || second.Bound != nil {
		t.Errorf("the definition: %+v", second)
	}
}

// Whatever the text, every site can be described and given a bound.
func FuzzSites(f *testing.F) {
	f.Add(preprocessed)
	f.Add("__attribute__((global,launch_bounds(1,2,3),maxnreg(4)))k<>(<[)#\n;")
	f.Fuzz(func(t *testing.T, src string) {
		whole, c := newText([]byte(src)), &cxx{dialect: &nvcc{}}
		var edits []edit
		sites := findSites(whole.bytes)
		for _, s := range sites {
			if d := new(Unit).declaration(c, s); d.FirstLine > d.Line || d.Line > d.LastLine {
				t.Errorf("%+v", d)
			}
			for _, p := range s.parameters("k") {
				declared(p)
			}
			edits = append(edits, c.bind(s, gpu.Bound{MaxThreads: 77, MinResident: 3})...)
		}
		if edited := string(draft{whole, edits}.bytes()); strings.Count(edited, "launch_bounds(77, 3") < len(sites) && !strings.Contains(src, "block_size") {
			t.Errorf("a site has no bound in:\n%s", edited)
		}
	})
}

func FuzzPTXEntries(f *testing.F) {
	f.Add(awkwardPTX)
	f.Add(".entry k(.param .align 8 .b8 p[24]) .maxntid 0x10, 2 .minnctapersm 3 { setmaxnreg.inc.sync.aligned.u32 240; }")
	f.Fuzz(func(t *testing.T, src string) {
		// An entry before the text reads the same whatever follows it.
		const first = ".entry $first$(.param .u64 p) .maxntid 16, 2 .minnctapersm 3 { ret; }\n"
		e := readPTXEntries([]byte(first + src))["$first$"]
		if (e.bound != gpu.Bound{MaxThreads: 32, MinResident: 3} || len(e.params) != 1 || e.reallocation != nil) && !strings.Contains(src, "$first$") {
			t.Errorf("got %+v", e)
		}
		readPtxasLog(src)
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
		if err == nil && slices.ContainsFunc(m.Kernels, func(k *Kernel) bool { return k.CodeHash == "" }) {
			t.Error("a kernel has no hash")
		}
	})
}
