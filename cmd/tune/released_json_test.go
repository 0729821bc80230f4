package main

import (
	"database/sql"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"lbtune/internal/testenv"
)

func releasedFile(t *testing.T, name string) string {
	return testenv.Read(t, filepath.Join(testenv.Root(t), "testdata", "released", name))
}

// anObject and aList stand for a container, whose members are visited on their own.
type (
	anObject struct{}
	aList    struct{}
)

// eachValue visits each value of a JSON document. index spells a list's subscript.
func eachValue(t *testing.T, document string, index func(int) string, visit func(path string, value any)) {
	t.Helper()
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			visit(path, anObject{})
			for key, member := range value {
				walk(path+"."+key, member)
			}
		case []any:
			visit(path, aList{})
			for i, element := range value {
				walk(path+index(i), element)
			}
		default:
			visit(path, value)
		}
	}
	var root any
	if err := json.Unmarshal([]byte(document), &root); err != nil {
		t.Fatalf("%v in\n%s", err, document)
	}
	walk("", root)
}

// releasedWorkbench has a database that a release wrote.
func releasedWorkbench(t *testing.T, dump string) workbench {
	w := newWorkbench(t)
	db, err := sql.Open("sqlite3", w.db)
	w.must(err)
	_, err = db.Exec(releasedFile(t, dump))
	w.must(err)
	w.must(db.Close())
	return w
}

func TestReleasedDatabaseGivesEveryReleasedValue(t *testing.T) {
	t.Run("first", func(t *testing.T) { wantReleasedValues(t, "") })
	t.Run("second", func(t *testing.T) { wantReleasedValues(t, "second/") })
}

// wantReleasedValues compares today's reports of the database in a folder of testdata/released with that release's own.
func wantReleasedValues(t *testing.T, folder string) {
	w := releasedWorkbench(t, folder+"database.sql")
	values := func(document string) map[string]any {
		found := map[string]any{}
		eachValue(t, document, func(i int) string { return fmt.Sprint([]int{i}) }, func(path string, value any) { found[path] = value })
		return found
	}
	rows := func(text string) [][]string {
		records, err := csv.NewReader(strings.NewReader(text)).ReadAll()
		w.must(err)
		return records
	}
	for _, stage := range []string{"as it is", "upgraded"} {
		out, _ := w.tune(0, "report", "--all", "--format=json")
		today := values(out)
		for path, want := range values(releasedFile(t, folder+"report.json")) {
			if got, ok := today[path]; !ok || got != want {
				t.Errorf("%s: %s is %v (present: %t), and was %v", stage, path, got, ok, want)
			}
		}
		out, _ = w.tune(0, "report", "--all", "--format=csv")
		startsWith := func(got, want []string) bool { return len(got) >= len(want) && slices.Equal(got[:len(want)], want) }
		if !slices.EqualFunc(rows(out), rows(releasedFile(t, folder+"report.csv")), startsWith) {
			t.Errorf("%s: the CSV's columns may only be added to, at the end:\n%s", stage, out)
		}
		w.tune(0, "merge", w.db)
	}
}

// spilling has a loop, spills and uniform values, so that each optional part of the JSON is there.
const spilling = `__global__ void __launch_bounds__(BOUND) k(float* p, int n) {
  float v[40], s = 0;
#pragma unroll
  for (int i = 0; i < 40; i++) v[i] = p[i * n + threadIdx.x];
#pragma unroll 1
  for (int r = 0; r < n; r++)
#pragma unroll
    for (int i = 0; i < 40; i++) v[i] = v[i] * v[(i + 3) % 40] + p[r];
#pragma unroll
  for (int i = 0; i < 40; i++) s += v[i];
  p[threadIdx.x] = s;
}
`

// The keys of `tune report`, which `run` and `app` print too, are held by the test above.
func TestReleasedJSONKeysRemain(t *testing.T) {
	w := newWorkbench(t, "nvcc", "nvdisasm")
	var today []string
	run := func(name, line string) {
		var out, errs strings.Builder
		if status := tune(t.Context(), strings.Fields(line), &out, &errs); status > 1 {
			t.Fatalf("tune %s: status %d\n%s", line, status, &errs)
		}
		if name == "" {
			return
		}
		eachValue(t, out.String(), func(int) string { return "[]" }, func(path string, value any) {
			if today = append(today, name+path); value != nil {
				today = append(today, fmt.Sprintf("%s%s %T", name, path, value))
			}
		})
	}
	root := testenv.Root(t)
	t.Chdir(w.dir)
	write := func(bound string) { testenv.Write(t, ".", "k.cu", strings.Replace(spilling, "BOUND", bound, 1)) }

	write("256, 8")
	run("check", "check k.cu --arch=sm_90 --block=256 --format=json")
	run("sarif", "check k.cu --arch=sm_90 --block=256 --format=sarif")
	run("explain", "explain k.cu --arch=sm_90 --block=256 --format=json")
	run("", "check k.cu --arch=sm_90 --lock=tune.lock --update")
	run("check", "check --lock=tune.lock --format=json")
	write("256")
	run("check", "check --lock=tune.lock --format=json")
	run("explain", "explain k.cu --arch=sm_90 --block=256 --format=json")
	run("", "run k.cu --arch=sm_90 --block=256 --max-threads=256 --min-blocks=8 --compile-only")
	run("export", "export --bound=256,8 --format=json")
	out, _ := w.tune(0, "report", "--format=json")
	s := decodeReport(t, out)[0]
	run("diff", fmt.Sprint("diff --format=json ", s.row(t, "baseline").ID, s.row(t, "256,8").ID))

	t.Chdir(root)
	wantReleased(t, "json.txt", today)
}
