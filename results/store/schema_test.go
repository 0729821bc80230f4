package store

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"lbtune/gpu"
	"lbtune/internal/testenv"
)

func openVersion1(t *testing.T) *Store {
	t.Helper()
	return openAt(t, restore(t, earlierDumps[0]))
}

// query gives each row as its values with spaces between.
func query(t *testing.T, s *Store, statement string) (lines []string) {
	t.Helper()
	rows, err := s.db.Query(statement)
	check(t, err)
	defer rows.Close()
	names, err := rows.Columns()
	check(t, err)
	for rows.Next() {
		values := make([]any, len(names))
		pointers := make([]any, len(names))
		for i := range values {
			pointers[i] = &values[i]
		}
		check(t, rows.Scan(pointers...))
		lines = append(lines, strings.TrimSpace(fmt.Sprintln(values...)))
	}
	check(t, rows.Err())
	return lines
}

func manual(t *testing.T) string {
	t.Helper()
	return testenv.Read(t, filepath.Join(testenv.Root(t), "docs", "reference.md"))
}

func TestVersion1IsReadAndWritten(t *testing.T) {
	s := openVersion1(t)
	study := all(t, s)[0]
	if w := study.Winner(); study.Kernel != "scale" || len(study.Candidates) != 3 || w.Bound != (gpu.Bound{MaxThreads: 256, MinResident: 1}) ||
		w.Params["TILE"] != 8 || w.Timings[0].Samples != 12 || study.Candidates[2].Resources != nil {
		t.Errorf("got %+v", study)
	}
	grow(t, s, &study, 1)
}

func TestDocumentedQueries(t *testing.T) {
	s := openVersion1(t)
	var got []string
	for _, match := range regexp.MustCompile("(?s)```sql\n(.*?)\n```").FindAllStringSubmatch(manual(t), -1) {
		got = append(got, strings.Join(query(t, s, match[1]), "; "))
	}
	if want := []string{"scale sm_90 256 1 2", "48 1 1; 32 1 2"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEveryColumnIsDocumented(t *testing.T) {
	text := manual(t)
	for _, name := range query(t, fresh(t), `SELECT c.name FROM sqlite_master m, pragma_table_info(m.name) c WHERE m.name NOT LIKE 'sqlite%'`) {
		if !strings.Contains(text, "`"+name+"`") {
			t.Errorf("docs/reference.md does not mention %s", name)
		}
	}
}

func TestEditedValueIsAnError(t *testing.T) {
	for column, value := range map[string]string{"registers": "many", "params": "{"} {
		s := openVersion1(t)
		_, err := s.db.Exec("UPDATE candidates SET "+column+" = ?", value)
		check(t, err)
		_, err = s.Studies(t.Context(), Filter{})
		wantError(t, err, 3, column)
	}
}
