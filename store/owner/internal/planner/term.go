package planner

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/owner/internal/ids"
	"github.com/rangestore/rangestore/store/owner/internal/plan"
	"github.com/rangestore/rangestore/store/owner/internal/state"
)

const (
	// A round looks at every range. Resting restFactor times as long afterwards, up
	// to maxRest, gathers a storm of changes into a few rounds.
	restFactor = 8
	maxRest    = 200 * time.Millisecond
	// gatherPerRange is how long a new group waits for more instances after each
	// that joins, so that the first is not given thousands of ranges only to lose them.
	gatherPerRange = 50 * time.Microsecond
	maxGatherings  = 8
	// cutsAtOnce keeps the command that first cuts the span short.
	cutsAtOnce = 250
)

// term is the planner under one lease. One goroutine owns it; measure only reads
// what begin has set, and sends to oversized.
type term struct {
	Config
	lease      *client.Lease
	definition state.Definition
	// uncut is the part of the first cut that has no slots yet.
	uncut     []kv.Span
	oversized chan split
	waits     map[string]*wait // by the start of the slot
	// recut holds the owners of the slots that a split or merge has made, by start,
	// until they serve. They have a copy, though no mark says so of the new span.
	recut map[string]kv.SessionID
}

// begin guards the span, and finishes cutting it.
func (t *term) begin(ctx context.Context) error {
	if err := t.Mirror.WaitFor(ctx, t.lease.Fence().Epoch); err != nil {
		return err
	}
	var slots []state.Slot
	t.Mirror.Read(func(s *state.State) {
		if slots = s.Slots(); s.Definition != nil {
			t.definition = *s.Definition
		}
	})
	if t.definition.Version == 0 {
		return fmt.Errorf("%w: the group was removed", kv.ErrNotFound)
	}
	span := t.definition.Span
	if err := t.Client.Guard(ctx, span); err != nil {
		return err
	}
	// The first slots are written in key order, and before any is split.
	if n := len(slots); n > 0 && string(slots[n-1].Span.End) == string(span.End) {
		return nil
	}
	spans, err := ids.Even(span, t.definition.Ranges)
	if err != nil {
		return err
	}
	t.uncut = spans[min(len(slots), len(spans)):]
	var cuts [][]byte
	for _, span := range spans[min(len(slots)+1, len(spans)):] {
		cuts = append(cuts, span.Start)
	}
	for some := range slices.Chunk(cuts, cutsAtOnce) {
		if err := t.Client.Split(ctx, some...); err != nil {
			return err
		}
	}
	t.gather(ctx)
	return nil
}

func (t *term) gather(ctx context.Context) {
	members := func() (n int) {
		t.Mirror.Read(func(s *state.State) { n = len(s.Members) })
		return n
	}
	for range maxGatherings {
		before := members()
		if !sleep(ctx, time.Duration(len(t.uncut))*gatherPerRange) || members() == before {
			return
		}
	}
}

// run makes a round after every change and at every deadline, until one fails.
func (t *term) run(ctx context.Context) error {
	watch := t.Mirror.Watch()
	defer watch.Close()
	var alarm <-chan time.Time
	for {
		var splits []split
		select {
		case <-watch.Signal:
		case <-alarm:
		case first := <-t.oversized:
			for splits = append(splits, first); len(splits) < maxSplits && len(t.oversized) > 0; {
				splits = append(splits, <-t.oversized)
			}
		case <-ctx.Done():
			return ctx.Err()
		}
		r := &round{term: t, now: time.Now(), busy: map[int]bool{}}
		watch.Read(func(s *state.State, _ state.Changes) { r.observe(s) })
		rest := min(restFactor*time.Since(r.now), maxRest)
		if err := r.act(ctx, splits); err != nil {
			return err
		}
		if alarm = nil; !r.alarm.IsZero() {
			alarm = time.After(time.Until(r.alarm))
		}
		sleep(ctx, rest)
	}
}

// commit runs ops as one transaction, and waits until the mirror shows it.
func (t *term) commit(ctx context.Context, ops []kv.Op) error {
	result, err := t.lease.Txn(ctx, kv.Txn{Then: ops})
	if err != nil {
		return err
	}
	return t.Mirror.WaitFor(ctx, result.LSN)
}

// putRecut is putSlot for a span that is made of ranges which r.Owner has.
func (t *term) putRecut(span kv.Span, r plan.Roles) kv.Op {
	t.recut[string(span.Start)] = r.Owner
	return t.putSlot(span, r)
}

func (t *term) putSlot(span kv.Span, r plan.Roles) kv.Op {
	return t.Keys.PutSlot(state.Slot{Span: span, Owner: r.Owner, Next: r.Next, Standby: r.Standby, Pinned: r.Pinned})
}
