package store_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/internal/node"
	"github.com/rangestore/rangestore/store/storetest"
)

func term(t *testing.T, s *store.Store) uint64 {
	t.Helper()
	status, err := hidden.Of(s).Backend.Status(within(t, patience), &kvpb.StatusRequest{Local: true})
	must(t, err)
	return status.GetTerm()
}

func TestFloodedLeaderHealsAsItsSuccessorWins(t *testing.T) {
	t.Parallel()
	c := storetest.New(t, storetest.Options{Nodes: 3})
	var (
		mu      sync.Mutex
		answers = map[string]kvpb.Error_Code{}
		flood   sync.WaitGroup
	)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	for i := range 3 {
		s := c.Store(i)
		flood.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				key := fmt.Sprint(i, "/", n)
				flood.Add(1)
				putOnce(s, key, func(resp *kvpb.Response) {
					defer flood.Done()
					mu.Lock()
					defer mu.Unlock()
					answers[key] = resp.GetError().GetCode()
				})
				time.Sleep(2 * time.Millisecond) // leaves the other tests some CPU
			}
		})
	}
	for round := range 4 {
		old := c.Leader()
		a, _ := othersThan(old)
		before := term(t, c.Store(old))
		[]func(int){c.Isolate, c.Freeze}[round%2](old)
		eventually(t, func() error {
			if term(t, c.Store(a)) <= before {
				return fmt.Errorf("no election after term %d", before)
			}
			return nil
		})
		c.Heal()
		c.WaitReady()
	}
	stop()
	flood.Wait()

	data := sameData(t, c)
	if len(data) == 0 {
		t.Fatal("nothing was written")
	}
	for key, code := range answers {
		_, stored := data[key]
		if acknowledged := code == kvpb.Error_CODE_UNSPECIFIED; code != kvpb.Error_CODE_OUTCOME_UNKNOWN && stored != acknowledged {
			t.Errorf("%s was answered with %v, but stored is %v", key, code, stored)
		}
	}
}

func TestLeaderCutOffWhileHandingOverLeadsAgain(t *testing.T) {
	t.Parallel()
	c := storetest.New(t, storetest.Options{Nodes: 3})
	old := c.Leader()
	c.Freeze(old)
	putOnce(c.Store(old), "ahead of both peers", func(*kvpb.Response) {})
	c.Restart(old)
	c.Heal()
	elect(t, c, old)
	put(t, c.Store(old).Client(), "k", "v")
	sameData(t, c)
}

func TestUncommittedTailIsNeverApplied(t *testing.T) {
	t.Parallel()
	var log smallLog
	c := storetest.New(t, storetest.Options{Nodes: 3, Configure: log.configure})
	old := c.Leader()
	a, b := othersThan(old)
	c.Isolate(old)
	// A node has few entries in flight, so a long tail takes going around it.
	const tailLength = 100
	group := hidden.Of(c.Store(old)).Backend.(*node.Node).Group()
	var tail sync.WaitGroup
	for n := range tailLength {
		op := &kvpb.Op{Kind: kvpb.Op_KIND_PUT, Key: fmt.Append(nil, "tail/", n)}
		req := &kvpb.Request{Op: &kvpb.Request_Txn{Txn: &kvpb.Txn{ThenOps: []*kvpb.Op{op}}}}
		tail.Go(func() {
			if _, err := group.Propose(&statepb.Entry{Requests: []*kvpb.Request{req}}); err == nil {
				t.Error("a leader without a quorum acknowledged a write")
			}
		})
	}
	tail.Wait()

	// The others cut their logs at an index inside that tail.
	for range 4 {
		put(t, c.Store(a).Client(), "bulk", strings.Repeat("x", 100<<10))
	}
	put(t, c.Store(a).Client(), "bulk", "")
	eventually(t, func() error {
		if log.compactions[a].Load() == 0 || log.compactions[b].Load() == 0 {
			return errors.New("the logs have not been cut")
		}
		return nil
	})
	// With the third member gone, nothing commits until the old leader takes appends.
	third := a + b - c.Leader()
	c.Stop(third)
	c.Heal()
	put(t, c.Store(old).Client(), "k", "v")
	c.Start(third)
	c.WaitReady()

	// What is left of its old log must not reach a new member either.
	elect(t, c, old)
	c.Add()
	c.WaitReady()
	for key := range sameData(t, c) {
		if strings.HasPrefix(key, "tail/") {
			t.Fatalf("%s was applied", key)
		}
	}
	if n := log.installs[old].Load(); n < 1 || n > 2 {
		t.Errorf("%d installs, want one or two", n)
	}
}

