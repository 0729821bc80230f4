package disasm

import (
	"bytes"
	"compress/zlib"
	"debug/elf"
	"encoding/binary"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"lbtune/internal/elfimage"
	"lbtune/internal/fault"
	"lbtune/internal/testenv"
)

func listed(t *testing.T, path, tool string, args ...string) (*elf.File, string) {
	t.Helper()
	file, err := elfimage.Open([]byte(testenv.Read(t, path)))
	if err != nil {
		t.Fatal(err)
	}
	text, err := exec.Command(testenv.Tool(t, tool), append(args, path)...).Output()
	if err != nil {
		t.Fatal(err)
	}
	return file, string(text)
}

// withoutLine takes out the first line that holds mark.
func withoutLine(text, mark string) string {
	lines := strings.Split(text, "\n")
	i := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, mark) })
	return strings.Join(slices.Delete(lines, i, i+1), "\n")
}

func TestADamagedSASSListingIsAnError(t *testing.T) {
	cubin := testenv.Build(t, "nvcc", "-cubin", "-arch=sm_90", testenv.Case(t, "constant_bank.cu"))
	file, text := listed(t, cubin, "nvdisasm", "-c")
	listing, err := readSASS(file, text)
	if err != nil {
		t.Fatal(err)
	}
	if f := listing.Functions["scale"]; !f.Kernel || f.Code[len(f.Code)-1].Opcode != "EXIT" {
		t.Errorf("scale is not a kernel that ends at its EXIT: %+v", f)
	}
	for name, damaged := range map[string]string{
		"empty":            "",
		"cut short":        strings.Split(text, "/*0080*/")[0],
		"a line missing":   withoutLine(text, "FMUL"),
		"another syntax":   strings.ReplaceAll(text, " ;", ""),
		"unknown opcode":   strings.Replace(text, "FMUL", "???", 1),
		"a stray sentence": text + "something went wrong\n",
	} {
		if _, err := readSASS(file, damaged); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

func TestADamagedAMDListingIsAnError(t *testing.T) {
	object := testenv.Build(t, "hipcc", "--genco", "--no-gpu-bundle-output", "--offload-arch=gfx90a", "-x", "hip", testenv.Case(t, "variables.cu"))
	file, text := listed(t, object, "llvm-objdump-19", "-d", "-z")
	if _, err := readAMD(file, text); err != nil {
		t.Fatal(err)
	}
	for name, damaged := range map[string]string{
		"empty":          "",
		"a line missing": withoutLine(text, "s_endpgm"),
		"not decoded":    strings.Replace(text, "s_endpgm", ".long 0xbf810000", 1),
	} {
		if _, err := readAMD(file, damaged); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

func TestLiveRangesAreReadByColumn(t *testing.T) {
	listing := &Listing{Functions: map[string]*Function{"k": {Code: make([]Instruction, 1)}}}
	err := readLiveRanges(listing, `	.section	.text.k,"ax",@progbits
                          // | GPR       | PRED |
                          // |      0011 |      |
                          // |   #  0102 |  # 0 |
  /*0000*/ MOV R12, R0 ;  // |   3  v: ^ |  1 : |
`)
	if got := string(listing.Functions["k"].Code[0].Live); err != nil || got != "v:          ^" {
		t.Errorf("got %q, %v", got, err)
	}
}

func compressedBundle(plain []byte) []byte {
	var packed bytes.Buffer
	w := zlib.NewWriter(&packed)
	_, _ = w.Write(plain)
	_ = w.Close()
	header, _ := binary.Append([]byte(compressedMagic), le, struct {
		Version, Method     uint16
		Packed, Plain, Hash uint64
	}{3, 0, uint64(32 + packed.Len()), uint64(len(plain)), 0})
	return append(header, packed.Bytes()...)
}

func TestBundlesAreReadHoweverPacked(t *testing.T) {
	flags := []string{"--offload-arch=gfx90a", "--offload-arch=gfx1030", "-x", "hip", testenv.Case(t, "variables.cu")}
	bundle, err := os.ReadFile(testenv.Build(t, "hipcc", append(flags, "--genco")...))
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	for name, c := range map[string]struct {
		path string
		want int
	}{
		"two units in a row": {testenv.Write(t, dir, "two", string(bundle)+"\x00\x00\x00"+string(bundle)), 4},
		"zlib, version 3":    {testenv.Write(t, dir, "zlib", string(compressedBundle(bundle))), 2},
		"compressed object":  {testenv.Build(t, "hipcc", append(flags, "-c", "--offload-compress")...), 2},
	} {
		objects, err := Tools{}.Extract(t.Context(), c.path)
		if err != nil || len(objects) != c.want || objects[0].Arch != "gfx1030" || objects[1].Arch != "gfx90a" {
			t.Errorf("%s: %d objects, %v", name, len(objects), err)
		}
	}
	if _, err := (Tools{}).Extract(t.Context(), testenv.Write(t, dir, "cut", string(bundle[:len(bundle)/2]))); !fault.IsInput(err) {
		t.Errorf("half a bundle: %v", err)
	}
}

func FuzzListings(f *testing.F) {
	f.Add(".section .text.k,\"ax\"\n//## File \"k.cu\", line 3\n.L_x_0:\n/*0000*/ @P0 BRA `(.L_x_0) ;\n/*0010*/ LDC R5, c[0x3][R0+0x4] ;\n/*0020*/ CALL.REL `($k$f) ;\n")
	f.Add(".section .text.k\n // | 01 |\n/*0000*/ EXIT ; // | ^: |\n")
	f.Add("; k.hip:3\n\ts_cbranch_scc1 50 // 000000001F1C: BF850032 <k+0xe8>\n")
	f.Fuzz(func(t *testing.T, text string) {
		for _, line := range parseAMD(text) {
			if line.size == 0 {
				t.Error("an instruction has no size, so a function would never end")
			}
		}
		sections, _ := parseSASS(text)
		listing, cubin := &Listing{Functions: map[string]*Function{}}, &banks{shared: map[string]spans{"0x3": {{"c", 0, 64}}}}
		for name, section := range sections {
			function := section.function(name, map[string]string{})
			if err := cubin.resolve(function); err != nil || len(function.Code) > len(section.code) {
				t.Errorf("%d instructions became %d: %v", len(section.code), len(function.Code), err)
			}
			listing.Functions[name] = function
		}
		_ = readLiveRanges(listing, text)
	})
}

func FuzzBundles(f *testing.F) {
	plain, _ := binary.Append([]byte(bundleMagic), le, []uint64{1, 62, 4, 6})
	plain = append(plain, "amdgcn\x7fELF"...)
	f.Add(plain)
	f.Add(compressedBundle(plain))
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := unbundle(data); err != nil && !fault.IsInput(err) {
			t.Errorf("a damaged bundle is blamed on the machine: %v", err)
		}
	})
}
