package etcdapi_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/etcdapi"
	"github.com/rangestore/rangestore/store/storetest"
)

// Watches join one stream from all over its history, while the keys are written.
func TestWatchesOfOneStreamMissNothing(t *testing.T) {
	t.Parallel()
	const keys, writers, writes = 64, 64, etcdapi.WatchReach * 3 / 2
	watches := 2000
	if testing.Short() {
		watches = 100
	}
	cluster, ctx := start(t, storetest.Options{}), testContext(t)
	own := cluster.Store(0).Client()
	keyOf := func(i int) []byte { return fmt.Appendf(nil, "%02d", i%keys) }
	keyAt := make([]string, 2*writes+2) // by revision
	write := func() *errgroup.Group {
		group := new(errgroup.Group)
		for i := range writers {
			group.Go(func() error {
				for j := range writes / writers {
					result, err := own.Put(ctx, keyOf(i+j), nil)
					if err != nil {
						return err
					}
					keyAt[result.LSN] = string(keyOf(i + j))
				}
				return nil
			})
		}
		return group
	}
	check(t, write().Wait())

	w, random := openWatch(ctx, t, connect(t, cluster.Endpoints()...)), rand.New(rand.NewPCG(1, 2))
	starts, got := make([]int64, watches), make([][]int64, watches)
	writing := write()
	take := func() *pb.WatchResponse {
		resp := w.next()
		for _, event := range resp.Events {
			got[resp.WatchId] = append(got[resp.WatchId], event.Kv.ModRevision)
		}
		return resp
	}
	for id := range watches {
		if starts[id] = int64(len(keyAt) - 1 - random.IntN(writes)); id%50 == 49 {
			starts[id] = 1 + random.Int64N(writes)
		}
		w.create(&pb.WatchCreateRequest{Key: keyOf(id), StartRevision: starts[id]})
		for created := false; !created; {
			created = take().Created
		}
	}
	check(t, writing.Wait())
	w.progress()
	for done := false; !done; {
		done = take().WatchId == -1
	}
	for id, start := range starts {
		var want []int64
		for revision, key := start, string(keyOf(id)); revision < int64(len(keyAt)); revision++ {
			if keyAt[revision] == key {
				want = append(want, revision)
			}
		}
		if !slices.Equal(got[id], want) {
			t.Fatalf("watch %d from %d:\ngot  %v\nwant %v", id, start, got[id], want)
		}
	}
}

func TestWatchBounds(t *testing.T) {
	if testing.Short() {
		t.Skip("opens thousands of streams")
	}
	t.Parallel()
	cluster, ctx := start(t, storetest.Options{}), testContext(t)
	var c *clientv3.Client
	streams := make([]rawWatch, etcdapi.MaxWatchStreams)
	for i := range streams {
		if i%256 == 0 {
			c = connect(t, cluster.Endpoints()...)
		}
		streams[i] = openWatch(ctx, t, c)
		streams[i].create(&pb.WatchCreateRequest{Key: []byte("k")})
	}
	for _, w := range streams {
		w.want("0@1 created")
	}
	_, err := openWatch(ctx, t, c).Recv()
	wantError(t, err, rpctypes.ErrGRPCRequestTooManyRequests)

	var resp *pb.WatchResponse
	for range kv.MaxFollowSpansSize / kv.MaxKeySize / 2 {
		streams[0].create(&pb.WatchCreateRequest{Key: make([]byte, kv.MaxKeySize)})
		resp = streams[0].next()
	}
	if !resp.Canceled || !strings.Contains(resp.CancelReason, "may add up to") {
		t.Fatalf("got %v, want a refusal that names the bound", resp)
	}
	watched(t, cluster.Client(), "k", "v")
	for _, w := range streams {
		w.want("0@2 k=v")
	}
}

