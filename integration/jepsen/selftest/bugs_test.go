package main

import (
	"go/parser"
	"go/token"
	"testing"

	"github.com/rangestore/rangestore/integration/jepsen/internal/report"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
)

const moduleRoot = "../../.."

func TestEveryBugStillFitsTheSource(t *testing.T) {
	for _, b := range bugs {
		source, err := b.plant(moduleRoot)
		if err == nil {
			_, err = parser.ParseFile(token.NewFileSet(), b.file, source, 0)
		}
		if err != nil {
			t.Errorf("%s: %v", b.name, err)
		}
	}
}

func TestABugNeedsExactlyOnePlace(t *testing.T) {
	for _, text := range []string{"no such text", "github.com"} {
		if _, err := (bug{file: "go.mod", correct: text}).plant(moduleRoot); err == nil {
			t.Errorf("a bug was planted at %q", text)
		}
	}
}

func TestOnlyTheExpectedViolationCatchesABug(t *testing.T) {
	b := bug{workload: "counter", guarantee: verdict.Durable}
	r := report.Run{Findings: []verdict.Finding{
		{Checker: "counter", Guarantee: verdict.Durable, Status: verdict.Unproven},
		{Checker: "counter", Guarantee: verdict.AtMostOnce, Status: verdict.Violated},
		{Checker: "runner", Guarantee: verdict.Durable, Status: verdict.Violated},
	}}
	if f, ok := b.caughtBy(r); ok {
		t.Errorf("caught by %+v", f)
	}
	r.Findings[0].Status = verdict.Violated
	if _, ok := b.caughtBy(r); !ok {
		t.Error("not caught")
	}
}
