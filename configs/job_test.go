package configs

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/testenv"
)

// loadText loads a job from a folder that holds k.cu and the given pairs of name and content.
func loadText(t testing.TB, text string, files ...string) (*Job, error) {
	t.Helper()
	dir := t.TempDir()
	for file := range slices.Chunk(append(files, "k.cu", ""), 2) {
		testenv.Write(t, dir, file[0], file[1])
	}
	return Load(testenv.Write(t, dir, "job.yaml", text))
}

func mustLoad(t testing.TB, text string, files ...string) (*Job, []Workload) {
	t.Helper()
	job, err := loadText(t, text, files...)
	if err != nil {
		t.Fatal(err)
	}
	workloads, err := job.Workloads(nil)
	if err != nil {
		t.Fatal(err)
	}
	return job, workloads
}

func wantRefusal(t *testing.T, err error, want string) {
	t.Helper()
	if !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want bad input with %q", err, want)
	}
}

const fullJob = `source: k.cu
kernel: "scan<int, 4>"
flags: -O3 -DNAME='a b'
arch: SM_90, sm_80
max_threads: [256, 512-1024:512]
min-blocks: 0,2-3
tolerance: 1e-4
params:
  TILE: [32, 64, 2048]
  UNROLL: {values: 1-4, default: 2}
vars: {threads: TILE * 2}
constraints: [TILE % UNROLL == 0]
workloads:
  - &small
    name: small
    vars: {n: 1000}
    block: threads
    grid: (n + threads - 1) / threads
    shared_bytes: TILE * 4
    args:
      - {name: x, type: half, count: n, fill: random}
    symbols:
      - {name: scale, type: float, value: 0.5f}
  - <<: *small
    name: large
    weight: 3
    vars: {n: 1 << 20}
    cooperative: yes
    tolerance: {absolute: 0.5}
`

func TestLoad(t *testing.T) {
	job, w := mustLoad(t, fullJob)
	got := fmt.Sprintf("%s %q %v %v %v %v", job.Kernel, job.Flags, job.Arch, job.MaxThreads, job.MinBlocks, job.Params)
	if want := `scan<int, 4> ["-O3" "-DNAME=a b"] [sm_90 sm_80] [256 512 1024] [0 2 3] [{TILE [32 64 2048] 32} {UNROLL [1 2 3 4] 2}]`; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if job.Source != filepath.Join(job.Dir, "k.cu") || w[0].Weight != 0.25 || w[1].Weight != 0.75 {
		t.Errorf("source %s, weights %g and %g", job.Source, w[0].Weight, w[1].Weight)
	}
	if *w[0].Tolerance != (Tolerance{1e-4, 1e-4}) || *w[1].Tolerance != (Tolerance{Absolute: 0.5}) {
		t.Errorf("tolerances %v and %v", w[0].Tolerance, w[1].Tolerance)
	}
	if w[1].Args[0].Count != 1<<20 || !slices.Equal(elements(t, w[1].Symbols[0]), []float64{0.5}) {
		t.Errorf("the merged workload is %+v", w[1])
	}
	var wire bytes.Buffer
	var received []Workload
	if err := gob.NewEncoder(&wire).Encode(w); err != nil || gob.NewDecoder(&wire).Decode(&received) != nil || !reflect.DeepEqual(received, w) {
		t.Errorf("workloads do not survive gob: %v", err)
	}
}