func TestDelayedRepliesDoNotConfirmAnOldLeader(t *testing.T) {
	t.Parallel()
	c := storetest.New(t, storetest.Options{Nodes: 3})
	old := c.Leader()
	a, b := othersThan(old)
	reader, ctx := c.Store(old).Client(), within(t, patience)
	put(t, reader, "k", "old")

	// These reads make the followers send confirmations, which are held.
	c.Hold(a, old)
	c.Hold(b, old)
	var reads sync.WaitGroup
	for range 10 {
		reads.Go(func() { _, _ = reader.Get(ctx, []byte("k")) })
		time.Sleep(10 * time.Millisecond)
	}
	c.Freeze(old)
	put(t, c.Store(a).Client(), "k", "new")

	var started sync.WaitGroup
	for range 50 {
		started.Add(1)
		reads.Go(func() {
			started.Done()
			if item, err := reader.Get(ctx, []byte("k")); err != nil || string(item.Value) != "new" {
				t.Errorf("read %q, %v after the write", item.Value, err)
			}
		})
	}
	started.Wait()
	c.Heal()
	reads.Wait()
}

func wantHeld(t *testing.T, lease *client.Lease) {
	t.Helper()
	if _, err := lease.Put(within(t, patience), lease.Span().Start, nil); err != nil {
		t.Errorf("a live holder lost %v: %v", lease.Span(), err)
	}
}

func TestChangesOfLeaderKeepNoDeadHolderAlive(t *testing.T) {
	t.Parallel()
	const deadTTL, liveTTL = 3 * time.Second, 6 * time.Second
	for name, depose := range map[string]func(*storetest.Cluster, int){
		"by partition": (*storetest.Cluster).Isolate,
		"by restart":   (*storetest.Cluster).Restart,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := storetest.New(t, storetest.Options{Nodes: 3})
			live := acquire(t, c.Client(), "live/", liveTTL)
			session, dead := hold(t, c.Client(), "dead/", deadTTL)
			session.Abandon()
			start := time.Now()
			// A TTL or a grace that started anew with each leader would never run out.
			eventually(t, func() error {
				depose(c, c.Leader())
				c.Leader()
				c.Heal()
				c.WaitReady()
				time.Sleep(deadTTL / 10) // the length of each reign
				ranges, err := c.Client().Ranges(within(t, patience), dead.Span())
				must(t, err)
				if ranges[0].Holder != 0 || time.Since(start) < liveTTL {
					return fmt.Errorf("the dead holder's range is %+v", ranges[0])
				}
				return nil
			})
			wantHeld(t, live)
		})
	}
}

func TestFrozenLeaderEndsNoLease(t *testing.T) {
	t.Parallel()
	const ttl = 9 * time.Second // it must also outlast the partitions that elect makes
	c := storetest.New(t, storetest.Options{Nodes: 3})
	old := c.Leader()
	a, _ := othersThan(old)
	leases := []*client.Lease{acquire(t, c.Client(), "remote/", ttl), acquire(t, c.Store(a).Client(), "embedded/", ttl)}
	c.Freeze(old)
	time.Sleep(3 * ttl)
	c.Heal()
	elect(t, c, old) // whatever it concluded meanwhile, it can now act on
	sameData(t, c)
	for _, lease := range leases {
		wantHeld(t, lease)
	}
	sessions, err := c.Client().Sessions(within(t, patience))
	if err != nil || len(sessions) != len(leases) {
		t.Errorf("sessions: %+v, %v", sessions, err)
	}
}
