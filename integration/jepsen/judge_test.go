package main

import (
	"slices"
	"testing"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/report"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
	"github.com/rangestore/rangestore/kv"
)

func TestARunThatTestedNothingIsNotSound(t *testing.T) {
	const loadEnd = 100
	killed := history.Fault{Name: "kill-one", End: 10, Evidence: "died"}
	for name, c := range map[string]struct {
		outcome history.Outcome
		events  []history.Fault
		want    verdict.Status
	}{
		"one fault had no turn":    {history.OK, []history.Fault{killed}, verdict.Held},
		"one was cut short":        {history.OK, []history.Fault{killed, {Name: "pause", End: loadEnd + 1}}, verdict.Held},
		"one missed only once":     {history.OK, []history.Fault{killed, {Name: "kill-one", End: 20}}, verdict.Held},
		"one kind never took hold": {history.OK, []history.Fault{killed, {Name: "pause", End: 20}}, verdict.Unproven},
		"no fault":                 {history.OK, nil, verdict.Unproven},
		"no success":               {history.Unknown, []history.Fault{killed}, verdict.Unproven},
	} {
		r := report.Run{
			Workloads: []string{"bank"}, Faults: []string{"kill-one", "pause"}, Events: c.events,
			Calls: slices.Repeat([]history.Call{{Workload: "bank", Outcome: c.outcome}}, minSuccesses),
		}
		if got := judgeRun(new(verdict.Tally), r, loadEnd); got.Status != c.want {
			t.Errorf("%s: %+v, want %s", name, got, c.want)
		}
	}
}

func TestVerifyMustCompareEveryMember(t *testing.T) {
	for name, c := range map[string]struct {
		v    kv.Verification
		err  error
		want verdict.Status
	}{
		"agreement":    {kv.Verification{Members: make([]kv.VerifiedMember, 3)}, nil, verdict.Held},
		"too few":      {kv.Verification{Members: make([]kv.VerifiedMember, 2)}, nil, verdict.Unproven},
		"no answer":    {kv.Verification{}, kv.ErrUnavailable, verdict.Unproven},
		"a difference": {kv.Verification{Members: make([]kv.VerifiedMember, 3)}, kv.ErrDamaged, verdict.Violated},
	} {
		if got := judgeVerification(c.v, c.err, 3); got.Status != c.want {
			t.Errorf("%s: %+v, want %s", name, got, c.want)
		}
	}
}

func TestAlarmingLines(t *testing.T) {
	for line, want := range map[string]bool{
		"panic: runtime error: index out of range":                          true,
		"fatal error: concurrent map writes":                                true,
		"[ERROR] this member has failed, and takes no further part":         true,
		`[WARN] cannot send: error="data is damaged: 000012.sst"`:           true,
		"[ERROR] this member takes no new data until its disk recovers":     false,
		`[ERROR] raft: failed to heartbeat to: error="connection refused" `: false,
	} {
		if got := alarming.MatchString("[INFO] started\n" + line + "\n"); got != want {
			t.Errorf("%s: alarming is %v", line, got)
		}
	}
}