func TestParamsShapeTheLaunch(t *testing.T) {
	job, _ := mustLoad(t, fullJob)
	w, err := job.Workloads(map[string]int64{"TILE": 64})
	if want := (gpu.Launch{Block: gpu.Dim{128, 1, 1}, Grid: gpu.Dim{8192, 1, 1}, SharedBytes: 256, Cooperative: true}); err != nil || w[1].Launch != want {
		t.Fatalf("got %+v, %v", w, err)
	}
	for point, want := range map[[2]int64]bool{{64, 4}: true, {64, 3}: false, {2048, 1}: false} {
		if got, err := job.Allows(map[string]int64{"TILE": point[0], "UNROLL": point[1]}); got != want || err != nil {
			t.Errorf("Allows(%v) = %v, %v", point, got, err)
		}
	}
	_, err = job.Allows(map[string]int64{"UNROLL": 0})
	wantRefusal(t, err, "job.yaml:12: constraints: TILE % UNROLL == 0: division by zero (UNROLL=0)")
}

func TestOtherKindsOfWorkload(t *testing.T) {
	job, w := mustLoad(t, "workloads:\n- command: {build: make, run: ./a, pattern: '(\\d+) us', unit: us}")
	if want := (Command{Build: "make", Run: "./a", Pattern: `(\d+) us`, UnitMS: 1e-3, Dir: job.Dir}); *w[0].Command != want || !w[0].Runs() {
		t.Errorf("got %+v", w[0].Command)
	}
	if job, w = mustLoad(t, "source: k.cu\nworkloads: [capture: c]", "c/launch", ""); w[0].Capture != filepath.Join(job.Dir, "c") {
		t.Errorf("got %+v", w[0])
	}
	if _, w = mustLoad(t, "source: k.cu\nworkloads: [block: 16x8]"); w[0].Runs() || w[0].Launch.Block != (gpu.Dim{16, 8, 1}) {
		t.Errorf("got %+v", w[0])
	}
}

func digest(t *testing.T, text string, files ...string) string {
	t.Helper()
	job, _ := mustLoad(t, text, files...)
	d, err := job.Digest()
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestDigestFollowsMeaningNotSpelling(t *testing.T) {
	original := digest(t, fullJob)
	for _, same := range []string{
		"\ufeff# a comment\n\n" + strings.ReplaceAll(fullJob, "\n", "  \r\n"),
		"---\n" + strings.NewReplacer("1000", "10*100", "half", "Float16", "block:", "Block:").Replace(fullJob) + "---\n",
	} {
		if digest(t, same) != original {
			t.Errorf("the digest changed for:\n%s", same)
		}
	}
	for from, to := range map[string]string{"1000": "1001", "random": "normal", "TILE * 4": "96 + TILE", "== 0": "<= 1", "0.5f": "1", "weight: 3": "weight: 2", "1e-4": "0"} {
		if digest(t, strings.Replace(fullJob, from, to, 1)) == original {
			t.Errorf("the digest is the same with %s for %s", to, from)
		}
	}
	job := argJob("{type: int8, file: d}")
	if a := digest(t, job, "d", "abc"); a != digest(t, job, "d", "abc") || a == digest(t, job, "d", "abd") {
		t.Error("the digest does not follow a data file's content")
	}
}

func TestBadJobs(t *testing.T) {
	const head = "source: k.cu\nworkloads:\n- block: 32\n"
	bomb := "a0: &a0 [1, 1]\n"
	doubling := "params: {P: 1}\nvars:\n  v0: P\n"
	for i := range 40 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
		doubling += fmt.Sprintf("  v%d: v%d + v%[2]d\n", i+1, i)
	}
	for _, c := range [][2]string{
		{"# nothing", "the job is empty"},
		{strings.Repeat("#\n", maxJobBytes), "larger than"},
		{bomb, "too large"},
		{"a: &a [*a]", "too deep"},
		{doubling, "too long"},
		{"source: k.cu\nworkloads:\n\t- block: 1", "job.yaml:3: this is not valid YAML"},
		{"a:\n\t- 1", "not tabs"},
		{"source:\u00a0k.cu\nkernel: k", "no-break"},
		{head + "---\n" + head, "job.yaml:5: a second job"},
		{"version: 2\nnovelty: 1", "upgrade"},
		{"source: gone.cu", "gone.cu: no such file"},
		{"workloads: [block: 1]", "source is missing"},
		{head + "kernal: k", `job.yaml:4: unknown key "kernal" in the job; did you mean kernel?`},
		{head + "  block: 64", "job.yaml:4: block is already given on line 3"},
		{head + "  BLOCK: 64", "already given"},
		{head + "  grid: 1 / 2", "rounds down"},
		{head + "  grid: [1, 70000]", "too large"},
		{head + "  grid: [1, 1, 1, 1]", "one to three"},
		{head + "  grid: [min(1, 2)]", "put quotes"},
		{head + "  vars: {rows: 1}\n  grid: row", "job.yaml:5: grid: row: row is not defined; did you mean rows?"},
		{head + "  vars: {n: 4,096}", "cannot name a variable"},
		{head + "  args: [{type: int, value: 1}]", "grid is missing"},
		{head + "  weight: 0", "positive share"},
		{head + "  weight: nan", "from 0 up"},
		{head + "  capture: k.cu", "block does not apply"},
		{head + "  command: {run: a, pattern: 'ms'}", "no group"},
		{head + "  command: {run: a, pattern: '(.)', unit: h}", "unit"},
		{head + "- command: {run: a, pattern: '(.)'}", "cannot be weighed"},
		{head + "- {block: 1, name: workload1}", "two workloads"},
		{head + "arch: sm_13", "unknown architecture"},
		{head + "macro: a b", "identifier"},
		{head + "max_threads: 0", "starts at 1"},
		{head + "params: {A: []}", "no values"},
		{head + "params: {A: {values: [1], default: 2}}", "not among"},
		{head + "params: {A: 1}\nvars: {A: 2}", "already one of the params"},
		{head + "params: {A: [1, 2]}\nconstraints: A > 1", "the baseline (A=1) breaks"},
		{head + "params: {A: 1}\nconstraints:\n- !A", "as a tag"},
		{head + "params: {A: 1}\nconstraints:\n- ! A", "as a tag"},
		{"params: {A: 1}\n" + argJob("{type: int, count: A}"), "count depends on A"},
	} {
		_, err := loadText(t, c[0])
		wantRefusal(t, err, c[1])
	}
	_, err := Load(filepath.Join(t.TempDir(), "gone.yaml"))
	wantRefusal(t, err, "gone.yaml")
}

