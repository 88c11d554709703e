// Package verdicttest helps to test checkers.
package verdicttest

import (
	"strings"
	"testing"

	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
)

// Violated fails the test unless the findings blame exactly the guarantees in
// want, such as "G1 G2", in that order.
func Violated(t *testing.T, findings []verdict.Finding, want string) {
	t.Helper()
	var got []string
	for _, f := range findings {
		if f.Status == verdict.Violated {
			got = append(got, string(f.Guarantee))
		}
	}
	if strings.Join(got, " ") != want {
		t.Errorf("violated %v, want [%s]: %+v", got, want, findings)
	}
}

// All fails the test unless there are findings, and all have this status.
func All(t *testing.T, findings []verdict.Finding, want verdict.Status) {
	t.Helper()
	if len(findings) == 0 {
		t.Error("no findings")
	}
	for _, f := range findings {
		if f.Status != want {
			t.Errorf("want %s: %+v", want, f)
		}
	}
}
