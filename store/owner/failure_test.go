package owner_test

import (
	"bytes"
	"context"
	"errors"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/store/owner"
	"github.com/rangestore/rangestore/store/owner/internal/state"
	"github.com/rangestore/rangestore/store/storetest"
)

func TestFailedFunctionLosesItsRange(t *testing.T) {
	for name, fail := range map[string]func() error{
		"error":  func() error { return errors.New("out of order") },
		"panic":  func() error { panic("out of order") },
		"goexit": func() error { runtime.Goexit(); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t, storetest.Options{})
			e.opts.Ranges = 1
			now := make(chan struct{})
			a := e.joinWith(e.c, "a", func(ctx context.Context, _ *owner.Range) error {
				select {
				case <-now:
					return fail()
				case <-ctx.Done():
					return nil
				}
			})
			old := e.settle(a)[0]
			e.fill(3, nil, a)
			b := e.join("b")
			close(now)
			e.wantKeys(e.settle(b), 3)
			wantError(t, errOf(old.Put(e.ctx, idKey(0), nil)), kv.ErrFenced)
			if cause := context.Cause(old.Context()); !strings.Contains(cause.Error(), "its function failed") {
				t.Errorf("the range ended with %v", cause)
			}
			check(t, a.Err())
		})
	}
}

func TestLoneInstanceTriesAFailedFunctionAgain(t *testing.T) {
	e := newEnv(t, storetest.Options{})
	e.opts.Ranges = 1
	var calls atomic.Int64
	a := e.joinWith(e.c, "a", func(context.Context, *owner.Range) error {
		if calls.Add(1) == 1 {
			return errors.New("not yet")
		}
		return nil
	})
	e.await("the function is called again", func() bool { return calls.Load() == 2 })
	e.fill(1, nil, a)
}

func TestSuccessorThatFailsGivesTheRangeBack(t *testing.T) {
	e := newEnv(t, storetest.Options{})
	e.opts.Ranges = 2
	a := e.join("a")
	e.settle(a)
	e.fill(10, nil, a)
	b := e.joinWith(e.c, "b", func(context.Context, *owner.Range) error { return errors.New("out of order") })
	e.await("b has failed", func() bool { return len(b.history()) > 0 })
	<-b.history()[0].Context().Done()
	e.await("a has both ranges", func() bool { return len(a.ranges()) == 2 })
	e.fill(20, nil, a)
}

func TestFunctionThatWillNotStopIsLeftBehind(t *testing.T) {
	e := newEnv(t, storetest.Options{})
	e.opts.Ranges, e.opts.StopTimeout = 1, 100*time.Millisecond
	release := make(chan struct{})
	defer close(release)
	a := e.joinWith(e.c, "a", func(context.Context, *owner.Range) error {
		<-release
		return nil
	})
	old := e.settle(a)[0]
	b := e.join("b")
	if err := a.Leave(e.ctx); err == nil || !strings.Contains(err.Error(), "would not stop") {
		t.Errorf("Leave returned %v", err)
	}
	wantError(t, errOf(old.Put(e.ctx, idKey(0), nil)), kv.ErrFenced)
	e.fill(1, nil, b)
}

// writes picks the transactions that begin with key.
func writes(key []byte) picker {
	return func(req *kvpb.Request) bool {
		ops := req.GetTxn().GetThenOps()
		return len(ops) > 0 && bytes.Equal(ops[0].GetKey(), key)
	}
}

// brief returns a context for a call that is sure not to be answered.
func (e *env) brief() context.Context {
	ctx, cancel := context.WithTimeout(e.ctx, 100*time.Millisecond)
	e.Cleanup(cancel)
	return ctx
}

func TestWriteInDoubtHoldsTheRangeUntilItIsSettled(t *testing.T) {
	for _, lost := range []string{"request", "answer"} {
		t.Run(lost, func(t *testing.T) {
			e := newEnv(t, storetest.Options{})
			e.opts.Ranges = 1
			line, key := e.tap(), idKey(0)
			r := e.settle(e.joinWith(line.client, "a", nil))[0]
			fault := map[string]*atomic.Pointer[picker]{"request": &line.unsent, "answer": &line.unanswered}[lost]
			pick(fault, writes(key))
			wantError(t, errOf(r.Put(e.brief(), key, []byte("v"))), kv.ErrOutcomeUnknown)

			wantError(t, errOf(r.Get(e.brief(), key)), kv.ErrUnavailable)
			wantError(t, errOf(r.Put(e.brief(), idKey(1), nil)), kv.ErrUnavailable)
			for _, err := range r.Scan(e.brief(), kv.Span{}) {
				wantError(t, err, kv.ErrUnavailable)
			}

			fault.Store(nil)
			item, err := r.Get(e.ctx, key)
			if check(t, err); item.Version != 1 {
				t.Errorf("the write took effect %d times", item.Version)
			}
			e.wantKeys([]*owner.Range{r}, 1)
		})
	}
}