func TestParseList(t *testing.T) {
	if got, err := ParseList("8, 1,2,4 - 6,5,64-130:32"); err != nil || !slices.Equal(got, []int{1, 2, 4, 5, 6, 8, 64, 96, 128}) {
		t.Errorf("got %v, %v", got, err)
	}
	for text, want := range map[string]string{"": "neither", "-1": "neither", "1,024": "neither", "1-4:0": "neither", "8-4": "backwards", "1-999999": "more than"} {
		_, err := ParseList(text)
		wantRefusal(t, err, want)
	}
}

func FuzzJob(f *testing.F) {
	f.Add(fullJob)
	f.Add(argJob("{fields: [{type: float4, value: [1, 2, 3, 4]}], align: 32}, {type: int, values: [1], count: 4}, {file: k.cu, type: i8}"))
	dir := f.TempDir()
	testenv.Write(f, dir, "k.cu", "data")
	f.Fuzz(func(t *testing.T, text string) {
		doc := &document{path: "job.yaml", dir: dir}
		job := readJob(doc.parse([]byte(text)))
		err := doc.err
		if err == nil {
			err = job.checkDefaults()
		}
		if err != nil && (!fault.IsInput(err) || !strings.HasPrefix(err.Error(), "job.yaml:")) {
			t.Errorf("the error has no place: %v", err)
		}
	})
}

func BenchmarkAllows(b *testing.B) {
	job, _ := mustLoad(b, fullJob)
	params := job.Defaults()
	for b.Loop() {
		if ok, err := job.Allows(params); !ok {
			b.Fatal(err)
		}
	}
}
