package membership

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

const testReplaceAfter = 5 * time.Minute

// rosterOf reads nodes such as "a b:dead c=b". A node's name is its id unless one
// follows "=", and a state may follow ":".
func rosterOf(expect int, voters, learners, outsiders string) roster {
	r := roster{replaceAfter: testReplaceAfter}
	for s, list := range []string{outsider: outsiders, learner: learners, voter: voters} {
		for word := range strings.FieldsSeq(list) {
			word, state, _ := strings.Cut(word, ":")
			n := subject{id: word[:1], name: word[len(word)-1:], standing: standing(s), expect: expect}
			switch state {
			case "dead":
				n.down, n.silent = time.Minute, time.Minute
			case "long":
				n.down, n.silent = time.Hour, time.Hour
			case "down":
				n.down = time.Hour
			case "silent":
				n.silent = time.Hour
			case "newleader":
				n.down, n.silent = time.Hour, time.Minute
			case "removed":
				n.removed = true
			case "wants3":
				n.expect = 3
			}
			r.nodes = append(r.nodes, n)
		}
	}
	return r
}

func TestPlan(t *testing.T) {
	for _, tc := range []struct {
		name                        string
		expect                      int
		voters, learners, outsiders string
		want                        []change
	}{
		{"complete", 3, "a b c", "", "", nil},
		{"a newcomer is a learner first", 3, "a", "", "b", []change{{addLearner, "b"}}},
		{"too few voters", 3, "a", "b c", "", []change{{promote, "b"}, {promote, "c"}}},
		{"a lagging learner holds up no newcomer", 3, "a", "b", "c", []change{{addLearner, "c"}, {promote, "b"}}},
		{"a dead learner", 3, "a b", "c:dead", "", nil},
		{"a long dead learner", 3, "a b", "c:long", "", []change{{drop, "c"}}},
		{"a learner with a new disk", 3, "a b c", "d:dead e=d", "", []change{{drop, "d"}}},
		{"a spare", 3, "a b c", "d", "", nil},
		{"a cluster of one grows", 0, "a", "b:wants3", "", []change{{promote, "b"}}},
		{"nobody wants voters", 0, "a", "b", "", nil},
		{"nobody says how many voters are too many", 0, "a b c:long", "d", "", nil},

		{"a dead voter keeps its place", 3, "a b c:dead", "d", "", nil},
		{"for good, without a spare", 3, "a b c:long", "", "", nil},
		{"a spare takes a long dead voter's", 3, "a b c:long", "d", "", []change{{promote, "d"}}},
		{"not on gossip's word alone", 3, "a b c:down", "d=c", "", nil},
		{"nor on the leader's", 3, "a b c:silent", "d=c", "", nil},
		{"a new leader waits afresh", 3, "a b c:newleader", "d", "", nil},
		{"a new disk does not wait", 3, "a b c:dead", "d e=c", "", []change{{promote, "e"}}},
		{"two live nodes with one name", 3, "a b c", "d=c", "", nil},
		{"any leader finishes a replacement first", 3, "a b c:dead d", "", "e", []change{{drop, "c"}, {addLearner, "e"}}},
		{"even if the newcomer has died", 3, "a b c:long d:silent", "e", "", []change{{drop, "c"}}},
		{"the replaced goes before the restarting", 5, "a b c d:dead e:dead f=e", "", "", []change{{drop, "e"}, {drop, "d"}}},
		{"the replaced came back in time", 3, "a b c d", "", "", nil},
		{"a lowered expectation hurries nobody out", 3, "a b c d e:dead", "", "", nil},

		{"a removal is finished", 3, "a b c:removed", "d:removed", "", []change{{expel, "c"}, {expel, "d"}}},
		{"but not at the quorum's cost", 3, "a b:dead c:removed", "", "", nil},
		{"nor the last voter's", 1, "a:removed", "", "", nil},
		{"a removed node stays out", 3, "a b", "", "c:removed", nil},
	} {
		if got := plan(rosterOf(tc.expect, tc.voters, tc.learners, tc.outsiders)); !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %v, want %v", tc.name, got, tc.want)
		}
	}
}

// world is a cluster whose nodes come and go. It knows which of them really run.
type world struct {
	roster
	expect  int
	running map[string]bool
	random  *rand.Rand
}

func (w *world) add(name string, s standing) {
	id := fmt.Sprint("id", len(w.nodes))
	w.nodes = append(w.nodes, subject{id: id, name: name, standing: s, expect: w.expect})
	w.running[id] = true
}

