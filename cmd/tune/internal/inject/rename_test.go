package inject

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"lbtune/internal/testenv"
)

const fileLocal = `namespace {
__device__ float bias;
__global__ void scale(float* p) { *p += bias++; }
}
void launch(float* p) { scale<<<1, 1>>>(p); }
`

// twoCubins compiles one text under two file names, which gives it other symbols.
func twoCubins(t testing.TB) (cubins [2][]byte) {
	dir := t.TempDir()
	for i, name := range []string{"a.cu", "a_much_longer_name.cu"} {
		path := filepath.Join(dir, name+"bin")
		if out, err := exec.Command(testenv.Tool(t, "nvcc"), "-cubin", "-arch=sm_90", testenv.Write(t, dir, name, fileLocal), "-o", path).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		cubins[i], _ = os.ReadFile(path)
	}
	return cubins
}

func TestARebuiltCubinTakesTheProgramsNames(t *testing.T) {
	cubins := twoCubins(t)
	_, before, _ := definedIn(cubins[0])
	_, want, _ := definedIn(cubins[1])
	renamed, err := new(CUDA).Fit(cubins[0], cubins[1], want)
	if err != nil || slices.Equal(before, want) {
		t.Fatalf("%v, or the two have the same names: %q", err, want)
	}
	if _, got, err := definedIn(renamed); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q (%v); want %q", got, err, want)
	}
	dump, err := exec.Command(testenv.Tool(t, "cuobjdump"), "-sass", testenv.Write(t, t.TempDir(), "renamed.cubin", string(renamed))).CombinedOutput()
	if err != nil || !strings.Contains(string(dump), "a_much_longer_name") {
		t.Errorf("cuobjdump gave %v\n%s", err, dump)
	}
	if same, err := new(CUDA).Fit(cubins[1], cubins[1], want); err != nil || !bytes.Equal(same, cubins[1]) {
		t.Errorf("a cubin that has the names already was changed: %v", err)
	}
	if _, err := new(CUDA).Fit(cubins[0], cubins[1], []string{"absent"}); err == nil || !strings.Contains(err.Error(), "together with absent") {
		t.Errorf("a name that the rebuilt cubin lacks gave %v", err)
	}
}

// The cubin that ran is the program's, and may be anything. The rebuilt one is the compiler's.
func FuzzRename(f *testing.F) {
	cubins := twoCubins(f)
	f.Add(cubins[1])
	f.Add(cubins[1][:len(cubins[1])/2])
	f.Fuzz(func(t *testing.T, ran []byte) {
		if renamed, err := new(CUDA).Fit(cubins[0], ran, nil); err == nil {
			if _, _, err := definedIn(renamed); err != nil {
				t.Errorf("the renamed cubin cannot be read: %v", err)
			}
		}
	})
}
