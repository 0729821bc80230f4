package gpu

import (
	"slices"
	"strings"
)

// amdDesign is what the processors of one design share.
type amdDesign struct {
	wave      int
	vgprs     int  // the registers of one SIMD, for each thread of a wave,
	step      int  // given out this many at a time,
	mostVGPRs int  // and at most this many to a thread
	unified   bool // the AGPRs come out of the same file
	sgprs     int  // the scalar registers of one SIMD; zero where every wave has its own
	waves     int  // a SIMD holds this many waves
	ldsKiB    int  // a compute unit has this much LDS,
	ldsStep   int  // given out this many bytes at a time
	rdna      bool
}

// The figures are LLVM's, except that from gfx1030 on the hardware gives out LDS in units of 1,024 bytes, as
// Mesa's driver has it, where LLVM counts in the 512 of the kernel descriptor.
var (
	gcn        = amdDesign{wave: 64, vgprs: 256, step: 4, mostVGPRs: 256, sgprs: 800, waves: 10, ldsKiB: 64, ldsStep: 512}
	cdna2      = amdDesign{wave: 64, vgprs: 512, step: 8, mostVGPRs: 512, unified: true, sgprs: 800, waves: 8, ldsKiB: 64, ldsStep: 512}
	cdna4      = amdDesign{wave: 64, vgprs: 512, step: 8, mostVGPRs: 512, unified: true, sgprs: 800, waves: 8, ldsKiB: 160, ldsStep: 1280}
	rdna1      = amdDesign{wave: 32, vgprs: 1024, step: 8, mostVGPRs: 256, waves: 20, ldsKiB: 64, ldsStep: 512, rdna: true}
	rdna2      = amdDesign{wave: 32, vgprs: 1024, step: 16, mostVGPRs: 256, waves: 16, ldsKiB: 64, ldsStep: 1024, rdna: true}
	rdna3Large = amdDesign{wave: 32, vgprs: 1536, step: 24, mostVGPRs: 256, waves: 16, ldsKiB: 64, ldsStep: 1024, rdna: true}
	gfx125     = amdDesign{wave: 32, vgprs: 1024, step: 16, mostVGPRs: 1024, waves: 16, ldsKiB: 320, ldsStep: 2048}
)

// amdFamily is processors that differ in nothing that matters here.
type amdFamily struct {
	processors string
	design     amdDesign
	// modes are those that a target ID may switch on or off, and generic is the target whose code they run too.
	modes, generic string
}

var amdFamilies = []amdFamily{
	{"gfx801 gfx810", gcn, "xnack", ""},
	{"gfx802 gfx803 gfx805", gcn, "", ""},
	{"gfx900 gfx902 gfx904 gfx909 gfx90c gfx9-generic", gcn, "xnack", "gfx9-generic"},
	{"gfx906", gcn, "sramecc xnack", "gfx9-generic"},
	{"gfx908", gcn, "sramecc xnack", ""},
	{"gfx90a gfx940 gfx941", cdna2, "sramecc xnack", ""},
	{"gfx942 gfx9-4-generic", cdna2, "sramecc xnack", "gfx9-4-generic"},
	{"gfx950", cdna4, "sramecc xnack", "gfx9-4-generic"},
	{"gfx1010 gfx1011 gfx1012 gfx1013 gfx10-1-generic", rdna1, "xnack", "gfx10-1-generic"},
	{"gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036 gfx10-3-generic", rdna2, "", "gfx10-3-generic"},
	{"gfx1100 gfx1101 gfx1151", rdna3Large, "", "gfx11-generic"},
	{"gfx1102 gfx1103 gfx1150 gfx1152 gfx1153 gfx11-generic", rdna2, "", "gfx11-generic"},
	{"gfx1200 gfx1201 gfx12-generic", rdna3Large, "", "gfx12-generic"},
	{"gfx1250 gfx1251", gfx125, "sramecc xnack", ""},
}

func amdFamilyOf(processor string) (amdFamily, bool) {
	for _, f := range amdFamilies {
		if slices.Contains(strings.Fields(f.processors), processor) {
			return f, true
		}
	}
	return amdFamily{}, false
}

// lookupAMD takes a processor and then each of its modes at most once, as in gfx90a:sramecc+:xnack-.
func lookupAMD(name string) (Arch, bool) {
	parts := strings.Split(name, ":")
	family, ok := amdFamilyOf(parts[0])
	a := amd{processor: parts[0], amdDesign: family.design}
	for _, mode := range strings.Fields(family.modes) { // in the compiler's order
		if i := slices.IndexFunc(parts, func(part string) bool { return part == mode+"+" || part == mode+"-" }); i > 0 {
			a.features += ":" + parts[i]
		}
	}
	return a, ok && len(a.Name()) == len(name)
}

// Runs reports whether a GPU of the given architecture runs AMD code built for target: its own processor's or
// its generic target's, with no mode set the other way. A mode that either leaves out matches both.
func Runs(device, target Arch) bool {
	d, deviceIsAMD := device.(amd)
	t, targetIsAMD := target.(amd)
	if family, _ := amdFamilyOf(d.processor); !deviceIsAMD || !targetIsAMD || t.processor != d.processor && t.processor != family.generic {
		return false
	}
	opposite := strings.NewReplacer("+", "-", "-", "+")
	return !slices.ContainsFunc(strings.Split(t.features, ":")[1:], func(mode string) bool { return strings.Contains(d.features, opposite.Replace(mode)) })
}
