package check

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf16"

	"lbtune/internal/jsonout"
)

// object is a part of a SARIF document, which is only ever written.
type object = map[string]any

// WriteSARIF prints the findings that are not accepted, and the kernels to retune, as SARIF 2.1.0.
// Paths below the working directory are relative to it, which is what code scanning expects of a checkout.
func (r *Report) WriteSARIF(w io.Writer) error {
	descriptions, results, notifications := []object{}, []object{}, []object{}
	for _, rule := range rules {
		descriptions = append(descriptions, object{"id": rule.kind, "shortDescription": object{"text": rule.summary},
			"defaultConfiguration": object{"level": rule.level}})
	}
	// Code scanning takes results with one rule and one line for one alert, so each line has one result of a kind.
	hashes := lineHashes{}
	for _, line := range r.byLine() {
		texts := map[Kind][]string{}
		for _, k := range line {
			for _, f := range k.open() {
				texts[f.Kind] = append(texts[f.Kind], fmt.Sprintf("%s: %s. Cure: %s.", k.subjectLine(), f.Detail, f.Cure))
			}
		}
		for _, rule := range rules {
			if texts[rule.kind] != nil {
				results = append(results, line[0].sarifResult(rule.kind, texts[rule.kind], hashes))
			}
		}
	}
	stale := slices.DeleteFunc(slices.Clone(r.Kernels), func(k *Kernel) bool { return k.Drift == nil || k.Drift.Verdict != Retune })
	for _, line := range groupByLine(stale) {
		var texts []string
		for _, k := range line {
			texts = append(texts, fmt.Sprintf("%s: %s: %s. Run: %s", k.subjectLine(), k.Drift.Reason, k.movement(), k.Drift.Command))
		}
		results = append(results, line[0].sarifResult(Kind(Retune), texts, hashes))
	}
	for _, warning := range r.Warnings {
		notifications = append(notifications, object{"level": "warning", "message": object{"text": warning}})
	}
	return jsonout.Write(w, object{
		"$schema": "https://json.schemastore.org/sarif-2.1.0.json",
		"version": "2.1.0",
		"runs": []object{{
			"tool":        object{"driver": object{"name": "lbtune", "rules": descriptions}},
			"invocations": []object{{"executionSuccessful": !r.Incomplete, "toolExecutionNotifications": notifications}},
			"results":     results,
		}},
	})
}

func (k *Kernel) sarifResult(kind Kind, texts []string, hashes lineHashes) object {
	const most = 20
	if len(texts) > most {
		texts = append(texts[:most], fmt.Sprintf("And %d more, which --format json lists.", len(texts)-most))
	}
	location := url.URL{Path: display(k.File)}
	if filepath.IsAbs(location.Path) {
		location.Scheme = "file"
	}
	i := slices.IndexFunc(rules, func(r rule) bool { return r.kind == kind })
	return object{
		"ruleId": kind, "ruleIndex": i, "level": rules[i].level,
		"message": object{"text": strings.Join(texts, "\n")},
		"locations": []object{{"physicalLocation": object{
			"artifactLocation": object{"uri": location.String()},
			"region":           object{"startLine": max(k.Line, 1)},
		}}},
		"partialFingerprints": object{
			"primaryLocationLineHash": hashes.of(k.File, max(k.Line, 1)),
			"kernelAndArch/v1":        fmt.Sprintf("%.8x", sha256.Sum256([]byte(k.Name+" "+k.Arch))),
		},
	}
}

// lineHashes holds, by file, the fingerprint of each line.
type lineHashes map[string][]string

func (h lineHashes) of(file string, line int) string {
	if _, ok := h[file]; !ok {
		text, _ := os.ReadFile(file) // a #line directive can name a file that is not there
		h[file] = hashLines(string(text))
	}
	if line > len(h[file]) {
		return fmt.Sprintf("%x:1", line)
	}
	return h[file][line-1]
}

// hashLines gives the fingerprints that GitHub's upload action computes, which warns of any other: for each line, a
// polynomial hash of the 100 UTF-16 units from its start, less spaces and tabs, and how often that hash has been seen.
// So a result keeps its identity when lines are added above it.
func hashLines(text string) []string {
	const window, base, endOfFile = 100, 37, 0xffff
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n", " ", "", "\t", "").Replace(text)
	units := append(utf16.Encode([]rune(text)), endOfFile)
	var hashes []string
	seen := map[uint64]int{}
	for start := range units {
		if start > 0 && units[start-1] != '\n' {
			continue
		}
		var hash uint64
		for i := start; i < start+window; i++ {
			if hash *= base; i < len(units) {
				hash += uint64(units[i])
			}
		}
		seen[hash]++
		hashes = append(hashes, fmt.Sprintf("%x:%d", hash, seen[hash]))
	}
	return hashes
}
