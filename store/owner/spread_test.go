package owner_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow"
	"github.com/rangestore/rangestore/store/owner"
	"github.com/rangestore/rangestore/store/storetest"
)

func TestRangeReadsItsOwnWritesAndOnlyItMayWrite(t *testing.T) {
	eachBackend(t, func(e *env) {
		a := e.join("a")
		if ranges := e.settle(a); len(ranges) != e.opts.Ranges {
			e.Fatalf("the ranges are %v", spansOf(ranges))
		}
		key := idKey(1)
		r, _ := a.Local(key)
		for n := range byte(20) {
			check(e, errOf(r.Put(e.ctx, key, []byte{n})))
			if item, err := r.Get(e.ctx, key); err != nil || item.Value[0] != n {
				e.Fatalf("after write %d, read %v with %v", n, item.Value, err)
			}
		}
		check(e, errOf(r.Delete(e.ctx, key)))
		wantError(e, errOf(r.Get(e.ctx, key)), kv.ErrNotFound)
		wantError(e, errOf(r.Get(e.ctx, r.Span().End)), kv.ErrInvalid)
		wantError(e, errOf(r.Put(r.Context(), []byte(kv.Reserved+"g"), nil)), kv.ErrInvalid)
		for _, outside := range []string{"a", "z"} {
			if _, ok := a.Local([]byte(outside)); ok {
				e.Errorf("the instance serves %q", outside)
			}
		}
		wantError(e, errOf(e.c.Put(e.ctx, key, nil)), kv.ErrLeased)

		check(e, a.Leave(e.ctx))
		wantError(e, a.Err(), kv.ErrClosed)
		wantError(e, context.Cause(r.Context()), kv.ErrFenced)
		wantError(e, errOf(r.Get(e.ctx, key)), kv.ErrFenced)
		wantError(e, errOf(r.Put(e.ctx, key, nil)), kv.ErrFenced)
		if _, err := e.c.Put(e.ctx, key, nil); err == nil {
			e.Error("the span is not guarded between owners")
		}
		if sessions, err := e.c.Sessions(e.ctx); err != nil || len(sessions) > 0 {
			e.Errorf("the sessions are %v, with %v", sessions, err)
		}
	})
}

func TestJoinAndLeaveMoveFewRangesUnderLoad(t *testing.T) {
	eachBackend(t, func(e *env) {
		a := e.join("a")
		e.settle(a)
		load := e.startLoad(a)
		defer load.stop()
		b := e.join("b")
		load.add(b)
		e.settle(a, b)
		c := e.join("c")
		load.add(c)
		e.settle(a, b, c)
		check(e, a.Leave(e.ctx))
		// Leave returns only once the successors serve.
		if len(b.ranges()) != 3 || len(c.ranges()) != 3 {
			e.Errorf("after the leave, b has %v and c has %v", spansOf(b.ranges()), spansOf(c.ranges()))
		}
		writes := load.writes.Load()
		e.await("writes go on", func() bool { return load.writes.Load() > writes+50 })
		if given := []int{len(a.history()), len(b.history()), len(c.history())}; !slices.Equal(given, []int{6, 4, 3}) {
			e.Errorf("the instances were given %v ranges in all, want 6, 4 and 3", given)
		}
	})
}

func TestLeasePassesInOneCommand(t *testing.T) {
	e := newEnv(t, storetest.Options{})
	e.opts.Ranges = 1
	a := e.join("a")
	first := e.settle(a)[0]
	b := e.join("b")
	check(t, a.Leave(e.ctx))
	second := e.settle(b)[0]

	ctx, cancel := context.WithCancel(e.ctx)
	defer cancel()
	status, err := e.c.Status(ctx)
	check(t, err)
	from := rangefollow.Cursor{StoreID: status.StoreID, Timeline: status.Timeline, LSN: first.Fence().Epoch}
	for event, err := range e.c.Follow(ctx, e.opts.Span, rangefollow.Options{From: from}) {
		if check(t, err); len(event.Records) > 0 {
			if next := event.Records[0]; next.LSN != second.Fence().Epoch || next.Lease.HolderName != "b" {
				t.Errorf("after a's lease came %+v, with %+v", next, next.Lease)
			}
			return
		}
	}
}

