package membership

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

// simNode runs the survey loop one call at a time, so that a schedule can put
// anything between two calls.
type simNode struct {
	card     card
	join     []int
	survey   survey
	calls    []int // still to be made in this survey; nil between surveys
	visitors map[string]card
}

type sim struct {
	rand      *rand.Rand
	nodes     []*simNode
	expect    int
	foundings int
}

func (s *sim) boot(join []int) *simNode {
	id := fmt.Sprintf("%08x", s.rand.Uint32())
	return &simNode{card: card{ID: id, profile: profile{Name: id, Expect: s.expect}}, join: join, visitors: map[string]card{}}
}

// step lets one node make one call, which is lost with the given odds, or act.
func (s *sim) step(t *testing.T, n *simNode, loss float64) {
	switch {
	case n.calls == nil:
		n.survey, n.calls = survey{own: n.card, seeds: map[string]card{}}, n.join
	case len(n.calls) > 0:
		callee := s.nodes[n.calls[0]]
		n.calls = n.calls[1:]
		if s.rand.Float64() < loss {
			n.survey.silent = append(n.survey.silent, errors.New("lost"))
			return
		}
		n.survey.seeds[callee.card.ID] = callee.card
		callee.visitors[n.card.ID] = n.card
	default:
		visitors := slices.Collect(maps.Values(n.visitors))
		if !n.card.hasStore() {
			c := chooseCourse(n.survey, visitors, time.Hour)
			n.card.lineage = c.adopt
			if c.founders != nil {
				if len(c.founders) != s.expect || c.founders[0].ID != n.card.ID {
					t.Fatalf("%s founds with %v", n.card.ID, c.founders)
				}
				s.foundings++
				n.card.lineage = lineage{fmt.Sprint("s", s.foundings), firstTimeline}
			}
		}
		n.card.Circle, n.calls = shownCircle(n.survey, visitors), nil
	}
}

func (s *sim) stores() map[lineage]int {
	var cards []card
	for _, n := range s.nodes {
		cards = append(cards, n.card)
	}
	return countStores(cards)
}

func TestOneStoreUnderAnySchedule(t *testing.T) {
	same := func(n int, join ...int) [][]int { return slices.Repeat([][]int{join}, n) }
	for _, tc := range []struct {
		name  string
		joins [][]int
		wipes float64 // the odds at each step
	}{
		{"three", same(3, 0, 1, 2), 0},
		{"twice as many as expected", same(6, 0, 1, 2, 3, 4, 5), 0},
		{"half are listed", same(6, 0, 1, 2), 0},
		{"one is listed", same(6, 0), 0},
		{"each lists the others", [][]int{{1, 2}, {0, 2}, {0, 1}}, 0},
		{"disks are wiped", same(3, 0, 1, 2), 0.01},
	} {
		t.Run(tc.name, func(t *testing.T) {
			for seed := range uint64(100) {
				s := &sim{rand: rand.New(rand.NewPCG(seed, 0)), expect: 3}
				for _, join := range tc.joins {
					s.nodes = append(s.nodes, s.boot(join))
				}
				for step := range 1200 {
					i, loss := s.rand.IntN(len(s.nodes)), 0.0
					if step < 500 {
						loss = 0.05
						if s.rand.Float64() < tc.wipes {
							for _, n := range s.nodes {
								delete(n.visitors, s.nodes[i].card.ID) // as time would
							}
							s.nodes[i] = s.boot(tc.joins[i])
						}
					}
					s.step(t, s.nodes[i], loss)
					if stores := s.stores(); len(stores) > 1 {
						t.Fatalf("seed %d, step %d: %v", seed, step, stores)
					}
				}
				for _, n := range s.nodes {
					if !n.card.hasStore() {
						t.Fatalf("seed %d: %s never joined", seed, n.card.ID)
					}
				}
			}
		})
	}
}

// node returns the card of a node that expects three voters and sees circle.
func node(id, store, circle string) card {
	c := card{ID: id, profile: profile{Name: id, Expect: 3}, Circle: digest(strings.Split(circle, ""))}
	if store != "" {
		c.lineage = lineage{store, firstTimeline}
	}
	return c
}

