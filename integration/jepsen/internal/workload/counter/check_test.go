package counter

import (
	"strconv"
	"testing"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict/verdicttest"
)

func added(own string, outcome history.Outcome, sum int64) history.Op[add] {
	return history.Op[add]{Call: history.Call{Outcome: outcome}, Data: add{Shared: "n", Own: own, Sum: sum}}
}

func TestCheck(t *testing.T) {
	for _, tc := range []struct {
		name, violated string
		secondSum      int64
		final          totals
	}{
		{"unknown add did not land", "", 2, totals{"n": 2, "a": 1, "b": 1}},
		{"unknown add landed", "", 3, totals{"n": 3, "a": 1, "b": 1, "unknown": 1}},
		{"double add within the slack of an unknown one", "G4", 3, totals{"n": 3, "a": 1, "b": 2}},
		{"unknown add landed twice", "G4", 2, totals{"n": 4, "a": 1, "b": 1, "unknown": 2}},
		{"failed add landed", "G4", 2, totals{"n": 3, "a": 1, "b": 1, "failed": 1}},
		{"shared counter ran ahead", "G4", 2, totals{"n": 3, "a": 1, "b": 1}},
		{"lost add hidden by an unknown one", "G1", 2, totals{"n": 2, "a": 1, "unknown": 1}},
		{"shared counter fell behind", "G1", 2, totals{"n": 2, "a": 1, "b": 1, "unknown": 1}},
		{"one sum given twice", "G1", 1, totals{"n": 2, "a": 1, "b": 1}},
		{"sum beyond the end", "G1", 3, totals{"n": 2, "a": 1, "b": 1}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			adds := []history.Op[add]{
				added("a", history.OK, 1), added("b", history.OK, tc.secondSum),
				added("unknown", history.Unknown, 0), added("failed", history.Failed, 0),
			}
			verdicttest.Violated(t, check("counter", adds, tc.final), tc.violated)
		})
	}
}

func TestHoldingTakesEvidence(t *testing.T) {
	var adds []history.Op[add]
	final := totals{}
	for i := range verdict.Enough {
		verdicttest.All(t, check("counter", adds, final), verdict.Unproven)
		own := strconv.Itoa(i)
		final["n"]++
		final[own]++
		adds = append(adds, added(own, history.OK, final["n"]))
	}
	verdicttest.All(t, check("counter", adds, final), verdict.Held)
	verdicttest.All(t, check("counter", adds, nil), verdict.Unproven)
}