func TestSuccessorThatNeverCatchesUpIsPassedOver(t *testing.T) {
	e := newEnv(t, storetest.Options{})
	e.opts.Ranges, e.opts.WarmTimeout = 1, time.Second
	a := e.join("a")
	first := e.settle(a)[0]
	e.fill(10, nil, a)
	stuck := e.tap()
	stuck.stalled.Store(true)
	b := e.joinWith(stuck.client, "b", nil)

	left := make(chan error)
	go func() { left <- a.Leave(e.ctx) }()
	e.await("b is being warmed", func() bool { return stuck.broken.Load() > 0 })
	check(t, errOf(first.Put(e.ctx, idKey(10), nil)))
	c := e.join("c")
	check(t, <-left)
	e.wantKeys(c.ranges(), 11)
	if len(a.history()) != 1 || len(b.history()) != 0 {
		t.Errorf("a was given %d ranges and b %d, want 1 and 0", len(a.history()), len(b.history()))
	}
}

func TestStandbyThatHasFallenBehindIsNotHandedTheRange(t *testing.T) {
	e := newEnv(t, storetest.Options{})
	e.opts.Ranges, e.opts.Standby, e.opts.WarmTimeout = 1, true, 200*time.Millisecond
	a := e.join("a")
	first := e.settle(a)[0]
	stuck := e.tap()
	e.joinWith(stuck.client, "b", nil)
	e.awaitWarmStandbys()
	stuck.stalled.Store(true)
	e.fill(1, nil, a)

	wantError(t, owner.Move(e.ctx, e.c, groupName, idKey(0), "b"), kv.ErrInvalid)
	check(t, errOf(first.Put(e.ctx, idKey(0), nil)))

	// Leave gives up with its context.
	ctx, cancel := context.WithTimeout(e.ctx, 50*time.Millisecond)
	defer cancel()
	wantError(t, a.Leave(ctx), context.DeadlineExceeded)
	wantError(t, a.Err(), kv.ErrClosed)
}

func TestAllLeaveAtOnce(t *testing.T) {
	e := newEnv(t, storetest.Options{})
	members := []*member{e.join("a"), e.join("b"), e.join("c")}
	e.settle(members...)
	left := make(chan error)
	for _, m := range members {
		go func() { left <- m.Leave(e.ctx) }()
	}
	for range members {
		if err := <-left; err != nil {
			t.Error(err)
		}
	}
}

func TestRangesSplitBySizeBetweenIDs(t *testing.T) {
	const ids, parts = 16, "wxyz"
	e := newEnv(t, storetest.Options{})
	e.opts.Ranges, e.opts.SplitSize = 1, 20<<10
	e.opts = e.opts.Hurried(20 * time.Millisecond)
	members := []*member{e.join("a"), e.join("b")}
	for id := range ids {
		var txn kv.Txn
		for _, part := range []byte(parts) {
			txn.Then = append(txn.Then, kv.Put(append(idKey(id), part), make([]byte, 1<<10)))
		}
		check(t, e.route(members, idKey(id), func(r *owner.Range) error { return errOf(r.Txn(e.ctx, txn)) }))
	}
	var ranges []*owner.Range
	e.await("the range has been split", func() bool { ranges = e.settle(members...); return len(ranges) >= 4 })
	for _, r := range ranges {
		for id := range ids {
			if keys := kv.Prefix(string(idKey(id))); keys.Overlaps(r.Span()) && !keys.Intersect(r.Span()).Equal(keys) {
				t.Errorf("%v cuts among the keys of id %d", r.Span(), id)
			}
		}
	}
}

func TestAtRestOnlySessionsAreRenewed(t *testing.T) {
	e := newEnv(t, storetest.Options{})
	e.opts.Standby, e.opts.TTL = true, crashTTL
	taps := []*tap{e.tap(), e.tap()}
	e.settle(e.joinWith(taps[0].client, "a", nil), e.joinWith(taps[1].client, "b", nil))
	e.awaitWarmStandbys()
	calls := func() int64 { return taps[0].calls.Load() + taps[1].calls.Load() }
	last, since := calls(), taps[0].renewals.Load()
	e.await("nothing else is sent during a whole interval between renewals", func() bool {
		if now := calls(); now != last {
			last, since = now, taps[0].renewals.Load()
		}
		return taps[0].renewals.Load() >= since+2
	})
}
