package planner_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/owner/internal/ids"
	"github.com/rangestore/rangestore/store/owner/internal/state"
)

func TestSuccessorFinishesTheFirstCut(t *testing.T) {
	g := newGroup(t, state.Definition{Ranges: 6})
	spans, err := ids.Even(kv.Prefix(prefix), 6)
	g.check(err)
	a := g.join("a")
	g.join("b")
	g.write(keys.PutSlot(state.Slot{Span: spans[0], Owner: a}), keys.PutSlot(state.Slot{Span: spans[1], Owner: a}))
	g.planner()
	g.settle(6)
	g.requireCut()
	if !slices.EqualFunc(g.slots(), spans, func(s state.Slot, span kv.Span) bool { return s.Span.Equal(span) }) {
		t.Fatalf("the slots are %v", g.slots())
	}
}

func TestRequests(t *testing.T) {
	g := newGroup(t, state.Definition{Ranges: 2})
	g.join("a")
	b := g.join("b")
	g.planner()
	g.settle(2)

	id := ids.Key(prefix, "alice")
	for range 2 { // asking again changes nothing
		g.check(g.ask(state.Request{Verb: state.Split, Key: append(slices.Clone(id), "m"...)})())
		g.settle(3)
	}
	g.requireCut()
	i := slices.IndexFunc(g.slots(), func(s state.Slot) bool { return s.Span.Contains(id) })
	cut := g.slots()[i].Span.Start
	if !bytes.HasPrefix(id, cut) {
		t.Fatalf("the cut is at %q, not just before %q", cut, id)
	}

	for _, to := range []string{"a", "b"} {
		g.check(g.ask(state.Request{Verb: state.Move, Key: id, To: to})())
		g.settle(3)
		if slot := g.slots()[i]; (slot.Owner == b) != (to == "b") {
			t.Fatalf("after a move to %s the slot is %v", to, slot)
		}
	}

	g.check(g.ask(state.Request{Verb: state.Merge, Key: cut})())
	g.settle(2)
	g.requireCut()

	for reason, r := range map[string]state.Request{
		"outside the group's span": {Verb: state.Split, Key: []byte("other")},
		"nothing before it":        {Verb: state.Split, Key: []byte(prefix)},
		"the most is":              {Verb: state.Split, Key: []byte(prefix + strings.Repeat("x", keys.MaxStart()))},
		"meet at":                  {Verb: state.Merge, Key: cut},
		"no two":                   {Verb: state.Merge, Key: []byte(prefix)},
		`no instance "c"`:          {Verb: state.Move, Key: id, To: "c"},
		"does not know":            {Verb: "shuffle", Key: id},
	} {
		if err := g.ask(r)(); !errors.Is(err, kv.ErrInvalid) || !strings.Contains(err.Error(), reason) {
			t.Errorf("%s %q: got %v, want %q", r.Verb, r.Key, err, reason)
		}
	}
	if !g.mirror.Await(g.ctx, func(s *state.State) bool { return len(s.Requests)+len(s.Answers) == 0 }) {
		t.Fatal("requests or answers were left behind")
	}
}

func TestRivalMovesAreBothAnswered(t *testing.T) {
	g := newGroup(t, state.Definition{Ranges: 1})
	for _, name := range []string{"a", "b", "c"} {
		g.join(name)
	}
	g.planner()
	g.settle(1)
	toB := g.ask(state.Request{Verb: state.Move, Key: []byte(prefix), To: "b"})
	toC := g.ask(state.Request{Verb: state.Move, Key: []byte(prefix), To: "c"})
	g.check(errors.Join(toB(), toC()))
	g.requireCut()
}

func TestTakeoverHalfwayThroughARequest(t *testing.T) {
	for _, c := range []struct {
		name    string
		verb    state.Verb
		halfway func([]state.Slot) bool
		// obeyFirst lets the range that is to be merged move.
		obeyFirst bool
		ranges    int
	}{
		{"split", state.Split, func(s []state.Slot) bool { return len(s) == 3 }, false, 3},
		{"merge, while moving", state.Merge, func(s []state.Slot) bool { return s[1].Next != 0 }, false, 1},
		{"merge, once planned", state.Merge, func(s []state.Slot) bool { return len(s) == 1 }, true, 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			g := newGroup(t, state.Definition{Ranges: 2})
			a := g.join("a")
			g.join("b")
			first := g.planner()
			g.settle(2)
			g.planner()

			right := g.slots()[1].Span
			key := right.Start
			if c.verb == state.Split {
				key = ids.Key(prefix, "alice")
			}
			finish := g.ask(state.Request{Verb: c.verb, Key: key})
			if c.obeyFirst {
				g.await("the move", func(s []state.Slot) bool { return s[1].Next == a })
				g.serve(right, a)
			}
			g.await("the first half", c.halfway)
			g.check(first.Close())
			g.check(finish())
			g.settle(c.ranges)
			g.requireCut()
		})
	}
}

