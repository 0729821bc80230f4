package main

import (
	"testing"

	"lbtune/internal/testenv"
)

func TestAPatchedHeaderStillCompilesInOtherUnits(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	testenv.Write(t, w.dir, "own.cuh", "#pragma once\nstruct Own {};\n")
	testenv.Write(t, w.dir, "ops.cuh", "#include \"own.cuh\"\nnamespace phys { struct Square {}; }\nstruct Cube {};\nenum Power { fourth };\n")
	header := testenv.Write(t, w.dir, "k.cuh", "#include \"own.cuh\"\ntemplate <class Op> __global__ void k(int* x) { *x = 1; }\ntemplate <auto P> __global__ void p(int* x) { *x = P; }\n")
	source := testenv.Write(t, w.dir, "a.cu", `#include "ops.cuh"
#include "k.cuh"
template __global__ void k<phys::Square>(int*);
template __global__ void k<Cube>(int*);
template __global__ void k<Own>(int*);
template __global__ void k<float4>(int*);
template __global__ void p<fourth>(int*);
`)
	w.win(source, "sm_90", bounds{"k<phys::Square>": "128,1", "k<Cube>": "128,2", "k<Own>": "128,3", "k<float4>": "128,4", "p<(Power)0>": "128,5"})
	w.tune(0, "apply", "--write")
	wantAll(t, testenv.Read(t, header), "struct Cube;", "<Op, Own>", "<Op, float4>")
	other := testenv.Write(t, w.dir, "b.cu", "#include \"k.cuh\"\ntemplate __global__ void k<int>(int*);\n")
	if got := boundsOf(w.compiled(other, "sm_90")); got != "none" {
		t.Errorf("the other unit has the bounds %s", got)
	}
}

func TestAPatchedLambdaStillCompilesForTheCPU(t *testing.T) {
	w := newWorkbench(t, "nvcc", "g++")
	testenv.Write(t, w.dir, "each.cuh", "#define BS 128\n"+sharedKernel)
	testenv.Write(t, w.dir, "forall.h", `#ifndef FORALL_H
#define FORALL_H
#ifdef __CUDACC__
#include "each.cuh"
#else
#define __device__
template <class F> void forall(F f) { f(0); }
#endif
#endif
`)
	source := testenv.Write(t, w.dir, "k.cu", "#include \"forall.h\"\nvoid run(int* x) { forall([=] __device__(int i) { x[i] = 1; }); }\n")
	w.win(source, "sm_90", bounds{"each<run(int*)::{lambda(int)#1}>": "128,1"})
	w.tune(0, "apply", "--write")
	testenv.Build(t, "g++", "-c", "-xc++", source)
	if again, _ := w.tune(0, "apply"); again != "" {
		t.Errorf("a second patch:\n%s", again)
	}
}
