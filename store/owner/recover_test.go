package owner_test

import (
	"bytes"
	"context"
	"slices"
	"testing"
	"time"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/store/owner"
	"github.com/rangestore/rangestore/store/owner/internal/state"
	"github.com/rangestore/rangestore/store/storetest"
)

// bulk is a value beside which a stream's overhead is small.
var bulk = bytes.Repeat([]byte("v"), 16<<10)

const bulkIDs = 120

func (e *env) state() *state.State {
	e.Helper()
	s, err := state.Load(e.ctx, e.c, groupName)
	check(e, err)
	return s
}

func (e *env) awaitWarmStandbys() {
	e.Helper()
	e.await("every range has a warm standby", func() bool {
		s := e.state()
		return !slices.ContainsFunc(s.Slots(), func(slot state.Slot) bool {
			_, warm := s.Mark(state.Warm, slot.Span, slot.Standby)
			return !warm || slot.Next != 0
		})
	})
}

// crash leaves the member's session to expire.
func (e *env) crash(m *member, t *tap) {
	e.Helper()
	check(e, t.client.Close())
	<-m.Done()
	wantError(e, m.Err(), kv.ErrClosed)
}

func TestStandbyTakesOverWithoutAnImage(t *testing.T) {
	e := newEnv(t, storetest.Options{})
	e.opts.Standby = true
	survivor, doomed := e.tap(), e.tap()
	e.opts.TTL = crashTTL
	a := e.joinWith(doomed.client, "a", nil)
	e.settle(a) // so it is the planner that crashes
	e.opts.TTL = time.Hour
	b := e.joinWith(survivor.client, "b", nil)
	e.settle(a, b)
	e.awaitWarmStandbys()
	e.fill(bulkIDs, bulk, a, b)
	total := int64(bulkIDs * len(bulk))
	e.await("b has every key", func() bool { return survivor.followed.Load() >= total })

	before := survivor.followed.Load()
	e.crash(a, doomed)
	e.wantKeys(e.settle(b), bulkIDs)
	if sent := survivor.followed.Load() - before; sent > total/10 {
		t.Errorf("the standby was sent %d more bytes, of %d in all", sent, total)
	}
}

func TestHeirServesOnlyOnceItHasEveryWrite(t *testing.T) {
	e := newEnv(t, storetest.Options{})
	e.opts.Ranges, e.opts.Standby = 1, true
	a := e.join("a")
	e.settle(a)
	line := e.tap()
	b := e.joinWith(line.client, "b", nil)
	e.awaitWarmStandbys()
	line.stalled.Store(true)
	e.fill(5, nil, a)
	check(t, a.Close())
	e.await("b has the lease", func() bool {
		ranges, err := e.c.Ranges(e.ctx, e.opts.Span)
		check(t, err)
		return ranges[0].HolderName == "b"
	})
	broken := line.broken.Load()
	e.await("b has tried to catch up", func() bool { return line.broken.Load() > broken+1 })
	if len(b.history()) > 0 {
		t.Fatal("b serves from a stale copy")
	}
	line.stalled.Store(false)
	e.wantKeys(e.settle(b), 5)
}

func TestHeirThatHasStalledLosesTheRange(t *testing.T) {
	if testing.Short() {
		t.Skip("waits for the heir to give up")
	}
	e := newEnv(t, storetest.Options{})
	e.opts.Ranges, e.opts.Standby = 1, true
	a := e.join("a")
	e.settle(a)
	line := e.tap()
	b := e.joinWith(line.client, "b", nil)
	e.awaitWarmStandbys()
	c := e.join("c")
	line.stalled.Store(true)
	e.fill(5, nil, a)
	check(t, a.Close())
	if e.wantKeys(e.settle(c), 5); len(b.history()) > 0 {
		t.Fatal("b served from a stale copy")
	}
}

func TestCrashGivesEachRangeToItsStandby(t *testing.T) {
	e := newEnv(t, storetest.Options{})
	e.opts.Standby = true
	members := map[string]*member{"a": e.join("a"), "b": e.join("b"), "c": e.join("c")}
	e.settle(members["a"], members["b"], members["c"])
	e.awaitWarmStandbys()
	s, lost := e.state(), members["c"].ranges()
	epochs := map[*member]int{members["a"]: len(members["a"].history()), members["b"]: len(members["b"].history())}
	check(t, members["c"].Close())
	e.settle(members["a"], members["b"])
	for _, r := range lost {
		slot, _ := s.Slot(r.Span().Start)
		standby := members[s.Members[slot.Standby].Name]
		e.await("the standby has been given "+r.Span().String(), func() bool {
			return slices.Contains(spansOf(standby.history()[epochs[standby]:]), r.Span().String())
		})
	}
}

