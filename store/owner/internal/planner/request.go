package planner

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/owner/internal/ids"
	"github.com/rangestore/rangestore/store/owner/internal/plan"
	"github.com/rangestore/rangestore/store/owner/internal/state"
)

// request is one that is not done. Each of its methods returns the transaction
// that is its next step, or nothing while it has to wait.
type request struct {
	*round
	state.Request
	id kv.SessionID
}

// answerRequests returns the next step of the oldest request that has one.
func (r *round) answerRequests(ctx context.Context) ([]kv.Op, error) {
	for id := range r.answers {
		if _, ok := r.requests[id]; !ok {
			return []kv.Op{r.Keys.DeleteAnswer(id)}, nil
		}
	}
	oldest := func(a, b kv.SessionID) int { return cmp.Compare(r.requests[a].LSN, r.requests[b].LSN) }
	for _, id := range slices.SortedFunc(maps.Keys(r.requests), oldest) {
		if !r.answers[id].Done {
			if ops, err := (request{r, r.requests[id], id}).step(ctx); err != nil || len(ops) > 0 {
				return ops, err
			}
		}
	}
	return nil, nil
}

func (q request) step(ctx context.Context) ([]kv.Op, error) {
	switch {
	case !q.definition.Span.Contains(q.Key):
		return q.refuse("key %.128q is outside the group's span %v", q.Key, q.definition.Span), nil
	case q.Verb == state.Split:
		return q.split(ctx)
	case q.Verb == state.Merge:
		return q.merge(), nil
	case q.Verb == state.Move:
		return q.move(), nil
	}
	return q.refuse("the planner does not know how to %.32q", q.Verb), nil
}

func (q request) split(ctx context.Context) ([]kv.Op, error) {
	cut := ids.Boundary(q.definition.Span, q.Key)
	if bytes.Compare(cut, q.definition.Span.Start) <= 0 {
		return q.refuse("a cut at %.128q would leave nothing before it in the group's span", q.Key), nil
	}
	if len(cut) > q.Keys.MaxStart() {
		return q.refuse("a range cannot begin at a key of %d bytes: the most is %d", len(cut), q.Keys.MaxStart()), nil
	}
	i := q.holding(cut)
	if bytes.Equal(q.spans[i].Start, cut) {
		return q.doneOnceServed(i-1, i), nil
	}
	if !q.hold(i) || q.ranges[i].Passing() {
		return nil, nil
	}
	if room, err := q.room(ctx); err != nil {
		return nil, err
	} else if room == 0 {
		return q.refuse("the store has no room for another range: the most is %d", kv.MaxRanges), nil
	}
	return q.halve(i, cut), nil
}

// merge first moves the right range to the owner of the left, which so has a copy of both.
func (q request) merge() []kv.Op {
	right := q.holding(q.Key)
	if _, merged := q.answers[q.id]; merged {
		return q.doneOnceServed(right)
	}
	if right == 0 || !bytes.Equal(q.spans[right].Start, q.Key) {
		return q.refuse("no two of the group's ranges meet at %.128q, which lies in %v", q.Key, q.spans[right])
	}
	left := right - 1
	roles := q.ranges[left].Roles
	owner, alive := q.members[roles.Owner]
	switch {
	case !q.hold(left, right) || roles.Next != 0 || !alive || owner.Leaving:
		return nil
	case q.ranges[right].Owner != roles.Owner || q.ranges[right].Next != 0:
		return q.steer(right, owner, q.ranges[right].Pinned)
	}
	return []kv.Op{
		q.putRecut(kv.Span{Start: q.spans[left].Start, End: q.spans[right].End}, roles),
		q.Keys.DeleteSlot(state.Slot{Span: q.spans[right]}),
		q.Keys.PutAnswer(q.id, state.Answer{}),
	}
}

func (q request) move() []kv.Op {
	i := q.holding(q.Key)
	for id, m := range q.members {
		switch {
		case m.Name != q.To:
			continue
		case m.Leaving:
			return q.refuse("instance %q is leaving", q.To)
		case !q.hold(i):
			return nil
		case q.ranges[i].Served && q.ranges[i].Roles == plan.Roles{Owner: id, Standby: q.ranges[i].Standby, Pinned: q.LSN}:
			return q.doneOnceServed(i)
		}
		return q.steer(i, m, q.LSN)
	}
	return q.refuse("the group has no instance %.256q", q.To)
}

// steer begins a planned move, unless it is under way or another cannot be called off.
func (q request) steer(i int, to state.Member, pinned uint64) []kv.Op {
	if q.barred(i, to.Session) {
		return q.refuse("instance %q failed at %v, or did not catch up with it in time", to.Name, q.spans[i])
	}
	rg := &q.ranges[i]
	roles := rg.Toward(to.Session)
	if roles.Pinned = pinned; roles == rg.Roles || rg.Owner == 0 || ((rg.Passing() || rg.Taken) && roles.Next != rg.Next) {
		return nil
	}
	return []kv.Op{q.putSlot(q.spans[i], roles)}
}

// hold keeps balancing and later requests off some ranges, and reports whether no
// earlier request has any of them.
func (q request) hold(indexes ...int) bool {
	if slices.ContainsFunc(indexes, func(i int) bool { return q.busy[i] }) {
		return false
	}
	for _, i := range indexes {
		q.busy[i], q.ranges[i].Held = true, true
	}
	return true
}

func (q request) doneOnceServed(indexes ...int) []kv.Op {
	for _, i := range indexes {
		if !q.ranges[i].Served {
			// Or a later request could undo this one, which would then be done again.
			for _, i := range indexes {
				q.busy[i] = true
			}
			return nil
		}
	}
	return []kv.Op{q.Keys.PutAnswer(q.id, state.Answer{Done: true})}
}

func (q request) refuse(format string, args ...any) []kv.Op {
	return []kv.Op{q.Keys.PutAnswer(q.id, state.Answer{Done: true, Refusal: fmt.Sprintf(format, args...)})}
}