func (w *world) pass(d time.Duration) {
	for i := range w.nodes {
		n := &w.nodes[i]
		if n.down, n.silent = n.down+d, n.silent+d; w.running[n.id] {
			n.down, n.silent = 0, 0
		}
	}
}

// disturb makes one thing happen, and lets the leader notice.
func (w *world) disturb() {
	n := &w.nodes[w.random.IntN(len(w.nodes))]
	switch w.random.IntN(12) {
	case 0, 1:
		w.running[n.id] = false
	case 2, 3, 4:
		w.running[n.id] = true
	case 5: // a new disk
		w.running[n.id] = false
		w.add(n.name, outsider)
	case 6: // a second node by the same name
		w.add(n.name, outsider)
	case 7:
		w.add(fmt.Sprint("spare", len(w.nodes)), outsider)
	case 8:
		n.removed = n.removed || w.random.IntN(3) == 0
	case 9:
		w.pass(testReplaceAfter)
	}
	w.pass(contactLimit)
	switch n := &w.nodes[w.random.IntN(len(w.nodes))]; w.random.IntN(8) {
	case 0: // a new leader
		for i := range w.nodes {
			w.nodes[i].silent = min(w.nodes[i].silent, contactLimit)
		}
	case 1: // only gossip is wrong
		n.down += time.Hour
	case 2: // only the leader is
		n.silent += time.Hour * time.Duration(1-min(n.down, 1))
	}
}

// count returns the number of voters, and of those that run.
func (w *world) count() (voters, running int) {
	for _, n := range w.voters() {
		if voters++; w.running[n.id] {
			running++
		}
	}
	return voters, running
}

// apply makes a change, and says which promise it broke.
func (w *world) apply(c change) string {
	n := &w.nodes[slices.IndexFunc(w.nodes, func(n subject) bool { return n.id == c.id })]
	was := *n
	before, _ := w.count()
	n.standing = map[action]standing{addLearner: learner, promote: voter, drop: outsider, expel: outsider}[c.action]
	voters, running := w.count()
	switch {
	case 2*running <= voters:
		return "the quorum is lost"
	case c.action == drop && voters < min(before, w.expect):
		return "too few voters are left"
	case voters > w.expect+1:
		return "there are too many voters"
	case c.action == drop && w.running[c.id]:
		return "a running node was dropped"
	case (c.action == expel) != was.removed:
		return "a removal was not heeded"
	case c.action == promote && (was.standing != learner || !w.running[c.id]):
		return "only a running learner may be promoted"
	}
	return ""
}

// Any of a plan's alternatives may be the one that succeeds, and anything may
// happen between two changes.
func TestPlansKeepTheQuorumAndSettle(t *testing.T) {
	seen := map[action]int{}
	for seed := range uint64(400) {
		w := &world{roster: roster{replaceAfter: testReplaceAfter}, running: map[string]bool{}, random: rand.New(rand.NewPCG(seed, 0))}
		w.expect = 1 + w.random.IntN(5)
		for i := range w.expect {
			w.add(fmt.Sprint("n", i), voter)
		}
		step := func() bool {
			changes := plan(w.roster)
			if voters, running := w.count(); 2*running <= voters || len(changes) == 0 {
				return false
			}
			c := changes[w.random.IntN(len(changes))]
			if broken := w.apply(c); broken != "" {
				t.Fatalf("seed %d: after %v, %s: %+v", seed, c, broken, w.nodes)
			}
			seen[c.action]++
			return true
		}
		for range 60 {
			w.disturb()
			step()
		}

		// With spares and time, a cluster that has its quorum becomes whole.
		for range w.expect + 1 {
			w.add(fmt.Sprint("spare", len(w.nodes)), outsider)
		}
		w.pass(testReplaceAfter)
		for steps := 0; step(); steps++ {
			if steps > 4*len(w.nodes) {
				t.Fatalf("seed %d: the changes never end: %+v", seed, w.nodes)
			}
		}
		voters, running := w.count()
		if 2*running <= voters || slices.ContainsFunc(w.voters(), func(n subject) bool { return n.removed }) {
			continue // an operator's business
		}
		stray := slices.ContainsFunc(w.nodes, func(n subject) bool { return (n.standing != outsider) != (w.running[n.id] && !n.removed) })
		if stray || voters < w.expect {
			t.Fatalf("seed %d: settled with %d of %d voters: %+v", seed, voters, w.expect, w.nodes)
		}
		seen["settled"]++
	}
	for _, a := range []action{addLearner, promote, drop, expel, "settled"} {
		if seen[a] < 50 {
			t.Errorf("%q came up only %d times", a, seen[a])
		}
	}
}
