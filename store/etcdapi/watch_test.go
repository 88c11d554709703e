package etcdapi_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/etcdapi"
	"github.com/rangestore/rangestore/store/server"
	"github.com/rangestore/rangestore/store/storetest"
)

func TestWatchRequests(t *testing.T) {
	t.Parallel()
	cluster, ctx := start(t, storetest.Options{}), testContext(t)
	c, own := connect(t, cluster.Endpoints()...), cluster.Client()
	watched(t, own, "a", "1")
	watched(t, own, "a", "2")
	w := openWatch(ctx, t, c)

	w.create(&pb.WatchCreateRequest{Key: []byte("a"), StartRevision: 1, PrevKv: true, WatchId: 1})
	w.want("1@3 created", "1@3 a=1 a=2(1)")
	w.create(&pb.WatchCreateRequest{Key: []byte("b"), StartRevision: 5})
	w.create(&pb.WatchCreateRequest{Key: []byte("c"), RangeEnd: []byte{0}, Filters: []pb.WatchCreateRequest_FilterType{pb.WatchCreateRequest_NOPUT}})
	w.want("0@3 created", "2@3 created")

	w.create(&pb.WatchCreateRequest{Key: []byte("a"), WatchId: 2})
	w.create(&pb.WatchCreateRequest{Key: []byte("b"), RangeEnd: []byte("b")})
	w.create(&pb.WatchCreateRequest{Key: []byte("a"), StartRevision: -1})
	w.progress() // dropped: watch 0 has not started
	w.cancel(77)
	check(t, w.Send(&pb.WatchRequest{}))
	w.cancel(1)
	w.want(
		"-1@3 created canceled mvcc: duplicate watch ID provided on the WatchStream",
		"-1@3 created canceled mvcc: watcher range is empty",
		"-1@3 created canceled etcdserver: mvcc: required revision has been compacted",
		"1@3 canceled")

	watched(t, own, "b", "early")
	watched(t, own, "b", "due")
	w.want("0@5 b=due")
	watched(t, own, "a", "unseen")
	watched(t, own, "z", "filtered")
	w.progress()
	w.want("-1@7")

	check(t, w.CloseSend())
	_, err := own.Delete(ctx, []byte("z"))
	check(t, err)
	w.want("2@8 -z")
}

func TestWatchBelowTheFloor(t *testing.T) {
	t.Parallel()
	cluster, ctx := start(t, storetest.Options{}), testContext(t)
	c := connect(t, cluster.Endpoints()...)
	for i := range 3 {
		watched(t, cluster.Client(), "a", fmt.Sprint(i+2))
	}
	_, err := c.Compact(ctx, 3)
	check(t, err)

	w := openWatch(ctx, t, c)
	w.create(&pb.WatchCreateRequest{Key: []byte("a"), StartRevision: 3, PrevKv: true})
	w.want("0@4 created", "0@4 a=3 a=4(3)")
	w.create(&pb.WatchCreateRequest{Key: []byte("a"), StartRevision: 2})
	w.cancel(1)
	w.want("1@4 created", "1@0 canceled below 3", "1@4 canceled")

	resp := nextWatched(t, c.Watch(ctx, "a", clientv3.WithRev(1)))
	wantError(t, resp.Err(), rpctypes.ErrCompacted)
}

func TestWatchOfTrimmedHistory(t *testing.T) {
	t.Parallel()
	cluster := start(t, storetest.Options{Configure: func(_ int, o *store.Options) { o.HistorySize = 32 << 10 }})
	ctx, own := testContext(t), cluster.Client()
	check(t, own.Split(ctx, []byte("m")))
	first := watched(t, own, "quiet", "1")
	var last int64
	for range 16 {
		last = watched(t, own, "busy", strings.Repeat("x", 16<<10))
	}
	awaitHorizon(ctx, t, own, "busy", first)

	// Only the watch that has lost events ends, though all three share a follower.
	w := openWatch(ctx, t, connect(t, cluster.Endpoints()...))
	w.create(&pb.WatchCreateRequest{Key: []byte("busy")})
	w.create(&pb.WatchCreateRequest{Key: []byte("quiet"), StartRevision: first})
	w.want(fmt.Sprintf("0@%d created", last), fmt.Sprintf("1@%d created", last), fmt.Sprintf("1@%d quiet=1", last))
	w.create(&pb.WatchCreateRequest{Key: []byte("busy"), StartRevision: first})
	w.want(fmt.Sprintf("2@%d created", last))
	if resp := w.next(); resp.WatchId != 2 || !resp.Canceled || len(resp.Events) > 0 || resp.CompactRevision <= first || resp.CompactRevision > last+1 {
		t.Fatalf("got %v, want a compacted answer within (%d, %d]", resp, first, last+1)
	}
	w.want(fmt.Sprintf("0@%d busy=on", watched(t, own, "busy", "on")))
}

func TestSlowWatcherIsToldOfAGap(t *testing.T) {
	t.Parallel()
	cluster := start(t, storetest.Options{Configure: func(_ int, o *store.Options) { o.HistorySize = 32 << 10 }})
	ctx, own := testContext(t), cluster.Client()
	c, err := connectWith(t, clientv3.Config{Endpoints: cluster.Endpoints(), DialOptions: []grpc.DialOption{grpc.WithInitialWindowSize(64 << 10)}})
	check(t, err)
	w := openWatch(ctx, t, c)
	w.create(&pb.WatchCreateRequest{Key: []byte("k")})
	w.want("0@1 created")
	var last int64
	for range 32 {
		last = watched(t, own, "k", strings.Repeat("x", 128<<10))
	}
	awaitHorizon(ctx, t, own, "k", last-2)
	for next := int64(2); ; next++ {
		resp := w.next()
		if resp.Canceled && resp.CompactRevision > next {
			return
		}
		if len(resp.Events) != 1 || resp.Events[0].Kv.ModRevision != next {
			t.Fatalf("got %d events at %d, want the one at %d or the compacted answer", len(resp.Events), resp.Header.Revision, next)
		}
	}
}

