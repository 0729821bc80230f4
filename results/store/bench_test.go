package store

import (
	"fmt"
	"io"
	"runtime"
	"syscall"
	"testing"
	"time"

	"lbtune/results"
	"lbtune/results/report"
)

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkReport does what `tune report` does: it opens a database, loads it and prints it. The
// studies are joint searches of 10,000 candidates, or exhaustive sweeps of 100.
func BenchmarkReport(b *testing.B) {
	for _, size := range []struct{ studies, each int }{{1, 10_000}, {10, 10_000}, {100, 100}, {1000, 100}} {
		b.Run(fmt.Sprintf("%dx%d", size.studies, size.each), func(b *testing.B) {
			s := fresh(b)
			for i := range size.studies {
				grow(b, s, newStudy(fmt.Sprint("kernel", i)), size.each)
			}
			check(b, s.Close())
			for _, format := range []report.Format{report.Table, report.JSON, report.CSV} {
				b.Run(string(format), func(b *testing.B) { benchmarkReport(b, s.path, format) })
			}
		})
	}
}

func benchmarkReport(b *testing.B, path string, format report.Format) {
	var studies []results.Study
	start := cpuTime(b)
	for b.Loop() {
		s, err := OpenExisting(b.Context(), path)
		check(b, err)
		studies, err = s.Studies(b.Context(), Filter{})
		check(b, err)
		check(b, report.Write(io.Discard, studies, report.Options{Format: format}))
		check(b, s.Close())
	}
	b.ReportMetric((cpuTime(b)-start).Seconds()/float64(b.N), "cpu-s/op")
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	runtime.KeepAlive(studies)
	b.ReportMetric(float64(memory.HeapAlloc)/1e6, "live-MB")
}

// BenchmarkCommit stores one candidate a transaction, under each journal.
func BenchmarkCommit(b *testing.B) {
	for _, journal := range []string{"local", "network"} {
		b.Run(journal, func(b *testing.B) {
			if journal == "network" {
				set(b, &localFileSystems, nil)
			}
			s, study := fresh(b), newStudy("k")
			check(b, s.SaveStudy(b.Context(), study))
			for b.Loop() {
				check(b, s.SaveCandidates(b.Context(), study.ID, newCandidate(1)))
			}
		})
	}
}
