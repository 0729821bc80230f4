package cxx

import (
	"bytes"
	"testing"
)

func FuzzLaunches(f *testing.F) {
	f.Add([]byte("# 1 \"k.cu\"\nvoid go(int n) { ns::k<int, (1 > 2)><<<n, dim3(8, 8), 0, s>>>(n); if (n) (*p)<<<1, 2>>>(); }"),
		[]byte("go:\n\tcall _Z1kv@PLT\n\t# "+mark+"0 8 8 1\n\t.quad _Z1kv\n\tbl _Z1kv\n\tret\n"))
	f.Fuzz(func(t *testing.T, host, assembly []byte) {
		marked, sites := markLaunches(host)
		if bytes.Count(marked, []byte("\n")) != bytes.Count(host, []byte("\n")) && len(sites) == 0 && !bytes.Contains(host, []byte("::")) {
			t.Errorf("the lines of a text with no launch have moved: %q", marked)
		}
		for _, launches := range readLaunches(aboutKernels(assembly, map[string][]Use{"k": nil}), sites).Of {
			if len(sites) == 0 {
				t.Errorf("launches %v have no site", launches)
			}
		}
	})
}

// A unit with no use of a kernel's name needs no compile of its host code.
func TestADeclarationIsNoUseOfAKernel(t *testing.T) {
	uses := Uses([]byte("template <class T> __attribute__((global)) void k(T* p) {}\ntemplate <int N> __attribute__((const)) int f((N));"))
	if lines, ok := uses["k"]; !ok || len(lines) > 0 || len(uses) > 1 {
		t.Errorf("got %v", uses)
	}
}
