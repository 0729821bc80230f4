package report

import (
	"slices"
	"testing"

	"lbtune/results"
)

func TestLambdaIsNamedByWhereItIsWritten(t *testing.T) {
	lambda := func(kernel, file string, line int) results.Study {
		return results.Study{Kernel: kernel, Defined: results.Place{File: "/lib/forall.h", Line: 1}, Lambda: results.Place{File: file, Line: line}}
	}
	var got []string
	for _, v := range viewsOf([]results.Study{
		lambda("each<main::{lambda(int)#1}>", "/p/main.cu", 7),
		lambda("each<main::{lambda(int)#2}>", "/p/main.cu", 9),
		lambda("run<128, Solver<float, 2>::step(void (*)(int)) const::{lambda(int)#1}, int>", "/p/a/step.cu", 3),
		lambda("each<unnamed>", "/p/b/step.cu", 3),
		lambda("each<f()::{lambda()#1}>", "/p/twice.cu", 5),
		lambda("sum<f()::{lambda()#1}>", "/p/twice.cu", 5),
	}) {
		got = append(got, v.name+" at "+v.place)
	}
	want := []string{
		"lambda in main at main.cu:7", "lambda in main at main.cu:9", "lambda in Solver<float, 2>::step at a/step.cu:3", "lambda at b/step.cu:3",
		"each<f()::{lambda()#1}> at twice.cu:5", "sum<f()::{lambda()#1}> at twice.cu:5",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%q\nwant\n%q", got, want)
	}
}
