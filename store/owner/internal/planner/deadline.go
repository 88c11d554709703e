package planner

import (
	"context"
	"errors"
	"maps"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/owner/internal/plan"
	"github.com/rangestore/rangestore/store/owner/internal/state"
)

const (
	// stopGrace is added to the instances' StopTimeout, for the calls that follow it.
	stopGrace = time.Second
	// maxDoublings bounds how far passing over stretches a range's WarmTimeout.
	maxDoublings = 8
	// An owner that fills its copy from nothing gets coldFactor times as long as a
	// successor, since the range is not served while another starts over.
	coldFactor = 4
	// maxRevoking revocations travel together. No round is made until all are done.
	maxRevoking = 256
)

// wait is what the planner remembers of a range that is not at rest.
type wait struct {
	owner, next      kv.SessionID
	passing, resting bool
	// since is when owner or next last changed, and stirred when that or passing
	// did, or the range's lease was last looked at.
	since, stirred time.Time
	// overdue says that the range's lease is to be looked at.
	overdue bool
	// passedOver holds until when each instance is barred.
	passedOver map[kv.SessionID]time.Time
	doublings  int
}

// due reports whether a deadline has come, and sets the alarm if not.
func (r *round) due(deadline time.Time) bool {
	if !deadline.After(r.now) {
		return true
	}
	if r.alarm.IsZero() || deadline.Before(r.alarm) {
		r.alarm = deadline
	}
	return false
}

// applyDeadlines adds to r.ranges what follows from waiting too long.
func (r *round) applyDeadlines() {
	patience := stopGrace
	for _, m := range r.members {
		patience = max(patience, m.StopTimeout+stopGrace)
	}
	waits := map[string]*wait{}
	for i, span := range r.spans {
		rg, w := &r.ranges[i], r.waits[string(span.Start)]
		resting := rg.Owner == 0 || (rg.Served && rg.Next == 0)
		if w == nil {
			if resting {
				continue
			}
			w = new(wait)
		}
		w.track(rg, r.now)
		if !resting && !rg.Taken {
			r.hurry(span, rg, w, patience)
		}
		if w.resting = resting; !resting || len(w.passedOver) > 0 {
			waits[string(span.Start)] = w
		}
		maps.DeleteFunc(w.passedOver, func(_ kv.SessionID, until time.Time) bool { return r.due(until) })
		for id := range w.passedOver {
			rg.Barred = append(rg.Barred, id)
		}
	}
	r.waits = waits
}

func (w *wait) track(rg *plan.Range, now time.Time) {
	if w.resting || w.owner != rg.Owner || w.next != rg.Next {
		w.owner, w.next, w.since, w.stirred = rg.Owner, rg.Next, now, now
	}
	if w.passing != rg.Passing() {
		w.passing, w.stirred = rg.Passing(), now
	}
}

func (r *round) hurry(span kv.Span, rg *plan.Range, w *wait, patience time.Duration) {
	if (w.passing || !rg.Served) && (w.overdue || r.due(w.stirred.Add(patience))) {
		w.overdue, rg.Taken = true, w.passing
	}
	slow, timeout := rg.Next, r.WarmTimeout<<w.doublings
	if slow == 0 {
		slow, timeout = rg.Owner, coldFactor*timeout
	}
	if !w.passing && r.due(w.since.Add(timeout)) {
		r.Logger.Warn("passing over an instance whose copy is not ready", "span", span, "instance", r.members[slow].Name, "waited", timeout)
		if w.passedOver == nil {
			w.passedOver = map[kv.SessionID]time.Time{}
		}
		w.passedOver[slow] = r.now.Add(r.WarmTimeout << w.doublings)
		w.since, w.doublings = r.now, min(w.doublings+1, maxDoublings)
	}
}

// evict ends the leases that stand in the way of overdue ranges. It names each by
// its fence, so a planner that has been replaced cannot end a later one.
func (r *round) evict(ctx context.Context, roles []plan.Roles) error {
	overdue := map[int]bool{}
	var hull kv.Span
	for i, span := range r.spans {
		w := r.waits[string(span.Start)]
		if w == nil {
			continue
		}
		// An owner that crashed may have passed the lease on without saying so.
		_, alive := r.members[w.owner]
		if w.overdue || (!alive && w.passing && roles[i].Owner != w.next) {
			if len(overdue) == 0 {
				hull.Start = span.Start
			}
			overdue[i], hull.End = true, span.End
			w.overdue, w.stirred = false, r.now
			r.due(r.now.Add(stopGrace))
		}
	}
	if len(overdue) == 0 {
		return nil
	}
	leased, err := r.Client.Ranges(ctx, hull)
	if err != nil {
		return err
	}
	var revoking errgroup.Group
	revoking.SetLimit(maxRevoking)
	for _, held := range leased {
		i, exact := r.find(held.Span)
		rightful := exact && (held.Holder == roles[i].Owner || (held.Holder == roles[i].Next && roles[i].Owner == r.ranges[i].Owner))
		blocking := false
		for i = max(i, 0); i < len(r.spans) && r.spans[i].Overlaps(held.Span); i++ {
			blocking = blocking || overdue[i]
		}
		if held.Holder != 0 && blocking && !rightful {
			revoking.Go(func() error { return r.revoke(ctx, held) })
		}
	}
	return revoking.Wait()
}

func (r *round) revoke(ctx context.Context, held kv.Range) error {
	r.Logger.Warn("revoking a lease that was not given up", "span", held.Span, "holder", held.HolderName)
	if err := r.Client.Release(ctx, held.Fence()); errors.Is(err, kv.ErrFenced) {
		return nil
	} else if err != nil {
		return err
	}
	// The holder may be serving a new range with the same start by now.
	withdraw := r.Keys.DeleteMark(state.Mark{Kind: state.Serving, Session: held.Holder, Span: held.Span})
	var seen uint64
	r.Mirror.Read(func(s *state.State) {
		if m, ok := s.Mark(state.Serving, held.Span, held.Holder); ok && m.Fence == held.Fence() {
			seen = s.LSN
		}
	})
	unchanged := kv.Compare{Key: withdraw.Key, Field: kv.FieldModLSN, Relation: kv.Less, Number: seen + 1}
	return r.commit(ctx, []kv.Op{kv.Nested(kv.Txn{If: []kv.Compare{unchanged}, Then: []kv.Op{withdraw}})})
}
