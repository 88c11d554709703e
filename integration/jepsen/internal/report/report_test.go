package report

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
)

func TestOnlyFindingsThatAllHeldPass(t *testing.T) {
	for statuses, want := range map[string]bool{"": false, "held": true, "held held": true, "held unproven": false, "violated held": false, "held other": false} {
		var r Run
		for status := range strings.FieldsSeq(statuses) {
			r.Findings = append(r.Findings, verdict.Finding{Status: verdict.Status(status)})
		}
		if r.Passed() != want {
			t.Errorf("findings %q: passed is %t", statuses, r.Passed())
		}
	}
}

func TestAFailureIsShownWithItsEvidence(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{"n1.log": "", "picture.html": "<p>drawn</p>"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	r := Run{
		Command: "make jepsen", Seed: 7, LeftOut: []string{"bridge: no privilege"},
		Events: []history.Fault{{Name: "pause", Detail: "stopped n2", End: time.Second}},
		Findings: []verdict.Finding{
			{Guarantee: verdict.Serializable, Checker: "bank", Status: verdict.Held},
			{Guarantee: verdict.Serializable, Checker: "register", Status: verdict.Violated, Examples: []string{"read <old>"}, Picture: "picture.html"},
			{Guarantee: "G10", Status: verdict.Held, Summary: "a later promise"},
		},
	}
	if err := Write(dir, r); err != nil {
		t.Fatal(err)
	}
	if got, err := Read(dir); err != nil || !reflect.DeepEqual(got, r) {
		t.Errorf("read back %+v, %v", got, err)
	}
	page, err := os.ReadFile(filepath.Join(dir, PageFile))
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"Failed: a check found a violation", ">violated</span>", ">not checked</span>", "read &lt;old&gt;", "a later promise",
		`srcdoc="&lt;p&gt;drawn`, `href="n1.log"`, "stopped n2", "bridge: no privilege", "make jepsen",
	} {
		if !strings.Contains(string(page), want) {
			t.Errorf("the page lacks %q", want)
		}
	}
	var printed strings.Builder
	Print(&printed, r)
	for _, want := range []string{"FAILED", "read <old>", "make jepsen", "bridge: no privilege"} {
		if !strings.Contains(printed.String(), want) {
			t.Errorf("the summary lacks %q:\n%s", want, &printed)
		}
	}
}

func TestALongRunMakesASmallPageThatKeepsItsOutlier(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	r := Run{Duration: time.Hour}
	for range 300_000 {
		start := time.Duration(random.Int64N(int64(r.Duration)))
		r.Calls = append(r.Calls, history.Call{Start: start, End: start + time.Duration(random.Int64N(int64(time.Second))), Outcome: history.OK})
	}
	r.Calls = append(r.Calls, history.Call{Start: r.Duration / 2, End: r.Duration/2 + 10*time.Second, Outcome: history.OK})
	page, err := render(t.TempDir(), r)
	if err != nil || len(page) > 400<<10 {
		t.Fatalf("%d bytes, %v", len(page), err)
	}
	if !strings.Contains(string(page), "M480 50h0") {
		t.Error("the one slow call has no dot")
	}
}
