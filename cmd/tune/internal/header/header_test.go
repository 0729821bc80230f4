package header

import (
	"bytes"
	"strings"
	"testing"

	"lbtune/internal/fault"
)

const record = `// lbtune-record-1 {"macro":"M","kernel":"k","args":["T","Rest..."],"max_threads":"N","params":{"TILE":4},"targets":[{"arch":"compute_100f",` +
	`"own":["N","","2"],"bounds":[{"kernel":"k<int>","when":"true","max_threads":64,"min":2,"evidence":"a\nb\\"}]}]}` + "\n"

func TestAHeaderThatCannotBeMergedSaysWhy(t *testing.T) {
	for text, want := range map[string]string{
		"\n" + record[:len(record)/2]:                               "tuned.h:2: the record is damaged",
		recordPrefix + `{"macro":"M","targets":[{}]}`:               "tuned.h:1: the record is damaged",
		record + strings.Replace(record, "record-1", "record-3", 1): "tuned.h:2: this tune reads headers of versions 1 and 2",
		"<<<<<<< HEAD\n" + record:                                   "tuned.h:1: the header has a merge conflict",
		record + record:                                             "tuned.h:2: M has a second record",
		"#define MINE 1\n":                                          "would be lost",
	} {
		if _, err := parseHeader("tuned.h", []byte(text)); !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// Whatever reads as a header is written as one that reads back the same, with no text out of its place.
func FuzzHeaderRecords(f *testing.F) {
	f.Add(record)
	f.Add(strings.Replace(record, `"M"`, `"M\n<<<<<<< "`, 1))
	f.Add(recordPrefix + `{"macro":"M","otherwise":[{"if":"A","attribute":"B"},{}],"targets":[{"arch":"gfx942","bounds":[{"max_registers":40}]}]}` + "\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		set, err := parseHeader("tuned.h", []byte(text))
		if err != nil || len(set) == 0 {
			return
		}
		written, err := set.header()
		if err != nil {
			return
		}
		if set, err = parseHeader("tuned.h", written); err != nil {
			t.Fatalf("%v in:\n%s", err, written)
		}
		if again, _ := set.header(); !bytes.Equal(again, written) {
			t.Errorf("wrote:\n%s\nthen:\n%s", written, again)
		}
	})
}
