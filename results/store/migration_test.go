package store

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"testing"

	"golang.org/x/sync/errgroup"

	"lbtune/internal/testenv"
	"lbtune/results"
)

// restore makes a database from a dump.
func restore(t *testing.T, dump string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "tune.db")
	check(t, rawSQL(t, path, testenv.Read(t, dump)).Close())
	return path
}

func readerAt(t *testing.T, path string) *Store {
	t.Helper()
	s, err := OpenExisting(t.Context(), path)
	check(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

// everyValue gives the rows of every table, in the columns that the database like has.
func everyValue(t *testing.T, s, like *Store) (rows []string) {
	t.Helper()
	for _, statement := range query(t, like, `SELECT 'SELECT ' || group_concat('quote(' || c.name || ')') || ' FROM ' || m.name
		FROM sqlite_master m, pragma_table_info(m.name) c GROUP BY m.name`) {
		rows = append(rows, query(t, s, statement)...)
	}
	return rows
}

// earlierDumps has a database of each earlier version.
var earlierDumps = []string{"testdata/version1.sql", "../../testdata/released/database.sql", "../../testdata/released/second/database.sql"}

func TestEveryEarlierVersionHasADump(t *testing.T) {
	dumped := map[string]bool{}
	for _, dump := range earlierDumps {
		dumped[pragma(t, readerAt(t, restore(t, dump)), "user_version")] = true
	}
	for version := 1; version < schemaVersion; version++ {
		if !dumped[strconv.Itoa(version)] {
			t.Errorf("there is no dump of version %d", version)
		}
	}
}

func TestEarlierVersionsAreReadAndMergedUntouched(t *testing.T) {
	for _, dump := range earlierDumps {
		path := restore(t, dump)
		check(t, os.Chmod(path, 0o444))
		before, _ := os.ReadFile(path)
		old, into := readerAt(t, path), fresh(t)
		studies := all(t, old)
		merge(t, into, old, Merged{Added: len(studies)})
		for _, study := range studies {
			wantSameStudy(t, into, old, study.Key)
		}
		if after, _ := os.ReadFile(path); len(studies) == 0 || !bytes.Equal(before, after) {
			t.Errorf("%s: read %d studies, or changed the file", dump, len(studies))
		}
	}
}

func TestUpgradeByManyAtOnceLosesNothing(t *testing.T) {
	for _, dump := range earlierDumps {
		old, path := readerAt(t, restore(t, dump)), restore(t, dump)
		var group errgroup.Group
		for range 6 {
			group.Go(func() error {
				s, err := Open(t.Context(), path)
				if err != nil {
					return err
				}
				return s.Close()
			})
		}
		check(t, group.Wait())
		upgraded := readerAt(t, path)
		if got, want := everyValue(t, upgraded, old), everyValue(t, old, old); len(want) == 0 || !slices.Equal(got, want) {
			t.Errorf("%s: got\n%q\nwant\n%q", dump, got, want)
		}
		if pragma(t, upgraded, "user_version") != strconv.Itoa(schemaVersion) || !reflect.DeepEqual(all(t, upgraded), all(t, old)) {
			t.Errorf("%s is not upgraded, or reads differently", dump)
		}
	}
}

func TestPathsAreStoredRelativeToTheProject(t *testing.T) {
	path := restore(t, earlierDumps[0])
	reader, s, study := readerAt(t, path), openAt(t, path), newStudy("k") // the reader saw version 1
	study.Build = results.Build{Root: "/p", Source: "/p/src/k.cu", Dir: "/p", Link: []results.LinkedUnit{{Source: "/p/b.cu", Dir: "/p2"}}}
	study.Defined, study.Lambda = results.Place{File: "/usr/include/for_each.h", Line: 3}, results.Place{File: "/p/src/k.cu", Line: 9}
	check(t, s.SaveStudy(t.Context(), study))
	want := `src/k.cu . /usr/include/for_each.h src/k.cu [{"source":"b.cu","dir":"/p2","flags":null}]`
	if got := query(t, s, "SELECT source, dir, defined_file, lambda_file, link FROM studies WHERE id = 2"); got[0] != want {
		t.Errorf("stored %s, want %s", got[0], want)
	}
	got := all(t, reader)[1]
	if study.Updated = got.Updated; !reflect.DeepEqual(&got, study) || got.Build.Link[0].Source != "/p/b.cu" {
		t.Errorf("got\n%+v\nwant\n%+v", got, study)
	}
}
