package planner

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/owner/internal/plan"
	"github.com/rangestore/rangestore/store/owner/internal/state"
)

// round is one look at the group, and what is done about it.
type round struct {
	*term
	now time.Time
	// alarm is the earliest deadline that is yet to come, or zero.
	alarm time.Time

	members  map[kv.SessionID]state.Member
	requests map[kv.SessionID]state.Request
	answers  map[kv.SessionID]state.Answer
	// spans and ranges run in parallel, in key order.
	spans  []kv.Span
	ranges []plan.Range
	// busy holds the indexes of those that a request or a split is at work on.
	busy map[int]bool
}

func (r *round) observe(s *state.State) {
	r.members, r.requests, r.answers = maps.Clone(s.Members), maps.Clone(s.Requests), maps.Clone(s.Answers)
	slots := s.Slots()
	r.spans, r.ranges = make([]kv.Span, len(slots)), make([]plan.Range, len(slots))
	for i, slot := range slots {
		r.spans[i], r.ranges[i] = slot.Span, describe(s, slot)
	}
	for start, owner := range r.recut {
		if i := r.holding([]byte(start)); i >= 0 && r.ranges[i].Owner == owner && !r.ranges[i].Served {
			r.ranges[i].Kept = append(r.ranges[i].Kept, owner)
		} else {
			delete(r.recut, start)
		}
	}
}

func describe(s *state.State, slot state.Slot) plan.Range {
	r := plan.Range{Roles: plan.Roles{Owner: slot.Owner, Next: slot.Next, Standby: slot.Standby, Pinned: slot.Pinned}}
	for m := range s.About(slot.Span) {
		switch m.Kind {
		case state.Serving:
			r.Served = r.Served || m.Session == slot.Owner
			r.Taken = r.Taken || m.Session == slot.Next
		case state.Warm:
			r.Warm = append(r.Warm, plan.Follower{ID: m.Session, LSN: m.LSN})
			if m.Session == slot.Next && m.To == slot.Owner {
				r.Ready = slot.Next
			}
		case state.Handed:
			// It still has its copy, should the move come to nothing.
			r.Kept = append(r.Kept, m.Session)
			// A successor that has fallen behind again has the lease all the same.
			if m.Session == slot.Owner && m.To == slot.Next {
				r.Ready = slot.Next
			}
		case state.Kept:
			r.Kept = append(r.Kept, m.Session)
		case state.Failed:
			r.Barred = append(r.Barred, m.Session)
		}
	}
	return r
}

// act changes the slots for a request or a split, which brings on another round,
// or else plans.
func (r *round) act(ctx context.Context, splits []split) error {
	r.applyDeadlines()
	if len(r.uncut) > 0 {
		r.spans, r.ranges = append(r.spans, r.uncut...), append(r.ranges, make([]plan.Range, len(r.uncut))...)
		return r.replan(ctx)
	}
	ops, err := r.answerRequests(ctx)
	if err == nil && len(ops) == 0 {
		ops, err = r.splitOversized(ctx, splits)
	}
	switch {
	case err != nil:
		return err
	case len(ops) > 0:
		return r.commit(ctx, ops)
	}
	return r.replan(ctx)
}

func (r *round) replan(ctx context.Context) error {
	group := plan.Group{Ranges: r.ranges, Standby: r.definition.Standby}
	for id, m := range r.members {
		group.Instances = append(group.Instances, plan.Instance{ID: id, Leaving: m.Leaving})
	}
	roles := plan.Make(group)
	var ops []kv.Op
	for i, span := range r.spans {
		if roles[i] != r.ranges[i].Roles || i >= len(r.spans)-len(r.uncut) {
			ops = append(ops, r.putSlot(span, roles[i]))
		}
	}
	for _, batch := range state.Batches(ops) {
		if err := r.commit(ctx, batch); err != nil {
			return err
		}
	}
	r.uncut = nil
	return r.evict(ctx, roles)
}

// holding returns the index of the range that holds a key of the group's span.
func (r *round) holding(key []byte) int {
	return sort.Search(len(r.spans), func(i int) bool { return bytes.Compare(r.spans[i].Start, key) > 0 }) - 1
}

// find returns the index of the range with exactly that span.
func (r *round) find(span kv.Span) (int, bool) {
	i := r.holding(span.Start)
	return i, i >= 0 && r.spans[i].Equal(span)
}

func (r *round) barred(i int, id kv.SessionID) bool { return slices.Contains(r.ranges[i].Barred, id) }
