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
	"lbtune/internal/cflags"
)

var (
	targetName  = regexp.MustCompile(`\b(compute|sm)_(\d+[af]?)\b`)
	gencodeArch = regexp.MustCompile(`\barch=\W*\w+`)
)

// nvccTarget is one piece of code that a build asks for: machine code if real is set, and else PTX.
// Both are without their prefix, as in "90a".
type nvccTarget struct{ virtual, real string }

func nvccTargets(options cflags.Options) []nvccTarget {
	var targets []nvccTarget
	add := func(arch, code string) {
		virtual := targetName.FindStringSubmatch(arch)
		if virtual == nil { // native builds for the GPU that is there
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
	var code string
	for _, o := range options {
		switch o.Name {
		case "-code":
			code += o.Value + ","
		case "-gencode":
			virtual := gencodeArch.FindString(o.Value)
			add(virtual, strings.Replace(o.Value, virtual, "", 1))
		}
	}
	add(options.Value("-arch"), code)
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
			f.virtual, f.built = "compute_"+t.virtual, true
			return
		}
		if carriesForward(t.virtual, want) && capability(t.virtual) > capability(older) {
			older = t.virtual
		}
	}
	for _, t := range targets {
		made := cmp.Or(t.real, t.virtual)
		if variant, err := gpu.Lookup("sm_" + made); err == nil && made != want && strings.TrimRight(made, "af") == want {
			f.arch, f.virtual, f.built = variant, "compute_"+t.virtual, true
			return
		}
	}
	switch {
	case len(targets) == 0:
	case older == "" || capability(older) == capability(want) && older != want:
		f.warnings = append(f.warnings, fmt.Sprintf("The flags build nothing that runs on %s; this is what they would give with it added.", arch.Name()))
	default:
		f.virtual, f.built = "compute_"+older, true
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

// targetsFrom lists what the flags make from a virtual architecture: GPUs' machine code, and "PTX".
func targetsFrom(flags []string, virtual string) (names []string) {
	for _, t := range nvccTargets(cflags.Split(flags)) {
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
	for _, t := range nvccTargets(cflags.Split(withoutIdleDefault(flags))) {
		if t.real != "" {
			names = append(names, "sm_"+t.real)
		}
	}
	return names
}

// DefaultTargets follows a build's flags to say that they are all that nvcc is given: where they name no architecture,
// it builds for its own default, and not for the one that is being tuned.
const DefaultTargets = "-arch=default"

// withoutIdleDefault drops DefaultTargets where other flags, such as the environment's, name a target after all.
func withoutIdleDefault(flags []string) []string {
	if named := slices.DeleteFunc(slices.Clone(flags), func(flag string) bool { return flag == DefaultTargets }); cflags.Split(named).Any(cflags.Target) {
		return named
	}
	return flags
}

var plannedImage = regexp.MustCompile(`kind=(elf|ptx),sm=(\w+),file=[^" ]*?(?:compute_(\w+))?(?:\.sm_\w+)?\.(?:cubin|ptx)`)

// spellTargets gives a unit's flags with a -gencode for each target that all, all-major or the default stands for.
func spellTargets(ctx context.Context, p *tool.Pool, dir string, flags []string, nvcc string) ([]string, error) {
	flags = withoutIdleDefault(flags)
	set := cflags.Split(flags).Value("-arch")
	if set != "all" && set != "all-major" && set != "default" {
		return flags, nil
	}
	args, flags := []string{"--dryrun", "-fatbin", "unit.cu"}, slices.Clone(flags)
	if host := cflags.Split(cflags.NVCC.Add(flags)).Value("-ccbin"); host != "" {
		args = append(args, "-ccbin", host)
	}
	if set != "default" {
		args = append(args, "-arch="+set)
	}
	plan, err := tool.Do(ctx, p, func(w *tool.Workspace) (string, error) { return w.Run(dir, cflags.NVCC.Cleared(), nvcc, args...) })
	for _, m := range plannedImage.FindAllStringSubmatch(plan, -1) {
		code := map[string]string{"elf": "sm_", "ptx": "compute_"}[m[1]] + m[2]
		flags = append(flags, "-gencode=arch=compute_"+cmp.Or(m[3], m[2])+",code="+code)
	}
	return flags, err
}

// TargetNames adds to MachineCodeNames what -arch=all or all-major stands for with this compiler, and the
// architectures that have only PTX.
func TargetNames(ctx context.Context, p *tool.Pool, flags []string, compiler string) ([]string, error) {
	flags = withoutIdleDefault(flags)
	if set := cflags.Split(flags).Value("-arch"); set == "all" || set == "all-major" {
		path, _, err := findNVCC(ctx, p, compiler)
		if err == nil {
			flags, err = spellTargets(ctx, p, "", flags, path)
		}
		if err != nil {
			return nil, err
		}
	}
	names := MachineCodeNames(flags)
	for _, t := range nvccTargets(cflags.Split(flags)) {
		// The PTX that comes with sm_90a's machine code is compute_90, and is no target of its own.
		if sameChip := func(name string) bool { return gpu.Chip(name) == gpu.Chip("sm_"+t.virtual) }; t.real == "" && !slices.ContainsFunc(names, sameChip) {
			names = append(names, "sm_"+t.virtual)
		}
	}
	return names, nil
}
