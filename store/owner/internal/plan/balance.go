package plan

import (
	"cmp"
	"slices"
)

// balance evens out the counts. Any move from an instance with a surplus to one
// with room is part of some smallest set of moves, so the cheapest can go first.
func (p *planning) balance() {
	p.share, p.extra = len(p.ranges)/len(p.staying), len(p.ranges)%len(p.staying)
	var free, pinned []*draft
	for i := range p.ranges {
		r := &p.ranges[i]
		l := p.stays(r.Destination())
		p.count(l, +1)
		switch {
		case r.Passing(), l != nil && r.Held:
		case l != nil && r.Pinned != 0:
			l.latestPin = max(l.latestPin, r.Pinned)
			pinned = append(pinned, r)
		default:
			free = append(free, r)
		}
	}
	slices.SortStableFunc(free, func(a, b *draft) int { return cmp.Compare(a.attachment(), b.attachment()) })
	slices.SortStableFunc(pinned, func(a, b *draft) int { return cmp.Compare(a.Pinned, b.Pinned) })
	pinned = slices.DeleteFunc(pinned, func(r *draft) bool { return r.Pinned == p.live[r.Destination()].latestPin })

	p.shed(free, func(r *draft, l *load) bool { return r.Next != 0 && l.ID == r.Owner })
	p.shed(free, func(r *draft, l *load) bool { return slices.Contains(r.Kept, l.ID) })
	p.shed(free, func(r *draft, l *load) bool { return l.ID == r.Standby })
	p.shed(free, anyone)
	p.shed(pinned, anyone)
	for all := slices.Concat(free, pinned); p.level(all); {
		continue
	}
}

func anyone(*draft, *load) bool { return true }

// attachment ranks what is lost by sending a range elsewhere.
func (r *draft) attachment() int {
	switch {
	case slices.Contains(r.Kept, r.Destination()):
		return 3
	case r.cold():
		return 0
	case r.Next != 0:
		return 1
	}
	return 2
}

// cold reports whether the range has no owner who could serve it during a move.
func (r *draft) cold() bool {
	able := r.Served || r.inherited || r.progress(r.Owner) > 0 || slices.Contains(r.Kept, r.Owner)
	return r.Owner == 0 || !able
}

// shed moves surplus ranges to instances that have room and suit them.
func (p *planning) shed(ranges []*draft, suits func(*draft, *load) bool) {
	for _, r := range ranges {
		if from := p.stays(r.Destination()); from == nil || p.hasSurplus(from) {
			if to := p.emptiest(r, suits); to != nil && p.hasRoom(to) {
				p.move(r, to)
			}
		}
	}
}

// level does what is left to do where bars have put the shares out of reach, and
// reports whether that was anything. Each move gives a range a home or narrows a
// gap, so it comes to an end.
func (p *planning) level(ranges []*draft) (moved bool) {
	for _, r := range ranges {
		from, to := p.stays(r.Destination()), p.emptiest(r, anyone)
		if to == nil && r.Owner == 0 {
			to = slices.MinFunc(p.staying, func(a, b *load) int { return cmp.Compare(a.ranges, b.ranges) })
		}
		if to != nil && (from == nil || from.ranges > to.ranges+1) {
			p.move(r, to)
			moved = true
		}
	}
	return moved
}

func (p *planning) hasSurplus(l *load) bool {
	return l.ranges > p.share+1 || (l.ranges == p.share+1 && p.above > p.extra)
}

func (p *planning) hasRoom(l *load) bool {
	return l.ranges < p.share || (l.ranges == p.share && p.above < p.extra)
}

func (p *planning) emptiest(r *draft, suits func(*draft, *load) bool) (best *load) {
	for _, l := range p.staying {
		if (best == nil || l.ranges < best.ranges) && suits(r, l) && r.admits(l) {
			best = l
		}
	}
	return best
}

func (p *planning) move(r *draft, to *load) {
	p.count(p.stays(r.Destination()), -1)
	p.count(to, +1)
	if r.cold() {
		r.Owner, r.inherited = to.ID, false
	}
	r.Roles = r.Toward(to.ID)
	r.Pinned = 0
}

func (p *planning) count(l *load, delta int) {
	if l == nil {
		return
	}
	if l.ranges > p.share {
		p.above--
	}
	if l.ranges += delta; l.ranges > p.share {
		p.above++
	}
}
