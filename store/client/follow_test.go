package client_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/rangefollow"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/storetest"
)

// followed is a cluster with shorthands for stories about following.
type followed struct {
	*storetest.Cluster
	t   *testing.T
	ctx context.Context
	c   *client.Client
}

func newFollowed(t *testing.T, opts storetest.Options) followed {
	t.Parallel()
	cluster := storetest.New(t, opts)
	// Not the test's own context, which would end before the writers of count.
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	t.Cleanup(cancel)
	return followed{cluster, t, ctx, cluster.Client()}
}

func (f followed) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f followed) write(ops ...kv.Op) uint64 {
	f.t.Helper()
	result, err := f.c.Txn(f.ctx, kv.Txn{Then: ops})
	f.check(err)
	return result.LSN
}

func (f followed) put(key, value string) uint64 {
	f.t.Helper()
	return f.write(kv.Put([]byte(key), []byte(value)))
}

// until returns the events through lsn, without the marks.
func (f followed) until(lsn uint64, span kv.Span, opts rangefollow.Options) (events []rangefollow.Event) {
	f.t.Helper()
	for event, err := range f.c.Follow(f.ctx, span, opts) {
		f.check(err)
		if event.Kind != rangefollow.KindMark {
			events = append(events, event)
		}
		if event.Cursor.LSN >= lsn {
			break
		}
	}
	return events
}

// tell prints resets, and the items and changes of events.
func tell(events []rangefollow.Event) (story []string) {
	for _, event := range events {
		if event.Kind == rangefollow.KindReset {
			story = append(story, "reset")
		}
		for _, item := range event.Items {
			story = append(story, fmt.Sprintf("image %s=%s", item.Key, item.Value))
		}
		for _, change := range event.Changes() {
			line := fmt.Sprintf("%d put %s=%s", event.LSN, change.Key, change.Value)
			if change.Deleted {
				line = fmt.Sprintf("%d delete %s", event.LSN, change.Key)
			}
			if change.Previous != nil {
				line += fmt.Sprintf(" was %s", change.Previous.Value)
			}
			story = append(story, line)
		}
	}
	return story
}

func (f followed) tells(events []rangefollow.Event, want ...string) {
	f.t.Helper()
	if diff := cmp.Diff(want, tell(events)); diff != "" {
		f.t.Fatalf("(-want +got):\n%s", diff)
	}
}

func TestFollowShowsWholeTransactionsAndLeases(t *testing.T) {
	f := newFollowed(t, storetest.Options{})
	f.check(f.c.Split(f.ctx, []byte("k/m")))
	first := f.put("k/z", "1")
	second := f.write(kv.Delete([]byte("k/z")), kv.Put([]byte("other"), nil), kv.Put([]byte("k/a"), []byte("2")))
	session, err := f.c.NewSession(f.ctx, "owner", time.Minute)
	f.check(err)
	lease, err := session.Acquire(f.ctx, kv.Prefix("k/"))
	f.check(err)

	events := f.until(lease.Fence().Epoch, kv.Prefix("k/"), rangefollow.Options{From: rangefollow.Since(first), Previous: true})
	f.tells(events, fmt.Sprint(first, " put k/z=1"), fmt.Sprint(second, " delete k/z was 1"), fmt.Sprint(second, " put k/a=2"))
	granted := slices.ContainsFunc(events[len(events)-1].Records, func(r kv.Record) bool {
		return r.RangeID == lease.Fence().RangeID && r.Lease != nil && r.Lease.HolderName == "owner"
	})
	if len(events) != 3 || !granted {
		t.Errorf("want two transactions and the lease, got %+v", events)
	}
}

func TestFollowFromNowJoinsALargeTransaction(t *testing.T) {
	f := newFollowed(t, storetest.Options{})
	f.put("before", "1")
	big := bytes.Repeat([]byte("v"), 1<<20)
	var lsn uint64
	for event, err := range f.Store(0).Client().Follow(f.ctx, kv.Span{}, rangefollow.Options{FromNow: true}) {
		f.check(err)
		if event.Kind != rangefollow.KindMark {
			if event.LSN != lsn || len(event.Records) != 1 || len(event.Records[0].Changes) != 3 {
				t.Errorf("got a %v at LSN %d with %d records, want the transaction at %d", event.Kind, event.LSN, len(event.Records), lsn)
			}
			break
		}
		if lsn == 0 {
			lsn = f.write(kv.Put([]byte("a"), big), kv.Put([]byte("b"), big), kv.Put([]byte("c"), big))
		}
	}
}

