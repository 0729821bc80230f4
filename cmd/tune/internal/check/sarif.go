package check

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/url"
	"path/filepath"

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
	for _, k := range r.distinct() {
		for _, f := range k.open() {
			results = append(results, k.sarifResult(f.Kind, f.Detail+". Cure: "+f.Cure+"."))
		}
	}
	for _, k := range r.Kernels {
		if d := k.Drift; d != nil && d.Verdict == Retune {
			results = append(results, k.sarifResult(Kind(Retune), fmt.Sprintf("%s: %s. Run: %s", d.Reason, k.movement(), d.Command)))
		}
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

func (k *Kernel) sarifResult(kind Kind, text string) object {
	location := url.URL{Path: display(k.File)}
	if filepath.IsAbs(location.Path) {
		location.Scheme = "file"
	}
	i := ruleIndex(kind)
	return object{
		"ruleId": kind, "ruleIndex": i, "level": rules[i].level,
		"message": object{"text": k.subjectLine() + ": " + text},
		"locations": []object{{"physicalLocation": object{
			"artifactLocation": object{"uri": location.String()},
			"region":           object{"startLine": max(k.Line, 1)},
		}}},
		// One line can hold many instantiations, each for several architectures.
		"partialFingerprints": object{"kernelAndArch/v1": fmt.Sprintf("%.8x", sha256.Sum256([]byte(k.Name+" "+k.Arch)))},
	}
}
