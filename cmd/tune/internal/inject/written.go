package inject

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// anyGraph is the symbol under which the launches of whole graphs are counted.
const anyGraph = "(graph)"

// Written is what one launch wrote, in each process that made it. See src/written.c.
type Written struct {
	// Contents and Changes each have a digest for each allocation that changed, in rising order.
	Contents, Changes []uint64
	// Partial is set if some of the memory was only sampled.
	Partial   bool
	Processes int
}

// Watches gives the launches of a kernel at which its output is compared: the first, since one that is repeated changes nothing,
// and the last in the window, which shows what the launches between have led to in the memory that it changes.
// For a node, that is the launch of its graph.
func (w Window) Watches(k *Kernel) (watches []Request) {
	var before int64 // the launches of one process, up to the end of a step
	for i, step := range k.Steps {
		if before += min(step.Count, max(before/4, 1)); i == 0 || step.End <= w.end && (i+1 == len(k.Steps) || k.Steps[i+1].End > w.end) {
			r := Request{Symbol: k.Symbol, Image: k.Image, Skip: before - 1}
			if step.GraphLaunch > 0 {
				r = Request{Symbol: anyGraph, Skip: step.GraphLaunch - 1}
			}
			r.Name = fmt.Sprintf("%x", xxhash.Sum64String(fmt.Sprint(r)))
			watches = append(watches, r)
		}
	}
	return watches
}

func readWritten(paths []string) (map[string]Written, error) {
	all := map[string]Written{}
	sorted := func(a, b []uint64) []uint64 { return slices.Sorted(slices.Values(slices.Concat(a, b))) }
	for _, path := range paths {
		var w Written
		text, err := os.ReadFile(path)
		if err = cmp.Or(err, json.Unmarshal(text, &w)); err != nil {
			return nil, fmt.Errorf("read %s: %w", path, err)
		}
		name, _, _ := strings.Cut(filepath.Base(path), ".")
		others := all[name]
		all[name] = Written{sorted(others.Contents, w.Contents), sorted(others.Changes, w.Changes), others.Partial || w.Partial, others.Processes + 1}
	}
	return all, nil
}