func TestFollowEndsWithTheReason(t *testing.T) {
	f := newFollowed(t, storetest.Options{})
	for want, from := range map[error]rangefollow.Cursor{
		kv.ErrWrongStore: {StoreID: "another", Timeline: 1, LSN: 1},
		kv.ErrFutureLSN:  rangefollow.Since(1000),
		kv.ErrClosed:     {},
	} {
		c, err := client.Dial(client.Options{Endpoints: f.Endpoints()})
		f.check(err)
		for _, err = range c.Follow(f.ctx, kv.Span{}, rangefollow.Options{From: from}) {
			f.check(c.Close())
		}
		if !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestFollowFromTheHorizonAndFromBeforeIt(t *testing.T) {
	// History keeps a tenth of the data: here the delete and the put after it,
	// but not the large transaction before.
	f := newFollowed(t, storetest.Options{Configure: func(_ int, o *store.Options) { o.History = time.Millisecond }})
	large := string(bytes.Repeat([]byte("v"), 20_000))
	f.put("ballast", large)
	put := f.write(kv.Put([]byte("k"), []byte("1")), kv.Put([]byte("ballast"), []byte(large)))
	deleted := f.write(kv.Delete([]byte("k")))
	again := f.put("k", "2")
	for horizon := uint64(0); horizon != put; time.Sleep(20 * time.Millisecond) {
		ranges, err := f.c.Ranges(f.ctx, kv.Span{})
		f.check(err)
		if horizon = ranges[0].Horizon; horizon > put {
			t.Fatalf("trimmed to %d, past the put at %d", horizon, put)
		}
	}
	f.tells(f.until(again, kv.Prefix("k"), rangefollow.Options{From: rangefollow.Since(deleted)}),
		fmt.Sprint(deleted, " delete k"), fmt.Sprint(again, " put k=2"))
	f.tells(f.until(again, kv.Prefix("k"), rangefollow.Options{From: rangefollow.Since(put)}), "reset", "image k=2")
}

// count adds 1 to the key "n" from several goroutines, until the test ends.
func (f followed) count(writers int) {
	done := make(chan struct{})
	var running sync.WaitGroup
	for range writers {
		running.Go(func() {
			for {
				select {
				case <-done:
					return
				case <-time.After(time.Millisecond):
				}
				if _, err := f.c.Txn(f.ctx, kv.Txn{Then: []kv.Op{kv.Add([]byte("n"), 1)}}); err != nil {
					f.t.Error(err)
					return
				}
			}
		})
	}
	f.t.Cleanup(func() { close(done); running.Wait() })
}

// tally checks that a follower sees "n" take every value once, and nothing at or
// below a mark after it.
type tally struct {
	n      int
	cursor rangefollow.Cursor
}

func (y *tally) see(t *testing.T, event rangefollow.Event) {
	t.Helper()
	if event.Partial || event.LSN < y.cursor.LSN || event.Kind == rangefollow.KindTxn && event.LSN == y.cursor.LSN {
		t.Fatalf("a %v at LSN %d came after LSN %d", event.Kind, event.LSN, y.cursor.LSN)
	}
	for _, change := range event.Changes() {
		if y.n++; string(change.Value) != strconv.Itoa(y.n) {
			t.Fatalf("change %d, at LSN %d, has the value %s", y.n, event.LSN, change.Value)
		}
	}
	y.cursor = event.Cursor
}

func TestSlowFollowerReconnectsAtEveryMark(t *testing.T) {
	f := newFollowed(t, storetest.Options{Nodes: 3})
	for range 200 {
		f.write(kv.Add([]byte("n"), 1), kv.Add([]byte("other"), 1))
	}
	f.count(4)
	seen := tally{cursor: rangefollow.Since(1)}
	for round := 0; round < 30 || seen.n < 500; round++ {
		for event, err := range f.Store(round%3).Client().Follow(f.ctx, kv.Prefix("n"), rangefollow.Options{From: seen.cursor}) {
			f.check(err)
			if seen.see(t, event); event.Kind == rangefollow.KindMark {
				break
			}
			if seen.n%50 == 0 {
				time.Sleep(10 * time.Millisecond) // slow
			}
		}
	}
}

func TestFollowerThatMissedSplitsAndMerges(t *testing.T) {
	f := newFollowed(t, storetest.Options{})
	span := kv.Span{Start: []byte("c"), End: []byte("t")}
	from := rangefollow.Since(f.put("z", "") + 1)
	var want []string
	var lsn uint64
	for i, boundary := range []string{"m", "c", "p", "-m", "t", "-c", "m", "-p", "-t", "-m"} {
		if boundary[0] == '-' {
			f.check(f.c.Merge(f.ctx, []byte(boundary[1:])))
		} else {
			f.check(f.c.Split(f.ctx, []byte(boundary)))
		}
		var ops []kv.Op
		keys := []string{"t", "p", "m\x00", "m", "l\xff", "c", "b"}
		for _, key := range keys {
			ops = append(ops, kv.Put([]byte(key), []byte(strconv.Itoa(i))))
		}
		lsn = f.write(ops...)
		for _, key := range keys[1 : len(keys)-1] {
			want = append(want, fmt.Sprintf("%d put %s=%d", lsn, key, i))
		}
	}
	f.tells(f.until(lsn, span, rangefollow.Options{From: from}), want...)
}

func TestFollowThroughElectionsAndRestarts(t *testing.T) {
	f := newFollowed(t, storetest.Options{Nodes: 3})
	// A client of its own, which is not steered to the leader by writes.
	c, err := client.Dial(client.Options{Endpoints: f.Endpoints()})
	f.check(err)
	defer func() { f.check(c.Close()) }()
	faults := []func(){
		func() { f.Freeze(0) },
		func() { f.Heal(); f.WaitReady(); f.Restart(1) },
		func() { f.WaitReady(); f.Restart(2) },
		func() { f.WaitReady(); f.Isolate(f.Leader()) },
		f.Heal,
	}
	f.count(2)
	var seen tally
	goal := 20
	for event, err := range c.Follow(f.ctx, kv.Prefix("n"), rangefollow.Options{From: rangefollow.Since(1), Silence: 1500 * time.Millisecond}) {
		f.check(err)
		if seen.see(t, event); seen.n < goal {
			continue
		}
		if len(faults) == 0 {
			break
		}
		faults[0]()
		// Past all that may have been on its way when the fault came.
		item, err := f.c.Get(f.ctx, []byte("n"))
		f.check(err)
		faults, goal = faults[1:], int(item.Version)+20
	}
}

func TestExchangeLeavesAMemberThatTheFollowerGaveUpOn(t *testing.T) {
	f := newFollowed(t, storetest.Options{Nodes: 3})
	// greeter ends an exchange at its hello, and returns who sent that.
	greeter := func(end func(context.CancelCauseFunc) error) (member string) {
		ctx, cancel := context.WithCancelCause(f.ctx)
		defer cancel(nil)
		err := f.c.Exchange(ctx, &kvpb.FollowRequest{}, nil, func(batch *kvpb.FollowBatch) error {
			member += batch.GetEvents()[0].GetHello().GetMember()
			return end(cancel)
		})
		if member == "" {
			t.Fatal(err)
		}
		return member
	}
	silence := func(cancel context.CancelCauseFunc) error { cancel(kv.ErrUnavailable); return nil }
	refusal := func(context.CancelCauseFunc) error { return kv.ErrUnavailable }
	enough := func(cancel context.CancelCauseFunc) error { cancel(nil); return nil }
	got := []string{greeter(silence), greeter(refusal), greeter(enough), greeter(enough)}
	if got[0] == got[1] || got[1] == got[2] || got[2] != got[3] {
		t.Errorf("the streams went to %v; want a move after each of the first two only", got)
	}
}

func TestFollowPassesOverAnEndpointOfAnotherStore(t *testing.T) {
	f := newFollowed(t, storetest.Options{})
	own, other := tapOn(f.Store(0)), tapOn(openStore(t))
	swapped := tapOn(f.Store(0))
	c := dial(t, listen(t, swapped), listen(t, other), listen(t, own))
	f.check(c.Ready(f.ctx))
	lsn := f.put("k", "v")
	first := func(from rangefollow.Cursor) (event rangefollow.Event, err error) {
		for event, err = range c.Follow(f.ctx, kv.Span{}, rangefollow.Options{From: from}) {
			break
		}
		return event, err
	}

	swapped.node.Store(other.node.Load())
	event, err := first(rangefollow.Since(lsn))
	f.check(err)
	f.tells([]rangefollow.Event{event}, fmt.Sprint(lsn, " put k=v"))

	_, err = first(rangefollow.Cursor{StoreID: "another", Timeline: 1, LSN: 1})
	wantError(t, err, kv.ErrWrongStore)

	own.node.Store(other.node.Load())
	_, err = first(event.Cursor)
	wantError(t, err, kv.ErrWrongStore)
}

func TestResetNamesTheHolders(t *testing.T) {
	f := newFollowed(t, storetest.Options{})
	session, err := f.c.NewSession(f.ctx, "owner", time.Minute)
	f.check(err)
	lease, err := session.Acquire(f.ctx, kv.Prefix("k/"))
	f.check(err)
	ranges := f.until(lease.Fence().Epoch, kv.Span{Start: []byte("k/")}, rangefollow.Options{})[0].Ranges
	if len(ranges) != 2 || ranges[0].Fence() != lease.Fence() || ranges[0].HolderName != "owner" || ranges[1].Holder != 0 {
		t.Errorf("the reset has %+v, want the leased range and the one after it", ranges)
	}
}
