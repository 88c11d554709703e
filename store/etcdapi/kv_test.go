package etcdapi_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/etcdapi"
	"github.com/rangestore/rangestore/store/storetest"
)

func errorOf[T any](_ T, err error) error { return err }

func TestWritesNeedTheFence(t *testing.T) {
	t.Parallel()
	cluster, ctx := start(t, storetest.Options{}), testContext(t)
	native, c := cluster.Client(), connect(t, cluster.Endpoints()...)
	session, err := native.NewSession(ctx, "owner", time.Minute)
	check(t, err)
	a, err := session.Acquire(ctx, kv.Prefix("a/"))
	check(t, err)
	b, err := session.Acquire(ctx, kv.Prefix("b/"))
	check(t, err)
	check(t, native.Guard(ctx, kv.Prefix("a/")))
	fenced := func(fences ...string) context.Context {
		return metadata.NewOutgoingContext(ctx, metadata.MD{etcdapi.FenceMetadata: fences})
	}
	wantWrites := func(ctx context.Context, want codes.Code) {
		t.Helper()
		for i, op := range []clientv3.Op{
			clientv3.OpPut("a/1", "v"), clientv3.OpDelete("a/1"), clientv3.OpDelete("a", clientv3.WithRange("b")),
			clientv3.OpTxn(nil, []clientv3.Op{clientv3.OpPut("open", "v"), clientv3.OpTxn(nil, []clientv3.Op{clientv3.OpPut("a/2", "v")}, nil)}, nil),
		} {
			before, err := c.Get(ctx, "a/1")
			check(t, err)
			if _, err := c.Do(ctx, op); status.Code(err) != want {
				t.Fatalf("write %d gave %v, want code %v", i, err, want)
			}
			after, err := c.Get(ctx, "a/1")
			check(t, err)
			if want != codes.OK && after.Header.Revision != before.Header.Revision {
				t.Fatalf("write %d was refused, and took a revision", i)
			}
		}
	}
	fenceA, fenceB := a.Fence().String(), b.Fence().String()
	wantWrites(ctx, codes.FailedPrecondition)
	wantWrites(fenced(fenceB), codes.FailedPrecondition)
	wantWrites(fenced("3.x"), codes.InvalidArgument)
	wantWrites(fenced(fenceA), codes.OK)

	// One transaction over two ranges is one revision.
	both, err := c.Txn(fenced(fenceA, fenceB)).Then(clientv3.OpPut("a/3", "v"), clientv3.OpPut("b/3", "v")).Commit()
	check(t, err)
	got, err := c.Get(ctx, "", clientv3.WithPrefix(), clientv3.WithMinModRev(both.Header.Revision))
	if check(t, err); len(got.Kvs) != 2 || got.Count != 4 {
		t.Fatalf("after writing two ranges: %v", got)
	}

	check(t, a.Release(ctx))
	wantWrites(fenced(fenceA), codes.Aborted)
	wantWrites(ctx, codes.FailedPrecondition) // still guarded
	check(t, session.Close())
}

func TestKeysBeyondATokensPrefixAreDenied(t *testing.T) {
	t.Parallel()
	ctx := testContext(t)
	cluster, _ := startWithSecret(t)
	login := func(right kv.Right, prefix string) *clientv3.Client {
		token, err := cluster.Client().CreateToken(ctx, kv.Grant{Name: fmt.Sprintf("%s%d", right, len(prefix)), Right: right, Prefix: prefix})
		check(t, err)
		c, err := connectWith(t, clientv3.Config{Endpoints: cluster.Endpoints(), Username: "any", Password: token.Reveal()})
		check(t, err)
		return c
	}
	reader, admin, operator := login(kv.RightRead, "a/"), login(kv.RightAdmin, "a/"), login(kv.RightAdmin, "")
	check(t, errorOf(admin.Put(ctx, "a/1", "v")))
	check(t, errorOf(reader.Get(ctx, "a/", clientv3.WithLastCreate()...)))
	check(t, errorOf(reader.Txn(ctx).Then(clientv3.OpGet("a/1", clientv3.WithRev(2))).Commit()))
	for _, err := range []error{
		errorOf(reader.Put(ctx, "a/1", "v")),
		errorOf(admin.Put(ctx, "b", "v")),
		errorOf(admin.Get(ctx, "b")),
		errorOf(admin.Get(ctx, "a/", clientv3.WithFromKey(), clientv3.WithCountOnly())),
		errorOf(admin.Delete(ctx, "a", clientv3.WithPrefix())),
		errorOf(admin.Txn(ctx).If(clientv3.Compare(clientv3.Version("b"), "=", 0)).Commit()),
		errorOf(admin.Txn(ctx).Else(clientv3.OpGet("b", clientv3.WithRev(1))).Commit()),
		errorOf(admin.Compact(ctx, 2)),
	} {
		wantError(t, err, rpctypes.ErrPermissionDenied)
	}
	check(t, errorOf(operator.Compact(ctx, 2)))
}