func TestSplitsBySizeBetweenIDs(t *testing.T) {
	const splitSize = 4000
	g := newGroup(t, state.Definition{Ranges: 1, SplitSize: splitSize})
	var ops []kv.Op
	for id := range 12 {
		n := 8
		if id == 0 {
			n = 100 // too large for one range, and not to be cut
		}
		for i := range n {
			ops = append(ops, kv.Put(fmt.Append(ids.Key(prefix, fmt.Sprint(id)), i), make([]byte, 100)))
		}
	}
	g.write(ops...)
	g.join("a")
	g.join("b")
	g.planner()

	sizes := func(span kv.Span) (size int, byID map[string]int) {
		byID = map[string]int{}
		for _, op := range ops {
			if span.Contains(op.Key) {
				size += len(op.Key) + len(op.Value)
				byID[string(op.Key[:bytes.LastIndexByte(op.Key, '/')])]++
			}
		}
		return size, byID
	}
	g.obeyUntil(func() bool {
		slots := g.slots()
		return len(slots) > 0 && !slices.ContainsFunc(slots, func(s state.Slot) bool {
			size, byID := sizes(s.Span)
			return size > splitSize && len(byID) > 1
		})
	})
	g.settle(len(g.slots()))
	g.requireCut()
	_, whole := sizes(kv.Span{})
	for _, slot := range g.slots() {
		_, byID := sizes(slot.Span)
		if len(byID) == 0 {
			t.Errorf("%v was split off with no keys", slot.Span)
		}
		for id, n := range byID {
			if n != whole[id] {
				t.Errorf("%v has %d of the %d keys of %s", slot.Span, n, whole[id], id)
			}
		}
	}
}

func TestSuccessorThatIsNeverWarmIsPassedOver(t *testing.T) {
	g := newGroup(t, state.Definition{Ranges: 1})
	g.config.WarmTimeout = 100 * time.Millisecond
	a := g.join("a")
	g.planner()
	g.settle(1)
	g.join("b")
	c := g.join("c")
	g.write(keys.PutMember(state.Member{Session: a, Name: "a", Leaving: true}))
	g.await("the second successor", func(s []state.Slot) bool { return s[0].Owner == a && s[0].Next == c })
}

func TestOwnerThatKeepsItsLeaseIsRevoked(t *testing.T) {
	for _, reason := range []string{"move", "split"} {
		t.Run(reason, func(t *testing.T) {
			g := newGroup(t, state.Definition{Ranges: 1})
			a := g.join("a")
			g.planner()
			g.settle(1)
			b, stale := g.join("b"), g.leases[0]

			var finish func() error
			if reason == "split" {
				finish = g.ask(state.Request{Verb: state.Split, Key: ids.Key(prefix, "alice")})
			} else {
				finish = g.ask(state.Request{Verb: state.Move, Key: []byte(prefix), To: "b"})
				g.await("a successor", func(s []state.Slot) bool { return s[0].Next == b })
				g.write(keys.PutMark(state.Mark{Kind: state.Warm, Session: b, Span: stale.Span(), To: a}))
			}
			if !g.mirror.Await(g.ctx, func(s *state.State) bool { return len(s.Servers()) == 0 }) {
				t.Fatal("the old owner is still shown as serving")
			}
			if _, err := stale.Put(g.ctx, []byte(prefix), nil); !errors.Is(err, kv.ErrFenced) {
				t.Fatalf("the old owner's write: %v", err)
			}
			g.check(finish())
		})
	}
}