func TestRestartGetsItsRangesBackAndResumesSparsely(t *testing.T) {
	for _, how := range []string{"leave", "crash"} {
		t.Run(how, func(t *testing.T) {
			e := newEnv(t, storetest.Options{})
			a, b := e.join("a"), e.join("b")
			e.opts.Dir, e.opts.TTL = t.TempDir(), crashTTL
			e.settle(a, b)
			first := e.tap()
			c := e.joinWith(first.client, "c", nil)
			e.settle(a, b, c)
			e.fill(bulkIDs, bulk, a, b, c)
			e.wantKeys(e.settle(a, b, c), bulkIDs)
			had := spansOf(c.ranges())
			if how == "crash" {
				e.crash(c, first) // and the restart has to wait for its name
			} else {
				check(t, c.Leave(e.ctx))
				e.fill(1, nil, a, b)
			}

			second := e.tap()
			c = e.joinWith(second.client, "c", nil)
			e.wantKeys(e.settle(a, b, c), bulkIDs)
			if has := spansOf(c.ranges()); !slices.Equal(has, had) {
				t.Errorf("the instance had %v, and now has %v", had, has)
			}
			if sent, filled := second.followed.Load(), first.followed.Load(); sent > filled/10 {
				t.Errorf("the restart was sent %d bytes, and the first run %d", sent, filled)
			}
		})
	}
}

func TestUnusedCopiesAreDropped(t *testing.T) {
	e := newEnv(t, storetest.Options{})
	e.opts = e.opts.Hurried(10 * time.Millisecond)
	a := e.join("a")
	e.settle(a)
	b := e.join("b")
	e.settle(a, b)
	e.await("a keeps only what it serves", func() bool {
		return !slices.ContainsFunc(b.ranges(), func(r *owner.Range) bool { return a.Keeps(r.Span()) })
	})
	for _, r := range a.ranges() {
		if !a.Keeps(r.Span()) {
			t.Errorf("a has dropped %v, which it serves", r.Span())
		}
	}
}

func TestLostSessionIsReplaced(t *testing.T) {
	eachBackend(t, func(e *env) {
		a := e.join("a")
		old := e.settle(a)
		e.fill(10, nil, a)
		self, _ := e.state().Named("a")
		check(e, e.c.EndSession(e.ctx, self.Session))
		for _, r := range old {
			<-r.Context().Done()
			wantError(e, errOf(r.Put(e.ctx, r.Span().Start, nil)), kv.ErrFenced)
		}
		e.wantKeys(e.settle(a), 10)
		check(e, a.Err())
	})
}

func TestInstanceOutlastsAnOutage(t *testing.T) {
	e := newEnv(t, storetest.Options{})
	e.opts.TTL = kv.MinSessionTTL
	a := e.join("a")
	old := e.settle(a)
	e.fill(10, nil, a)
	e.cluster.Stop(0)
	for _, r := range old {
		<-r.Context().Done()
		wantError(t, errOf(r.Get(e.ctx, r.Span().Start)), kv.ErrFenced)
	}
	e.cluster.Start(0)
	e.wantKeys(e.settle(a), 10)
}

func TestRangesStayPutThroughAnElection(t *testing.T) {
	e := newEnv(t, storetest.Options{Nodes: 3})
	a, b := e.join("a"), e.join("b")
	before := e.settle(a, b)
	load := e.startLoad(a, b)
	defer load.stop()
	e.cluster.Stop(e.cluster.Leader())
	writes := load.writes.Load()
	e.await("writes go on", func() bool { return load.writes.Load() > writes+50 })
	if !slices.Equal(e.settle(a, b), before) {
		t.Error("some range has a new epoch")
	}
	check(t, a.Leave(e.ctx))
	e.settle(b)
}

func TestRevokedRangeBeginsANewEpoch(t *testing.T) {
	e := newEnv(t, storetest.Options{})
	e.opts.Ranges = 1
	a := e.join("a")
	old := e.settle(a)[0]
	check(t, e.c.Revoke(e.ctx, e.opts.Span))
	wantError(t, errOf(old.Put(e.ctx, idKey(1), nil)), kv.ErrFenced)
	<-old.Context().Done()
	wantError(t, context.Cause(old.Context()), kv.ErrFenced)
	if r := e.settle(a)[0]; r.Fence().Epoch <= old.Fence().Epoch {
		t.Errorf("after %v came %v", old.Fence(), r.Fence())
	}
}

func TestJoinOutlastsTheLossOfItsFirstSession(t *testing.T) {
	e := newEnv(t, storetest.Options{})
	e.opts.TTL = kv.MinSessionTTL
	line := e.tap()
	pick(&line.unanswered, func(req *kvpb.Request) bool {
		if req.GetOpenSession() != nil {
			// From now until that session is ended, nothing gets through.
			line.unanswered.Store(nil)
			pick(&line.unsent, func(req *kvpb.Request) bool {
				if req.GetEndSession() != nil {
					line.unsent.Store(nil)
				}
				return true
			})
		}
		return false
	})
	e.settle(e.joinWith(line.client, "a", nil))
}