// awaitHorizon waits until the range of key has been trimmed past a revision.
func awaitHorizon(ctx context.Context, t *testing.T, c *client.Client, key string, past int64) {
	t.Helper()
	for ; ; time.Sleep(20 * time.Millisecond) {
		ranges, err := c.Ranges(ctx, kv.Prefix(key))
		check(t, err)
		if int64(ranges[0].Horizon) > past {
			return
		}
	}
}

func TestWatchAcrossRangesAndLeases(t *testing.T) {
	t.Parallel()
	cluster, ctx := start(t, storetest.Options{}), testContext(t)
	c, own := connect(t, cluster.Endpoints()...), cluster.Client()
	live := c.Watch(ctx, "", clientv3.WithPrefix(), clientv3.WithPrevKV(), clientv3.WithCreatedNotify())
	nextWatched(t, live)

	put := func(value string, opts ...clientv3.OpOption) {
		_, err := c.Txn(ctx).Then(clientv3.OpPut("z", value, opts...), clientv3.OpPut("a", value, opts...), clientv3.OpPut("m", value)).Commit()
		check(t, err)
	}
	put("1")
	check(t, own.Split(ctx, []byte("g"), []byte("t")))
	put("2")
	check(t, own.Merge(ctx, []byte("t")))
	lease, err := c.Grant(ctx, 1)
	check(t, err)
	put("3", clientv3.WithLease(lease.ID))

	want := strings.Fields("z=1 a=1 m=1 z=2(1) a=2(1) m=2(1) z=3(2) a=3(2) m=3(2) -a(3) -z(3)")
	read := func(ch clientv3.WatchChan) {
		var got []string
		for len(got) < len(want) {
			for _, event := range nextWatched(t, ch).Events {
				got = append(got, showWatchEvent(event))
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got  %v\nwant %v", got, want)
		}
	}
	read(live)
	read(c.Watch(ctx, "", clientv3.WithPrefix(), clientv3.WithPrevKV(), clientv3.WithRev(1)))
}

func TestWatchFragments(t *testing.T) {
	t.Parallel()
	cluster, ctx := start(t, storetest.Options{}), testContext(t)
	c := connect(t, cluster.Endpoints()...)
	for i := range 5 {
		watched(t, cluster.Client(), fmt.Sprint("k", i), strings.Repeat("x", 800<<10))
	}
	deleted, err := c.Delete(ctx, "k", clientv3.WithPrefix())
	check(t, err)
	for fragment, want := range map[bool][]int{true: {2, 2, 1}, false: {5}} {
		w := openWatch(ctx, t, c)
		w.create(&pb.WatchCreateRequest{Key: []byte("k"), RangeEnd: []byte("l"), StartRevision: deleted.Header.Revision, PrevKv: true, Fragment: fragment})
		w.want("0@7 created")
		var got []int
		for more := true; more; {
			resp := w.next()
			got, more = append(got, len(resp.Events)), resp.Fragment
		}
		if !slices.Equal(got, want) {
			t.Errorf("with fragment=%v, got responses of %v events, want %v", fragment, got, want)
		}
	}
}

func TestWatchPeriodicProgress(t *testing.T) {
	t.Parallel()
	cluster := storetest.New(t, storetest.Options{APIs: []server.API{etcdapi.WithProgressInterval(time.Millisecond)}})
	watched(t, cluster.Client(), "other", "")
	w := openWatch(testContext(t), t, connect(t, cluster.Endpoints()...))
	w.create(&pb.WatchCreateRequest{Key: []byte("silent")})
	w.create(&pb.WatchCreateRequest{Key: []byte("future"), StartRevision: 9, ProgressNotify: true})
	w.create(&pb.WatchCreateRequest{Key: []byte("told"), ProgressNotify: true})
	w.want("0@2 created", "1@2 created", "2@2 created", "2@2", "2@2")
}

func TestWatchWithoutALeader(t *testing.T) {
	t.Parallel()
	cluster, ctx := start(t, storetest.Options{Nodes: 3}), testContext(t)
	leader := cluster.Leader()
	lonely := (leader + 1) % 3
	c := connect(t, cluster.Endpoints()[lonely])
	demanding := c.Watch(clientv3.WithRequireLeader(ctx), "k", clientv3.WithCreatedNotify())
	patient := c.Watch(ctx, "k", clientv3.WithCreatedNotify())
	nextWatched(t, demanding)
	nextWatched(t, patient)

	cluster.Isolate(lonely)
	first := watched(t, cluster.Store(leader).Client(), "k", "1")
	resp := nextWatched(t, demanding)
	wantError(t, resp.Err(), rpctypes.ErrNoLeader)
	late := c.Watch(ctx, "k", clientv3.WithCreatedNotify())
	nextWatched(t, late)

	cluster.Heal()
	wantOnly := func(revision int64) {
		for _, ch := range []clientv3.WatchChan{patient, late} {
			if resp := nextWatched(t, ch); len(resp.Events) != 1 || resp.Events[0].Kv.ModRevision != revision {
				t.Fatalf("got %v (%v), want the event at %d", resp.Events, resp.Err(), revision)
			}
		}
	}
	wantOnly(first)
	cluster.Restart(lonely)
	wantOnly(watched(t, cluster.Client(), "k", "2"))
}