func TestReservedKeysAreOutOfSight(t *testing.T) {
	t.Parallel()
	cluster, ctx := start(t, storetest.Options{}), testContext(t)
	c, key := connect(t, cluster.Endpoints()...), string(reserved.All().Start)+"x"
	check(t, errorOf(cluster.Client().Put(reserved.Allow(ctx), []byte(key), []byte("state"))))
	for _, span := range [][2]string{{key, ""}, {key, "\x00"}, {"\x00", "\x00"}, {"a", key + "z"}} {
		within := clientv3.WithRange(span[1])
		got, err := c.Get(ctx, span[0], within)
		check(t, err)
		txn, err := c.Txn(ctx).If(clientv3.Compare(clientv3.Version(span[0]).WithRange(span[1]), "=", 0)).Then(clientv3.OpDelete(span[0], within)).Commit()
		check(t, err)
		if got.Count != 0 || !txn.Succeeded || txn.Responses[0].GetResponseDeleteRange().Deleted != 0 {
			t.Errorf("%q reaches a reserved key: %v, %v", span, got, txn)
		}
	}
	if _, err := c.Put(ctx, key, "v"); status.Code(err) != codes.InvalidArgument {
		t.Errorf("putting a reserved key gave %v", err)
	}
}

func TestTrimmedHistoryIsCompacted(t *testing.T) {
	t.Parallel()
	cluster := start(t, storetest.Options{Configure: func(_ int, o *store.Options) { o.History, o.HistorySize = time.Millisecond, 1 }})
	c, ctx := connect(t, cluster.Endpoints()...), testContext(t)
	var err error
	for err == nil {
		check(t, errorOf(c.Put(ctx, "a", "v")))
		_, err = c.Get(ctx, "a", clientv3.WithRev(2))
	}
	wantError(t, err, rpctypes.ErrCompacted)
	wantError(t, errorOf(c.Get(ctx, "a", clientv3.WithPrefix(), clientv3.WithRev(2))), rpctypes.ErrCompacted)
	wantError(t, errorOf(c.Txn(ctx).Then(clientv3.OpPut("b", "v"), clientv3.OpGet("a", clientv3.WithRev(2))).Commit()), rpctypes.ErrCompacted)
}

func TestRangeGoesPastATransactionsLimits(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("writes over 100,000 keys")
	}
	cluster, ctx := start(t, storetest.Options{}), testContext(t)
	c, value := connect(t, cluster.Endpoints()...), bytes.Repeat([]byte("v"), 40)
	const keys = kv.MaxKeysVisited + kv.MaxOps
	keyOf := func(i int) string { return fmt.Sprintf("k%06d", i) }
	for first := 0; first < keys; first += kv.MaxOps {
		var txn kv.Txn
		for i := range kv.MaxOps {
			txn.Then = append(txn.Then, kv.Put([]byte(keyOf(first+i)), value))
		}
		check(t, errorOf(cluster.Client().Txn(ctx, txn)))
	}
	check(t, cluster.Client().Split(ctx, []byte(keyOf(keys/2))))

	all, err := c.Get(ctx, "k", clientv3.WithPrefix())
	if check(t, err); len(all.Kvs) != keys || all.Count != keys || all.More || string(all.Kvs[keys-1].Key) != keyOf(keys-1) {
		t.Fatalf("got %d keys of %d, more %v", len(all.Kvs), all.Count, all.More)
	}
	newest, err := c.Get(ctx, "k", clientv3.WithLastRev()...)
	if check(t, err); len(newest.Kvs) != 1 || string(newest.Kvs[0].Key) != keyOf(keys-kv.MaxOps) || newest.Count != keys || !newest.More {
		t.Fatalf("the newest key: %v", newest)
	}
	if _, err := c.Txn(ctx).Then(clientv3.OpGet("k", clientv3.WithPrefix())).Commit(); status.Code(err) != codes.InvalidArgument {
		t.Fatalf("in a transaction, it gave %v", err)
	}

	// The chunks of a stream merge into the answer of a Range.
	raw, req := pb.NewKVClient(c.ActiveConnection()), &pb.RangeRequest{Key: []byte("k"), RangeEnd: []byte("l"), Limit: 9000}
	want, err := raw.Range(ctx, req)
	check(t, err)
	stream, err := raw.RangeStream(ctx, req)
	check(t, err)
	merged, chunks := new(pb.RangeResponse), 0
	for ; ; chunks++ {
		chunk, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			break
		}
		check(t, err)
		proto.Merge(merged, chunk.RangeResponse)
	}
	if chunks < 2 || want.Count != keys || !proto.Equal(merged, want) {
		t.Fatalf("%d chunks with %d keys of %d, want %d of %d", chunks, len(merged.Kvs), merged.Count, len(want.Kvs), want.Count)
	}
}

func TestNoOperationReportsARevisionThatItDidNotSee(t *testing.T) {
	t.Parallel()
	c, ctx := connect(t, start(t, storetest.Options{}).Endpoints()...), testContext(t)
	before, err := c.Put(ctx, "a", "v")
	check(t, err)
	resp, err := c.Txn(ctx).Then(clientv3.OpGet("a"), clientv3.OpPut("b", "v"), clientv3.OpDelete("b", clientv3.WithFromKey())).Commit()
	check(t, err)
	if got, want := resp.Responses[0].GetResponseRange().Header.Revision, before.Header.Revision; got != want || resp.Header.Revision != want {
		t.Fatalf("the read is at %d and the transaction at %d, want both at %d", got, resp.Header.Revision, want)
	}
}