func expecting(n int, c card) card {
	c.Expect = n
	return c
}

// surveyed returns the survey of own, which is among its own join addresses.
func surveyed(silent int, own card, others ...card) survey {
	s := survey{own: own, seeds: map[string]card{own.ID: own}, silent: slices.Repeat([]error{errors.New("silent")}, silent)}
	for _, c := range others {
		s.seeds[c.ID] = c
	}
	return s
}

func TestChooseCourse(t *testing.T) {
	a, b, c := node("a", "", "abc"), node("b", "", "abc"), node("c", "", "abc")
	alone := surveyed(0, node("a", "", "a"))
	guests := []card{node("c", "", "ac"), node("b", "", "ab")}
	for _, tc := range []struct {
		name     string
		survey   survey
		visitors []card
		age      time.Duration
		want     string
	}{
		{"all agree at once", surveyed(0, a, b, c), nil, 0, "listening"},
		{"all agree", surveyed(0, a, b, c), nil, founderPatience, "found abc"},
		{"only the lowest founds", surveyed(0, b, a, c), nil, 0, "a is the one"},
		{"an address is silent", surveyed(1, a, b, c), nil, 0, "silent"},
		{"another circle", surveyed(0, a, b, node("c", "", "abcd")), nil, 0, "c does not yet see"},
		{"own circle is new", surveyed(0, node("a", "", "abx"), b, c), nil, 0, "a does not yet see"},
		{"another Expect", surveyed(0, a, b, expecting(5, c)), nil, 0, "c expects 5"},
		{"no Expect", surveyed(0, expecting(0, a), b, c), nil, 0, "needs an expected number"},
		{"one has a store", surveyed(1, a, node("b", "x", "")), nil, 0, "adopt x"},
		{"two stores", surveyed(0, a, node("b", "x", ""), node("c", "y", "")), nil, 0, "different stores"},
		{"most share a store", surveyed(0, a, node("b", "x", ""), node("c", "y", ""), node("d", "y", ""), node("e", "y", "")), nil, 0, "adopt y"},
		{"a member calls a full circle", surveyed(0, a, b, c), []card{node("z", "x", "abcz")}, time.Hour, "z, a member of store x"},
		{"too few", alone, guests[:1], time.Hour, "only 2 of the 3"},
		{"guests at once", alone, guests, 0, "listening"},
		{"guests after a while", alone, guests, guestPatience, "found abc"},
		{"a guest is a member", alone, append([]card{node("d", "x", "ad")}, guests...), time.Hour, "adopt x"},
		{"a member has other join addresses too", alone, append([]card{node("d", "x", "ade")}, guests...), time.Hour, "d, a member of store x"},
	} {
		course := chooseCourse(tc.survey, tc.visitors, tc.age)
		got := "adopt " + course.adopt.Store
		if course.wait != nil {
			got = course.wait.Error()
		} else if course.founders != nil {
			got = "found "
			for _, f := range course.founders {
				got += f.ID
			}
		}
		if !strings.Contains(got, tc.want) {
			t.Errorf("%s: got %q, want %q", tc.name, got, tc.want)
		}
	}
}

func TestMisplaced(t *testing.T) {
	own, peer := node("a", "ours", ""), node("b", "ours", "")
	x, y := node("x", "theirs", ""), node("y", "theirs", "")
	for _, tc := range []struct {
		name       string
		survey     survey
		knownPeers int
		want       bool
	}{
		{"nobody answers", surveyed(2, own), 2, false},
		{"a stranger on one address", surveyed(1, own, x), 2, false},
		{"a peer among strangers", surveyed(0, own, peer, x, y, node("z", "theirs", "")), 2, false},
		{"most are of another store", surveyed(0, own, x, y), 2, true},
		{"a peer at a saved address", survey{own: own, seeds: map[string]card{"x": x}, others: []card{peer}}, 2, false},
		{"never had a peer", surveyed(1, own, x), 0, true},
		{"new nodes are no strangers", surveyed(0, own, node("n", "", "")), 0, false},
	} {
		if err := misplaced(tc.survey, tc.knownPeers); (err != nil) != tc.want {
			t.Errorf("%s: got %v", tc.name, err)
		}
	}
}