func TestWriteThatCannotBeSettledEndsTheEpoch(t *testing.T) {
	e := newEnv(t, storetest.Options{})
	e.opts.Ranges = 1
	line, key := e.tap(), idKey(0)
	a := e.joinWith(line.client, "a", nil)
	old := e.settle(a)[0]
	pick(&line.unanswered, writes(key))
	wantError(t, errOf(old.Put(e.brief(), key, nil)), kv.ErrOutcomeUnknown)
	e.await("the write has happened", func() bool { return errOf(e.c.Get(e.ctx, key)) == nil })
	pick(&line.forgotten, writes(key))
	wantError(t, errOf(old.Get(e.ctx, key)), kv.ErrFenced)
	ranges := e.settle(a)
	if e.wantKeys(ranges, 1); ranges[0].Fence().Epoch <= old.Fence().Epoch {
		t.Errorf("after %v came %v", old.Fence(), ranges[0].Fence())
	}
}

func TestWriteInDoubtDoesNotKeepTheRangeFromMoving(t *testing.T) {
	e := newEnv(t, storetest.Options{})
	e.opts.Ranges, e.opts.StopTimeout = 1, 200*time.Millisecond
	line, key := e.tap(), idKey(0)
	a := e.joinWith(line.client, "a", nil)
	old := e.settle(a)[0]
	var late atomic.Pointer[kvpb.Request]
	pick(&line.unsent, func(req *kvpb.Request) bool {
		if writes(key)(req) {
			late.Store(req)
		}
		return writes(key)(req)
	})
	wantError(t, errOf(old.Put(e.brief(), key, nil)), kv.ErrOutcomeUnknown)
	b := e.join("b")
	check(t, owner.Move(e.ctx, e.c, groupName, key, "b"))
	wantError(t, errOf(old.Get(e.ctx, key)), kv.ErrFenced)

	answer := make(chan *kvpb.Response, 1)
	line.Backend.Call(late.Load(), func(resp *kvpb.Response) { answer <- resp })
	if resp := <-answer; resp.GetError() == nil {
		t.Error("the write was admitted in the next epoch")
	}
	e.wantKeys(e.settle(b), 0)
}

func TestOwnerThatCrashesInMidHandoverStrandsNoLease(t *testing.T) {
	e := newEnv(t, storetest.Options{})
	e.opts.Ranges, e.opts.TTL = 1, crashTTL
	line := e.tap()
	a := e.joinWith(line.client, "a", nil)
	e.settle(a)
	e.fill(3, nil, a)
	e.opts.TTL = time.Hour
	b := e.join("b")
	pick(&line.unanswered, func(req *kvpb.Request) bool { return req.GetTransfer() != nil })
	left := make(chan error, 1)
	go func() { left <- a.Leave(e.ctx) }()
	var passed kv.Range
	e.await("the lease has passed", func() bool {
		ranges, err := e.c.Ranges(e.ctx, e.opts.Span)
		check(t, err)
		passed = ranges[0]
		return passed.HolderName == "b"
	})
	e.crash(a, line)
	wantError(t, <-left, kv.ErrClosed)
	ranges := e.settle(b)
	if e.wantKeys(ranges, 3); ranges[0].Fence() != passed.Fence() {
		t.Errorf("b was passed %v, and serves under %v", passed.Fence(), ranges[0].Fence())
	}
}

func TestLeaseThatWasPassedInVainIsTakenBack(t *testing.T) {
	e := newEnv(t, storetest.Options{})
	e.opts.Ranges, e.opts.StopTimeout = 1, time.Hour // so the planner revokes nothing
	line := e.tap()
	a := e.joinWith(line.client, "a", nil)
	e.settle(a)
	e.join("b")
	// The transfer goes out only after b has ceased to be the successor.
	transferring, proceed := make(chan struct{}), make(chan struct{})
	pick(&line.unsent, func(req *kvpb.Request) bool {
		if req.GetTransfer() != nil {
			line.unsent.Store(nil)
			close(transferring)
			<-proceed
		}
		return false
	})
	ctx, cancel := context.WithCancel(e.ctx)
	moved := make(chan error)
	go func() { moved <- owner.Move(ctx, e.c, groupName, idKey(0), "b") }()
	<-transferring
	cancel()
	if err := <-moved; !errors.Is(err, kv.ErrOutcomeUnknown) {
		t.Errorf("the cancelled move returned %v", err)
	}
	plan := state.Keys(groupName)
	slot := e.state().Slots()[0]
	slot.Next, slot.Pinned = 0, 0
	ranges, err := e.c.Ranges(reserved.Allow(e.ctx), plan.Plan())
	check(t, err)
	check(t, errOf(e.c.Txn(reserved.Allow(e.ctx), kv.Txn{Fences: []kv.Fence{ranges[0].Fence()}, Then: []kv.Op{plan.PutSlot(slot)}})))
	close(proceed)
	e.fill(1, nil, a)
}
