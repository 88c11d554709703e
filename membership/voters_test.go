package membership

import (
	"slices"
	"strings"
	"testing"
)

func TestPlan(t *testing.T) {
	for _, tc := range []struct {
		name                    string
		voters, learners, alive string
		leaderWants, peersWant  int
		want                    []change
	}{
		{"complete", "abc", "", "bc", 3, 3, nil},
		{"a newcomer is a learner first", "a", "", "b", 3, 3, []change{{addLearner, "b"}}},
		{"too few voters", "a", "bc", "bc", 3, 0, []change{{promote, "b"}, {promote, "c"}}},
		{"a lagging learner holds up no newcomer", "a", "b", "bc", 3, 3, []change{{addLearner, "c"}, {promote, "b"}}},
		{"a dead learner", "ab", "c", "b", 3, 3, nil},
		{"a spare", "abc", "d", "bcd", 3, 3, nil},
		{"a dead voter keeps its place", "abc", "d", "bd", 3, 3, nil},
		{"a cluster of one grows", "a", "b", "b", 0, 3, []change{{promote, "b"}}},
		{"nobody wants voters", "a", "b", "b", 0, 0, nil},
	} {
		r := roster{strings.Split(tc.voters, ""), strings.Split(tc.learners, ""), map[string]profile{}, tc.leaderWants}
		for _, id := range tc.alive {
			r.alive[string(id)] = profile{Expect: tc.peersWant}
		}
		if got := plan(r); !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %v, want %v", tc.name, got, tc.want)
		}
	}
}
