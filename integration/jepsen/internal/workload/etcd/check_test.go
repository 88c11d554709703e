package etcd

import (
	"strconv"
	"testing"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict/verdicttest"
)

func TestCheck(t *testing.T) {
	writes := []write{
		{"a", "1", history.OK, 2}, {"a", "2", history.Unknown, 0}, {"b", "3", history.OK, 5},
		{"a", "4", history.OK, 7}, {"a", "5", history.Failed, 0},
	}
	a1, a2, b3, a4 := event{2, "a", "1", 1, 0}, event{3, "a", "2", 2, 2}, event{5, "b", "3", 1, 0}, event{7, "a", "4", 3, 3}
	for _, tc := range []struct {
		name, violated string
		watch          watch
	}{
		{"everything", "", watch{From: 2, Events: []event{a1, a2, b3, a4}}},
		{"a part, then compacted", "", watch{From: 3, Events: []event{a2, b3}, Compacted: 8}},
		{"from before its start", "G5", watch{From: 3, Events: []event{a1, a2}}},
		{"an event twice", "G5", watch{From: 2, Events: []event{a1, a2, b3, b3}}},
		{"out of order", "G5", watch{From: 2, Events: []event{a1, b3, a2}}},
		{"an acknowledged write missing", "G5", watch{From: 2, Events: []event{a1, a2, a4}}},
		{"an unknown write missing", "G5", watch{From: 2, Events: []event{a1, b3, a4}}},
		{"another value", "G5", watch{From: 5, Events: []event{{5, "b", "9", 1, 0}}}},
		{"compacted without cause", "G5", watch{From: 5, Compacted: 5}},
		{"a write landed twice", "G4", watch{From: 2, Events: []event{a1, a2, {4, "a", "2", 3, 3}}}},
		{"a refused write landed", "G4", watch{From: 7, Events: []event{a4, {8, "a", "5", 4, 7}}}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			verdicttest.Violated(t, check("etcd", writes, []history.Op[watch]{{Data: tc.watch}}), tc.violated)
		})
	}
}

func TestHoldingTakesEvidence(t *testing.T) {
	watches := make([]history.Op[watch], 1)
	for i := range int64(verdict.Enough) {
		verdicttest.All(t, check("etcd", nil, watches), verdict.Unproven)
		watches[0].Data.Events = append(watches[0].Data.Events, event{i + 1, "a", strconv.FormatInt(i, 10), i + 1, i})
	}
	verdicttest.All(t, check("etcd", nil, watches), verdict.Held)
}
