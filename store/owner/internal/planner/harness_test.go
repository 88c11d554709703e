package planner_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/internal/inproc"
	"github.com/rangestore/rangestore/store/owner/internal/planner"
	"github.com/rangestore/rangestore/store/owner/internal/state"
	"github.com/rangestore/rangestore/store/storetest"
)

const (
	keys     = state.Keys("books")
	prefix   = "books/"
	patience = 30 * time.Second
)

// group is a real store and planner. The test plays the instances, step by step,
// so that it can stop anywhere in the protocol.
type group struct {
	*testing.T
	ctx     context.Context
	meter   meter
	client  *client.Client
	mirror  *state.Mirror
	running sync.WaitGroup
	config  planner.Config
	// sessions and leases are those of the instances.
	sessions map[kv.SessionID]*client.Session
	leases   []*client.Lease
}

// meter counts a client's calls.
type meter struct {
	backend.Backend
	calls, acquires atomic.Int64
	// full refuses the next split, as a store with too many ranges would.
	full atomic.Bool
}

func (m *meter) Call(req *kvpb.Request, done func(*kvpb.Response)) {
	if m.calls.Add(1); req.GetAcquire() != nil {
		m.acquires.Add(1)
	}
	if req.GetSplit() != nil && m.full.Swap(false) {
		done(backend.Failure(backend.Exceeded("number of ranges", kv.MaxRanges)))
		return
	}
	m.Backend.Call(req, done)
}

func newGroup(t *testing.T, d state.Definition) *group {
	t.Parallel()
	g := &group{T: t, meter: meter{Backend: hidden.Of(storetest.New(t, storetest.Options{}).Store(0)).Backend}, sessions: map[kv.SessionID]*client.Session{}}
	g.client = inproc.Client(&g.meter)
	t.Cleanup(func() { g.check(g.client.Close()) })
	ctx, cancel := context.WithTimeout(reserved.Allow(context.Background()), patience)
	t.Cleanup(func() { cancel(); g.running.Wait() })
	d.Span = kv.Prefix(prefix)
	g.check(state.Define(ctx, g.client, keys, d))
	mirror, err := state.NewMirror(g.client, keys, keys.All(), nil)
	g.check(err)
	g.running.Go(func() {
		if err := mirror.Run(ctx); ctx.Err() == nil {
			t.Error(err)
		}
	})
	g.ctx, g.mirror = ctx, mirror
	g.config = planner.Config{Client: g.client, Keys: keys, Mirror: mirror, SizeInterval: 10 * time.Millisecond}
	return g
}

func (g *group) check(err error) {
	if err != nil {
		g.Helper()
		g.Fatal(err)
	}
}

func (g *group) session(name string) *client.Session {
	s, err := g.client.NewSession(g.ctx, name, time.Hour)
	g.check(err)
	g.sessions[s.ID()] = s
	return s
}

// planner starts one, which closing its session ends.
func (g *group) planner() *client.Session {
	config := g.config
	config.Session = g.session("planner")
	g.running.Go(func() {
		if err := planner.Run(g.ctx, config); err != nil {
			g.Error(err)
		}
	})
	return config.Session
}

func (g *group) join(name string) kv.SessionID {
	id := g.session(name).ID()
	g.write(keys.PutMember(state.Member{Session: id, Name: name}))
	return id
}

func (g *group) write(ops ...kv.Op) {
	result, err := g.client.Txn(g.ctx, kv.Txn{Then: ops})
	g.check(err)
	g.check(g.mirror.WaitFor(g.ctx, result.LSN))
}

func (g *group) slots() (slots []state.Slot) {
	g.mirror.Read(func(s *state.State) { slots = s.Slots() })
	return slots
}

func (g *group) await(what string, done func(slots []state.Slot) bool) {
	if !g.mirror.Await(g.ctx, func(s *state.State) bool { return done(s.Slots()) }) {
		g.Helper()
		g.Fatalf("waiting for %s: the slots are %v", what, g.slots())
	}
}

// obey brings the leases and marks in line with the present slots, as if every
// successor were warm at once, and reports whether they were so already.
func (g *group) obey() (resting bool) {
	slots := g.slots()
	resting = len(slots) > 0
	for _, slot := range slots {
		id := cmp.Or(slot.Next, slot.Owner)
		serving := false
		g.mirror.Read(func(s *state.State) { _, serving = s.Mark(state.Serving, slot.Span, id) })
		if resting = resting && serving && slot.Next == 0; !serving && id != 0 {
			g.serve(slot.Span, id)
		}
	}
	return resting
}

func (g *group) serve(span kv.Span, id kv.SessionID) {
	var ops []kv.Op
	g.leases = slices.DeleteFunc(g.leases, func(l *client.Lease) bool {
		if !l.Span().Overlaps(span) {
			return false
		}
		if err := l.Release(g.ctx); !errors.Is(err, kv.ErrFenced) {
			g.check(err)
		}
		for id := range g.sessions {
			ops = append(ops, keys.DeleteMark(state.Mark{Kind: state.Serving, Session: id, Span: l.Span()}))
		}
		return true
	})
	lease, err := g.sessions[id].TryAcquire(g.ctx, span)
	g.check(err)
	g.leases = append(g.leases, lease)
	g.write(append(ops, keys.PutMark(state.Mark{Kind: state.Serving, Session: id, Span: span, Fence: lease.Fence()}))...)
}

// obeyUntil obeys after each change until the group rests and done holds.
func (g *group) obeyUntil(done func() bool) {
	watch := g.mirror.Watch()
	defer watch.Close()
	for watch.Signal.Wait(g.ctx) {
		if finished := done(); g.obey() && finished {
			return
		}
	}
	g.Helper()
	g.Fatalf("the group did not settle: the slots are %v", g.slots())
}

// settle obeys until there are n ranges, spread evenly.
func (g *group) settle(n int) {
	g.Helper()
	g.obeyUntil(func() (even bool) {
		g.mirror.Read(func(s *state.State) {
			counts := map[kv.SessionID]int{}
			for _, slot := range s.Slots() {
				counts[slot.Owner]++
			}
			even = len(s.Slots()) == n
			for id := range s.Members {
				even = even && counts[id] >= n/len(s.Members) && counts[id] <= (n+len(s.Members)-1)/len(s.Members)
			}
		})
		return even
	})
}

// ask makes a request, and returns a function that obeys until it is answered.
func (g *group) ask(r state.Request) (finish func() error) {
	var (
		err      error
		answered atomic.Bool
	)
	g.running.Go(func() {
		err = state.Ask(g.ctx, g.client, keys, r)
		answered.Store(true)
		_, _ = g.client.Put(g.ctx, fmt.Appendf(keys.All().Start, "wake"), nil) // for obeyUntil
	})
	return func() error {
		g.obeyUntil(answered.Load)
		return err
	}
}

// requireCut checks that the store's ranges are the slots, guarded and leased to their owners.
func (g *group) requireCut() {
	g.Helper()
	ranges, err := g.client.Ranges(g.ctx, kv.Prefix(prefix))
	g.check(err)
	if !slices.EqualFunc(ranges, g.slots(), func(r kv.Range, s state.Slot) bool {
		return r.Span.Equal(s.Span) && r.Guarded && r.Holder == s.Owner
	}) {
		g.Fatalf("the ranges are %v, and the slots %v", ranges, g.slots())
	}
}
