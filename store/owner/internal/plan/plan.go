// Package plan decides which instance has which range. [Make] is a pure function
// of what is known now: it remembers nothing, and reads no clock.
package plan

import (
	"cmp"
	"slices"

	"github.com/rangestore/rangestore/kv"
)

// Instance is a live member of the group.
type Instance struct {
	ID      kv.SessionID
	Leaving bool
}

// Roles is the plan for one range. Its fields are those of a stored slot.
type Roles struct {
	Owner, Next, Standby kv.SessionID
	Pinned               uint64
}

// Destination returns who has the range once any move is over.
func (r Roles) Destination() kv.SessionID {
	if r.Next != 0 {
		return r.Next
	}
	return r.Owner
}

// Toward returns the roles of a planned move to id, which replaces any other.
func (r Roles) Toward(id kv.SessionID) Roles {
	if r.Next = id; id == r.Owner {
		r.Next = 0
	}
	if id == r.Standby {
		r.Standby = 0
	}
	return r
}

// Follower is an instance whose copy of a range is within reach, and was at LSN.
type Follower struct {
	ID  kv.SessionID
	LSN uint64
}

// Range is the present plan for a range, and what has come of it.
type Range struct {
	Roles
	// Served says that Owner runs the range, and Taken that it is now Next's.
	Served, Taken bool
	// Ready is the successor, if any, that has asked Owner for the lease.
	Ready kv.SessionID
	// Held keeps balancing from changing where the range is going.
	Held bool
	Warm []Follower
	// Kept have a copy from before they joined, or from having just served. Barred
	// have failed at the range or were passed over, and get no role in it unless
	// nobody else can own it.
	Kept, Barred []kv.SessionID
}

// Passing reports whether the lease may be on its way to Next.
func (r *Range) Passing() bool { return r.Next != 0 && r.Next == r.Ready }

// progress is zero unless id is warm, and greater the further it has come.
func (r *Range) progress(id kv.SessionID) uint64 {
	for _, f := range r.Warm {
		if f.ID == id {
			return f.LSN + 1
		}
	}
	return 0
}

// Group is all that a plan depends on. The order of Instances does not matter.
type Group struct {
	Instances []Instance
	Ranges    []Range
	Standby   bool
}

// Make returns the roles for each of g's ranges, and leaves g as it is.
//
// Counted by destination, the instances that are staying end within one range of
// each other, by as few moves as that takes. Only ranges that are barred, held or
// passing can stand in the way of that.
func Make(g Group) []Roles {
	p := newPlanning(g)
	for i := range p.ranges {
		p.repair(&p.ranges[i])
	}
	if len(p.staying) > 0 {
		p.balance()
		if g.Standby {
			p.cover()
		}
	}
	roles := make([]Roles, len(p.ranges))
	for i := range p.ranges {
		roles[i] = p.ranges[i].Roles
	}
	return roles
}

type planning struct {
	ranges  []draft
	live    map[kv.SessionID]*load
	staying []*load // by id
	// Each instance that stays is due share ranges, and extra of them one more.
	// above counts those that have more than share.
	share, extra, above int
}

// draft is a range whose Roles are being decided.
type draft struct {
	Range
	// inherited says that Owner has just been promoted for its copy.
	inherited bool
}

// load is what an instance has been given. Only one that stays is counted.
type load struct {
	Instance
	ranges, standbys int
	latestPin        uint64
}

func newPlanning(g Group) *planning {
	p := &planning{ranges: make([]draft, len(g.Ranges)), live: map[kv.SessionID]*load{}}
	for i, r := range g.Ranges {
		p.ranges[i].Range = r
	}
	for _, instance := range g.Instances {
		p.live[instance.ID] = &load{Instance: instance}
		if !instance.Leaving {
			p.staying = append(p.staying, p.live[instance.ID])
		}
	}
	slices.SortFunc(p.staying, func(a, b *load) int { return cmp.Compare(a.ID, b.ID) })
	return p
}

// stays returns the load of id, or nil if it is gone or leaving.
func (p *planning) stays(id kv.SessionID) *load {
	if l := p.live[id]; l != nil && !l.Leaving {
		return l
	}
	return nil
}

func (r *draft) admits(l *load) bool { return l != nil && !slices.Contains(r.Barred, l.ID) }

// repair completes a move, and takes roles from those who cannot fill them.
func (p *planning) repair(r *draft) {
	if r.Taken && p.live[r.Next] != nil {
		r.Owner, r.Next, r.Served, r.inherited = r.Next, 0, true, true
	}
	next := p.stays(r.Next)
	if r.Passing() {
		next = p.live[r.Next] // too late to call off
	}
	if r.Next != 0 && !r.admits(next) {
		r.Next, r.Pinned = 0, 0
	}
	if !r.admits(p.stays(r.Standby)) {
		r.Standby = 0
	}
	owner := p.live[r.Owner]
	if r.admits(owner) || (owner != nil && !slices.ContainsFunc(p.staying, r.admits)) {
		return
	}
	// Between equals Next wins, since the range was going there anyway.
	heir := r.Next
	if heir == 0 || (r.Standby != 0 && r.progress(r.Standby) > r.progress(heir)) {
		heir = r.Standby
	}
	if r.Next == 0 {
		r.Pinned = 0
	}
	destination := cmp.Or(r.Next, heir)
	r.Owner, r.Ready, r.Served, r.inherited = heir, 0, false, true
	if r.Roles = r.Toward(destination); r.Standby == heir {
		r.Standby = 0
	}
}