func TestLeaseThatACrashedOwnerPassedOnIsTakenBack(t *testing.T) {
	g := newGroup(t, state.Definition{Ranges: 1, Standby: true})
	a, next, standby := g.join("a"), g.join("next"), g.join("standby")
	span := kv.Prefix(prefix)
	g.serve(span, a)
	g.write(
		// No deadline comes to the rescue.
		keys.PutMember(state.Member{Session: next, Name: "next", StopTimeout: time.Hour}),
		keys.PutSlot(state.Slot{Span: span, Owner: a, Next: next, Standby: standby}),
		keys.PutMark(state.Mark{Kind: state.Warm, Session: next, Span: span, To: a, LSN: 1}),
		keys.PutMark(state.Mark{Kind: state.Warm, Session: standby, Span: span, LSN: 2}),
	)
	_, err := g.leases[0].Transfer(g.ctx, next)
	g.check(err)
	g.check(g.sessions[a].Close())
	g.planner()
	g.await("the heir", func(s []state.Slot) bool { return s[0].Owner == standby })
	_, err = g.sessions[standby].Acquire(g.ctx, span)
	g.check(err)
}

func TestPlannersAtRestCallTheStoreOnlyToMeasure(t *testing.T) {
	for _, splitSize := range []int64{0, 1 << 20} {
		t.Run(fmt.Sprint("SplitSize ", splitSize), func(t *testing.T) {
			g := newGroup(t, state.Definition{Ranges: 2, SplitSize: splitSize})
			g.join("a")
			g.planner()
			g.planner()
			g.settle(2)
			for g.meter.acquires.Load() < 4 { // the two ranges, and each planner's attempt
				g.check(g.client.Ready(g.ctx))
			}
			before := g.meter.calls.Load()
			for waiting := true; waiting; waiting = splitSize > 0 && g.meter.calls.Load() == before && g.ctx.Err() == nil {
				time.Sleep(20 * g.config.SizeInterval)
			}
			if calls := g.meter.calls.Load() - before; (calls > 0) != (splitSize > 0) {
				t.Fatalf("%d calls at rest", calls)
			}
		})
	}
}

func TestOwnerThatNeverServesIsPassedOver(t *testing.T) {
	g := newGroup(t, state.Definition{Ranges: 1})
	g.config.WarmTimeout = 25 * time.Millisecond
	a, b := g.join("a"), g.join("b")
	g.write(keys.PutSlot(state.Slot{Span: kv.Prefix(prefix), Owner: a}))
	g.planner()
	g.await("another owner", func(s []state.Slot) bool { return s[0].Owner == b })
}

func TestHalfOfASplitMovesOnlyOnceItsSuccessorIsWarm(t *testing.T) {
	g := newGroup(t, state.Definition{Ranges: 1})
	a := g.join("a")
	g.planner()
	g.settle(1)
	b := g.join("b")
	finish := g.ask(state.Request{Verb: state.Split, Key: ids.Key(prefix, "alice")})
	g.await("a half to be meant for b", func(slots []state.Slot) bool {
		return slices.ContainsFunc(slots, func(s state.Slot) bool { return s.Owner == b || s.Next == b })
	})
	if slots := g.slots(); slots[0].Owner != a || slots[1].Owner != a {
		t.Errorf("a half was taken from the only instance that has a copy: the slots are %v", slots)
	}
	g.check(finish())
	g.settle(2)
}

func TestFirstCutWaitsForRoom(t *testing.T) {
	g := newGroup(t, state.Definition{Ranges: 2})
	g.meter.full.Store(true)
	g.join("a")
	g.planner()
	g.settle(2)
	if g.meter.full.Load() {
		t.Fatal("no cut was refused")
	}
}

func TestOwnerKeepsARangeWhoseSuccessorCrashedWithTheLease(t *testing.T) {
	g := newGroup(t, state.Definition{Ranges: 1})
	a, b, c := g.join("a"), g.join("b"), g.join("c")
	span := kv.Prefix(prefix)
	g.write(
		keys.PutMember(state.Member{Session: a, Name: "a", Leaving: true}),
		keys.PutSlot(state.Slot{Span: span, Owner: a, Next: b}),
		keys.PutMark(state.Mark{Kind: state.Handed, Session: a, Span: span, To: b}),
	)
	g.check(g.sessions[b].Close())
	g.planner()
	g.await("another successor", func(s []state.Slot) bool { return s[0].Next != b })
	if slot := g.slots()[0]; slot.Owner != a || slot.Next != c {
		t.Fatalf("c is not warmed while a serves: the slot is %v", slot)
	}
}
