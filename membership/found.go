package membership

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

const (
	firstTimeline = 1
	// founderPatience is how long a node listens for an existing cluster before it
	// founds one. Members that are at no join address call twice in that time.
	founderPatience = 5 * watchInterval / 2
	// guestPatience takes its place when the founders include guests. It also
	// outlasts a member's survey that waits for a silent address.
	guestPatience = memberInterval + surveyTimeout
	// adoptionPatience is the most that a founder delays its first election.
	adoptionPatience = 300 * time.Millisecond
)

// course is what a node without a store does next: one field is set.
type course struct {
	adopt lineage
	// founders are the first voters of a store that this node is to found, itself first.
	founders []card
	wait     error
}

// chooseCourse is the rule by which nodes form one cluster and never two.
//
// A node's circle is itself and the nodes at its join addresses. A store is
// founded by the lowest id of a circle, once all in it have answered, have no
// store, and show that same circle. The founder must have shown the circle since
// before it asked. So of two would-be founders with different circles, each in
// the other's, the later to publish sees the other disagree. Taking the first
// Expect nodes to be heard of would be simpler, and lets twice as many found twice.
//
// A circle smaller than Expect is filled up with guests: visitors whose join
// addresses lead to exactly that circle. Only then does a visitor's word count,
// so a stranger that calls cannot draw a complete circle into its own store.
//
// Any other visitor that has a store only keeps the circle from founding. It may
// be the cluster that these addresses once led to, or a stranger, and no node here
// can tell which.
func chooseCourse(s survey, visitors []card, age time.Duration) course {
	if stores := countStores(slices.Collect(maps.Values(s.seeds))); len(stores) > 0 {
		return chooseStore(stores, len(s.seeds)+len(s.silent))
	}
	expect, circle := s.own.Expect, s.circle()
	var guests []card
	if circle != nil && len(circle) < expect {
		guests = guestsOf(circle, visitors)
	}
	if stores := countStores(guests); len(stores) > 0 {
		return chooseStore(stores, len(guests))
	}
	switch i := slices.IndexFunc(visitors, card.hasStore); {
	case i >= 0:
		return waiting("%s, a member of %s, has this node among its join addresses; "+
			"add %s to this node's to join that store, or stop its members to found a new one",
			visitors[i].Name, visitors[i].lineage, visitors[i].Addr)
	case len(s.silent) > 0:
		return course{wait: s.silent[0]}
	case expect == 0:
		return waiting("no join address leads to a cluster, and founding one needs an expected number of voters")
	}

	var founders []card
	for _, id := range circle {
		c := s.seeds[id]
		if id == s.own.ID {
			c = s.own
		}
		if c.Expect != expect {
			return waiting("%s expects %d voters, and this node %d", c.Name, c.Expect, expect)
		}
		if c.Circle != digest(circle) {
			return waiting("%s does not yet see the same nodes at its join addresses", c.Name)
		}
		founders = append(founders, c)
	}
	founders = append(founders, slices.DeleteFunc(guests, func(c card) bool { return c.Expect != expect })...)
	switch {
	case circle[0] != s.own.ID:
		return waiting("%s is the one to found the cluster, with %d voters", founders[0].Name, expect)
	case len(founders) < expect:
		return waiting("only %d of the %d expected nodes are there", len(founders), expect)
	case age < founderPatience, len(circle) < expect && age < guestPatience:
		return waiting("listening for members of an existing cluster")
	}
	return course{founders: founders[:expect]}
}

// shownCircle returns the Circle of a node's next card. One that a member of some
// store is calling agrees to no founding, since the founder may not be called.
func shownCircle(s survey, visitors []card) string {
	if !s.own.hasStore() && slices.ContainsFunc(visitors, card.hasStore) {
		return ""
	}
	return digest(s.circle())
}

func waiting(format string, args ...any) course { return course{wait: fmt.Errorf(format, args...)} }

// guestsOf returns the visitors that would join circle, in the order of their ids.
func guestsOf(circle []string, visitors []card) []card {
	guests := slices.DeleteFunc(slices.Clone(visitors), func(c card) bool {
		return slices.Contains(circle, c.ID) || c.Circle != digest(union(circle, c.ID))
	})
	slices.SortFunc(guests, func(a, b card) int { return strings.Compare(a.ID, b.ID) })
	return guests
}

func countStores(cards []card) map[lineage]int {
	stores := map[lineage]int{}
	for _, c := range cards {
		if c.hasStore() {
			stores[c.lineage]++
		}
	}
	return newestTimelines(stores)
}

// chooseStore adopts the only store found, or else that of most of the nodes asked.
func chooseStore(stores map[lineage]int, asked int) course {
	for l, n := range stores {
		if len(stores) == 1 || 2*n > asked {
			return course{adopt: l}
		}
	}
	return course{wait: errors.New("the join addresses lead to several different stores")}
}

// seek acts on the survey of a node without a store.
func (a *Agent) seek(s survey) error {
	visitors := a.desk.recentVisitors()
	var err error
	switch c := chooseCourse(s, visitors, time.Since(a.started)); {
	case c.wait != nil:
		a.waitFor(c.wait)
		return nil
	case c.founders != nil:
		err = a.found(c.founders)
	default:
		s.others = visitors
		err = a.enter(c.adopt, nil, s.members(c.adopt))
	}
	if err != nil {
		return err
	}
	a.settled = true
	a.place()
	return nil
}

// enter binds the node to a store, and notes where its peers are.
func (a *Agent) enter(l lineage, founders []string, peers []card) error {
	if err := a.cfg.Directory.Enter(l.Store, l.Timeline, founders); err != nil {
		return err
	}
	if founders != nil {
		a.cfg.Logger.Info("founding a cluster", "store", l.Store, "voters", len(founders))
	} else {
		a.cfg.Logger.Info("joining a cluster", "store", l.Store)
	}
	for _, p := range peers {
		remember(a.cfg, p.ID, p.profile)
	}
	return nil
}

// found makes a new store. The directory records the decision first, so that
// resumeFounding can finish it after a crash.
func (a *Agent) found(founders []card) error {
	voters := make([]string, len(founders))
	for i, f := range founders {
		voters[i] = f.ID
	}
	l := lineage{strings.ToLower(rand.Text()), firstTimeline}
	if err := a.enter(l, voters, founders); err != nil {
		return err
	}
	a.awaitAdoption(l, voters[1:])
	return a.cfg.Group.Bootstrap(voters)
}

// awaitAdoption gives the other founders a moment to adopt the store. They refuse
// Raft until then, and a first election that fails costs a whole timeout.
func (a *Agent) awaitAdoption(l lineage, others []string) {
	missing := slices.Clone(others)
	for start := time.Now(); len(missing) > 0 && time.Since(start) < adoptionPatience; time.Sleep(minInterval) {
		for _, c := range a.survey().members(l) {
			missing = slices.DeleteFunc(missing, func(id string) bool { return id == c.ID })
		}
	}
}

// resumeFounding does the part of founding that needs no other node.
func (a *Agent) resumeFounding() error {
	if voters := a.cfg.Directory.Founders(); voters != nil {
		return a.cfg.Group.Bootstrap(voters)
	}
	if store, _ := a.cfg.Directory.Store(); store == "" && len(a.cfg.Join) == 0 {
		return a.found([]card{{ID: a.cfg.ID}})
	}
	return nil
}
