package main

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/guard"
	"lbtune/internal/testenv"
)

var projectSeeds = flag.Int("project-seeds", 1, "how many generated projects are patched")

// generatedProject is two units and a header, built with and without the option BIG, for two targets.
type generatedProject struct {
	*rand.Rand
	files map[string]string
	// launched has, for each unit and option, the largest block that each kernel may be launched with.
	launched map[[2]string]map[string]int
}

var projectOptions, projectTargets = []string{"-UBIG", "-DBIG"}, []string{"sm_90", "sm_80"}

// launch writes a call with one of the kinds of block that programs have.
func (p *generatedProject) launch(unit, kernel string, call func(block string) string) {
	type block struct {
		text         string
		usual, isBig int
	}
	blocks := []block{{"128", 128, 128}, {"128", 128, 128}, {"dim3(16, 4)", 64, 64}, {"fixed", 96, 96}, {"512", 512, 512}, {"n", 1024, 1024}, {"OPTIONAL", 32, 768}}
	b := blocks[p.IntN(len(blocks))]
	text := "  " + call(b.text) + "\n"
	if p.IntN(5) == 0 && !strings.Contains(text, "forall") {
		text, b.isBig = text+"#ifdef BIG\n  "+call("640")+"\n#endif\n", max(b.isBig, 640)
	}
	p.files[unit] += text
	for i, threads := range []int{b.usual, b.isBig} {
		at := p.launched[[2]string{unit, projectOptions[i]}]
		at[kernel] = max(at[kernel], threads)
	}
}

func generateProject(seed int) *generatedProject {
	p := &generatedProject{Rand: rand.New(rand.NewPCG(uint64(seed), 19)), files: map[string]string{}, launched: map[[2]string]map[string]int{}}
	p.files["shared.cuh"] = `#pragma once
#ifdef BIG
#define OPTIONAL 768
#else
#define OPTIONAL 32
struct Small { float value; };
#endif
constexpr int fixed = 96;
static ` + dots("shared") + "template <class T> " + dots("typed") + `__global__ void linked(float*, const float*, int);
template <class F> __global__ void each(F f) { f(threadIdx.x); }
template <class F> static void forall(dim3 block, F f) { each<<<1, block>>>(f); }
`
	for _, unit := range []string{"a", "b"} {
		for _, option := range projectOptions {
			p.launched[[2]string{unit + ".cu", option}] = map[string]int{}
		}
		file := unit + ".cu"
		p.files[file] = "#include \"shared.cuh\"\n" + map[string]string{"a": dots("linked")}[unit] + "static " + dots("own") +
			"#ifndef BIG\ntemplate __global__ void typed<Small>(float*, const float*, int);\n#endif\nvoid " + unit + "(float* p, int n) {\n"
		for _, kernel := range []string{"own", "shared", "linked", "typed<float>", "typed<char>"} {
			if unit == "a" || p.IntN(2) == 0 {
				p.launch(file, kernel, func(block string) string { return kernel + "<<<1, " + block + ">>>(p, p, n);" })
			}
		}
		for i := range 2 {
			p.launch(file, fmt.Sprintf("each<%s(float*, int)::{lambda(int)#%d}>", unit, i+1), func(block string) string {
				return "forall(" + block + ", [=] __device__(int i) { float s = 0; for (int r = 0; r < n; r++) s += p[(long)r * n + i] * p[r]; p[i] = s; });"
			})
		}
		p.files[file] += "}\n"
	}
	return p
}

// everyBuild compiles each unit in each configuration for each target.
func (w workbench) everyBuild() map[[3]string]*compile.Module {
	built, mu, building := map[[3]string]*compile.Module{}, sync.Mutex{}, sync.WaitGroup{}
	pool, err := compile.NewPool(compile.Options{})
	w.must(err)
	for _, unit := range []string{"a.cu", "b.cu"} {
		for _, option := range projectOptions {
			for _, target := range projectTargets {
				building.Go(func() {
					arch, _ := gpu.Lookup(target)
					u, err := pool.Open(w.t.Context(), compile.Spec{Input: compile.Input{Source: unit, Dir: w.dir, Flags: append([]string{option}, nvccFlags...)}, Arch: arch})
					mu.Lock()
					defer mu.Unlock()
					if err != nil {
						w.t.Errorf("with %s for %s: %v", option, target, err)
						return
					}
					built[[3]string{unit, option, target}] = u.Baseline
				})
			}
		}
	}
	building.Wait()
	return built
}

// Only one configuration is known to tune. In every one, all still compiles, each launch that fitted still does, and
// each kernel that was not tuned keeps its code.
func TestAPatchHarmsNoBuildOfAProject(t *testing.T) {
	testenv.Tool(t, "nvcc")
	written := 0
	for seed := range *projectSeeds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			w, p := newWorkbench(t, "nvcc"), generateProject(seed)
			for name, text := range p.files {
				testenv.Write(t, w.dir, name, text)
			}
			const command = "nvcc --extended-lambda -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90 -c "
			w.listBuild(command+"a.cu", command+"b.cu")
			before, winners := w.everyBuild(), bounds{}
			for _, k := range before[[3]string{"a.cu", "-UBIG", "sm_90"}].Kernels {
				if p.IntN(4) > 0 {
					winners[k.Name] = []string{"128,1", "128,12", "256,6", "1024,1"}[p.IntN(4)]
				}
			}
			w.win(filepath.Join(w.dir, "a.cu"), "sm_90", winners, fromProgram)
			var out strings.Builder
			if status := tune(t.Context(), []string{"apply", "--db", w.db, "--write"}, &out, &out); status > 1 {
				t.Errorf("status %d", status)
			}
			for at, m := range w.everyBuild() {
				written += p.compare(t, at, before[at], m, winners)
			}
			if t.Failed() {
				t.Log(out.String(), p.files, slices.Sorted(maps.Keys(winners)))
			}
		})
	}
	if written == 0 {
		t.Error("no winner was written")
	}
}

// compare counts the kernels of a build that have another bound.
func (p *generatedProject) compare(t *testing.T, at [3]string, before, after *compile.Module, winners bounds) (changed int) {
	arch, _ := gpu.Lookup(at[2])
	for _, was := range before.Kernels {
		now, block := after.Kernel(was.Signature), p.launched[[2]string{at[0], at[1]}][was.Name]
		if was.Name == "linked" {
			block = max(block, p.launched[[2]string{"b.cu", at[1]}][was.Name])
		}
		tuned := winners[was.Name] != "" && at[2] == "sm_90" && (at[0] == "a.cu" || was.Name != "own")
		switch {
		case now == nil || !tuned && (now.CodeHash != was.CodeHash || now.Bound != was.Bound):
			t.Errorf("%s: %s, which was not tuned, is now %+v", at, was.Name, now)
		case guard.MostThreads(arch, now.Bound, now.Resources) < min(block, guard.MostThreads(arch, was.Bound, was.Resources)):
			t.Errorf("%s: %s is launched with %d threads, and now has %s", at, was.Name, block, now.Bound)
		case now.Bound != was.Bound:
			changed++
		}
	}
	return changed
}