// It measures the heap, and so runs alone.
func TestSlowWatcherHoldsLittle(t *testing.T) {
	const watches, writes, size = 8, 96, 256 << 10
	cluster, ctx := start(t, storetest.Options{}), testContext(t)
	c, err := connectWith(t, clientv3.Config{Endpoints: cluster.Endpoints(), DialOptions: []grpc.DialOption{grpc.WithInitialWindowSize(64 << 10)}})
	check(t, err)
	streams := make([]rawWatch, watches)
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // empties the pools
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	stalled, leave := context.WithCancel(ctx)
	defer leave()
	for i := range streams {
		if i == 0 {
			streams[i] = openWatch(ctx, t, c)
		} else {
			streams[i] = openWatch(stalled, t, c)
		}
		streams[i].create(&pb.WatchCreateRequest{Key: []byte("k")})
		streams[i].want("0@1 created")
	}
	before := heap()
	for range writes {
		watched(t, cluster.Store(0).Client(), "k", strings.Repeat("x", size))
	}
	if grown, unread := heap()-before, int64(watches*writes*size); grown > unread/3 {
		t.Errorf("the heap grew by %d MiB, with %d MiB unread", grown>>20, unread>>20)
	}
	leave()
	for i := range writes {
		streams[0].want(fmt.Sprintf("0@%d k=xxxxxxxx", i+2))
	}
}

func TestWatchWithAToken(t *testing.T) {
	t.Parallel()
	secret := kv.NewSecret()
	cluster, ctx := start(t, storetest.Options{Configure: func(_ int, o *store.Options) { o.Secret = secret }}), testContext(t)
	own := cluster.Client()
	token, err := own.CreateToken(ctx, kv.Grant{Name: "app", Right: kv.RightRead, Prefix: "app/"})
	check(t, err)
	_, err = openWatch(ctx, t, connect(t, cluster.Endpoints()...)).Recv()
	wantError(t, err, rpctypes.ErrGRPCUserEmpty)

	c, err := connectWith(t, clientv3.Config{Endpoints: cluster.Endpoints(), Username: "app", Password: token.Reveal()})
	check(t, err)
	w := openWatch(ctx, t, c)
	w.create(&pb.WatchCreateRequest{Key: []byte("app/"), RangeEnd: []byte("app0")})
	w.create(&pb.WatchCreateRequest{Key: []byte("app/"), RangeEnd: []byte{0}})
	w.want("0@1 created", "-1@1 created canceled "+rpctypes.ErrGRPCPermissionDenied.Error())
	watched(t, own, "other", "1")
	watched(t, own, "app/a", "1")
	w.want("0@3 app/a=1")

	check(t, own.RevokeToken(ctx, "app"))
	watched(t, own, "app/a", "2")
	if resp, err := w.Recv(); err == nil || ctx.Err() != nil {
		t.Fatalf("after the revocation, got %v and %v", resp, err)
	}
}

func TestWatchFromAnOlderTimeline(t *testing.T) {
	t.Parallel()
	old, ctx := start(t, storetest.Options{}), testContext(t)
	last := watched(t, old.Client(), "k", "1")
	file, err := os.Create(filepath.Join(t.TempDir(), "backup"))
	check(t, err)
	_, err = old.Client().Backup(ctx, file, client.BackupOptions{})
	check(t, err)
	check(t, file.Close())
	restored := start(t, storetest.Options{Stopped: true})
	_, err = store.Restore(ctx, file.Name(), restored.Dir(0), store.TimelineOptions{})
	check(t, err)
	restored.Start(0)
	restored.WaitReady()

	c := connect(t, restored.Endpoints()...)
	resp := nextWatched(t, c.Watch(ctx, "k", clientv3.WithRev(last+5)))
	wantError(t, resp.Err(), rpctypes.ErrCompacted)
	written := watched(t, restored.Client(), "k", "2")
	resp = nextWatched(t, c.Watch(ctx, "k", clientv3.WithRev(resp.CompactRevision)))
	if len(resp.Events) != 1 || resp.Events[0].Kv.ModRevision != written {
		t.Fatalf("got %v (%v), want the event at %d", resp.Events, resp.Err(), written)
	}
}
