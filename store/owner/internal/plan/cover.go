package plan

import (
	"cmp"
	"slices"

	"github.com/rangestore/rangestore/kv"
)

// cover gives served ranges their standbys. Those of one instance's ranges are
// spread evenly over the others, so that its crash leaves them near balance.
func (p *planning) cover() {
	spreads := map[kv.SessionID]spread{}
	receiving := map[kv.SessionID]bool{}
	var served []*draft
	for i := range p.ranges {
		r := &p.ranges[i]
		to := r.Destination()
		if spreads[to] == nil {
			spreads[to] = spread{}
		}
		spreads[to].count(p.live[r.Standby], +1)
		receiving[to] = receiving[to] || r.Next != 0 || !r.Served
		if r.Served {
			served = append(served, r)
		}
	}
	for _, r := range served {
		if r.Standby == 0 {
			p.improve(r, spreads[r.Destination()])
		}
	}
	// Replacing a standby costs a copy, so it waits until the owner's ranges have
	// arrived, and begins with those that are not warm.
	served = slices.DeleteFunc(served, func(r *draft) bool { return receiving[r.Destination()] || r.Next != 0 })
	slices.SortStableFunc(served, func(a, b *draft) int {
		return cmp.Compare(min(a.progress(a.Standby), 1), min(b.progress(b.Standby), 1))
	})
	for improved := true; improved; {
		improved = false
		for _, r := range served {
			improved = p.improve(r, spreads[r.Owner]) || improved
		}
	}
}

// spread counts, for one instance, how many of its ranges each other stands by.
type spread map[*load]int

func (s spread) count(l *load, delta int) {
	if l != nil {
		s[l] += delta
		l.standbys += delta
	}
}

// compare orders standbys by their part of the spread, and then by their whole load.
func (s spread) compare(a, b *load) int {
	return cmp.Or(cmp.Compare(s[a], s[b]), cmp.Compare(a.standbys, b.standbys))
}

// improve gives r the least loaded standby, and reports whether that is a new one.
func (p *planning) improve(r *draft, s spread) bool {
	present := p.live[r.Standby]
	s.count(present, -1)
	best := present
	for _, l := range p.staying {
		if l.ID != r.Owner && l.ID != r.Next && r.admits(l) && (best == nil || s.compare(l, best) < 0) {
			best = l
		}
	}
	if s.count(best, +1); best != nil {
		r.Standby = best.ID
	}
	return best != present
}
