package nvidia

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"lbtune/compile/internal/tool"
	"lbtune/gpu"
)

var (
	targetName  = regexp.MustCompile(`\b(compute|sm)_(\d+[af]?)\b`)
	gencodeArch = regexp.MustCompile(`\barch=\W*\w+`)
)

// nvccTarget is one piece of code that a build asks for: machine code if real is set, and else PTX.
// Both are without their prefix, as in "90a".
type nvccTarget struct{ virtual, real string }

func nvccTargets(options []tool.Option) []nvccTarget {
	var targets []nvccTarget
	add := func(arch, code string) {
		virtual := targetName.FindStringSubmatch(arch)
		if virtual == nil { // native, all and all-major build for the GPU that is there
			return
		}
		for _, m := range targetName.FindAllStringSubmatch(cmp.Or(code, arch+",compute_"+virtual[2]), -1) {
			t := nvccTarget{virtual: virtual[2]}
			if m[1] == "sm" {
				t.real = m[2]
			}
			targets = append(targets, t)
		}
	}
	var arch, code string
	for _, o := range options {
		switch o.Name {
		case "-arch", "--gpu-architecture":
			arch = o.Value
		case "-code", "--gpu-code":
			code += o.Value + ","
		case "-gencode", "--generate-code":
			virtual := gencodeArch.FindString(o.Value)
			add(virtual, strings.Replace(o.Value, virtual, "", 1))
		}
	}
	add(arch, code)
	return targets
}

// chooseTarget picks what the build would run on arch: its own machine code, or else the code of the
// newest older architecture, whose virtual architecture then decides what the source's #ifs see.
func (f *nvccFlags) chooseTarget(targets []nvccTarget, arch gpu.Arch) {
	want := strings.TrimPrefix(arch.Name(), "sm_")
	f.arch, f.virtual = arch, "compute_"+want
	var older string
	for _, t := range targets {
		if t.real == want {
			f.virtual = "compute_" + t.virtual
			return
		}
		if carriesForward(t.virtual, want) && capability(t.virtual) > capability(older) {
			older = t.virtual
		}
	}
	for _, t := range targets {
		made := cmp.Or(t.real, t.virtual)
		if variant, err := gpu.Lookup("sm_" + made); err == nil && made != want && strings.TrimRight(made, "af") == want {
			f.arch, f.virtual = variant, "compute_"+t.virtual
			return
		}
	}
	switch {
	case len(targets) == 0:
	case older == "" || capability(older) == capability(want) && older != want:
		f.warnings = append(f.warnings, fmt.Sprintf("The flags build nothing that runs on %s; this is what they would give with it added.", arch.Name()))
	default:
		f.virtual = "compute_" + older
		f.warnings = append(f.warnings, fmt.Sprintf("The flags build no %s machine code, so this is %s assembled for it. "+
			"The code that the driver picks or compiles may differ, and it carries %s's bound: add %s to the build.", arch.Name(), f.virtual, f.virtual, arch.Name()))
	}
}

// carriesForward reports whether code for a virtual architecture can be made for a GPU as new or newer.
// That of "90a" is for one GPU, and that of "100f" for one family.
func carriesForward(virtual, to string) bool {
	inFamily := !strings.HasSuffix(virtual, "f") || capability(virtual)/10 == capability(to)/10
	return capability(virtual) <= capability(to) && inFamily && !strings.HasSuffix(virtual, "a")
}

func capability(target string) int {
	n, _ := strconv.Atoi(strings.TrimRight(target, "af"))
	return n
}

// TargetsFrom lists what the flags make from a virtual architecture: GPUs' machine code, and "PTX".
func TargetsFrom(flags []string, virtual string) (names []string) {
	for _, t := range nvccTargets(splitNVCCFlags(flags)) {
		name := "sm_" + t.real
		if t.real == "" {
			name = "PTX"
		}
		if "compute_"+t.virtual == virtual && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// MachineCodeNames lists the architectures that nvcc's flags name for machine code.
func MachineCodeNames(flags []string) (names []string) {
	for _, t := range nvccTargets(splitNVCCFlags(flags)) {
		if t.real != "" {
			names = append(names, "sm_"+t.real)
		}
	}
	return names
}

var assembledFor = regexp.MustCompile(`ptxas .*-arch=(sm_\w+)`)

// TargetNames adds to MachineCodeNames what -arch=all or all-major stands for with this compiler, and the
// architectures that have only PTX.
func TargetNames(ctx context.Context, p *tool.Pool, flags []string, compiler string) ([]string, error) {
	names, options := MachineCodeNames(flags), splitNVCCFlags(flags)
	for _, t := range nvccTargets(options) {
		// The PTX that comes with sm_90a's machine code is compute_90, and is no target of its own.
		if sameChip := func(name string) bool { return gpu.Chip(name) == gpu.Chip("sm_"+t.virtual) }; t.real == "" && !slices.ContainsFunc(names, sameChip) {
			names = append(names, "sm_"+t.virtual)
		}
	}
	var set string
	for _, o := range options {
		if o.Name == "-arch" || o.Name == "--gpu-architecture" {
			set = o.Value
		}
	}
	if set != "all" && set != "all-major" {
		return names, nil
	}
	path, _, err := findNVCC(ctx, p, compiler)
	if err != nil {
		return nil, err
	}
	err = p.Work(ctx, func(w *tool.Workspace) error {
		args := []string{"--dryrun", "-arch=" + set, "-fatbin", "unit.cu"}
		for _, o := range options {
			if o.Name == "-ccbin" || o.Name == "--compiler-bindir" {
				args = append(args, o.Words...)
			}
		}
		plan, err := w.Run("", nil, path, args...)
		for _, m := range assembledFor.FindAllStringSubmatch(plan, -1) {
			names = append(names, m[1])
		}
		return err
	})
	return names, err
}
