package etcdapi_test

import (
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rangestore/rangestore/store/storetest"
)

func TestLeaseFromGrantToRevoke(t *testing.T) {
	t.Parallel()
	cluster := start(t, storetest.Options{Nodes: 3})
	c, ctx := connect(t, cluster.Endpoints()[(cluster.Leader()+1)%3]), testContext(t)
	lease, err := c.Grant(ctx, 600)
	check(t, err)
	if lease.ID <= 0 || lease.TTL != 600 || lease.Revision != 1 {
		t.Fatalf("granted %+v", lease)
	}
	for _, key := range []string{"b", "a"} {
		_, err = c.Put(ctx, key, "v", clientv3.WithLease(lease.ID))
		check(t, err)
	}
	left, err := c.TimeToLive(ctx, lease.ID, clientv3.WithAttachedKeys())
	check(t, err)
	if fmt.Sprintf("%s", left.Keys) != "[a b]" || left.GrantedTTL != 600 || left.TTL <= 0 || left.TTL > 600 {
		t.Fatalf("time to live: %+v", left)
	}
	sooner, err := c.Grant(ctx, 300)
	check(t, err)
	all, err := c.Leases(ctx)
	check(t, err)
	if len(all.Leases) != 2 || all.Leases[0].ID != sooner.ID || all.Leases[1].ID != lease.ID {
		t.Fatalf("listed %v", all.Leases)
	}

	revoked, err := c.Revoke(ctx, lease.ID)
	check(t, err)
	got, err := c.Get(ctx, "", clientv3.WithPrefix())
	check(t, err)
	if revoked.Header.Revision != 4 || got.Count != 0 {
		t.Fatalf("revoked at %d, leaving %v", revoked.Header.Revision, got.Kvs)
	}
	for _, gone := range []clientv3.LeaseID{lease.ID, clientv3.NoLease} {
		_, err = c.Revoke(ctx, gone)
		wantError(t, err, rpctypes.ErrLeaseNotFound)
		_, err = c.KeepAliveOnce(ctx, gone)
		wantError(t, err, rpctypes.ErrLeaseNotFound)
		left, err = c.TimeToLive(ctx, gone)
		check(t, err)
		if left.TTL != -1 {
			t.Fatalf("lease %d has a TTL of %d", gone, left.TTL)
		}
	}
}

func TestChosenLeaseIDsAndPipelinedKeepAlives(t *testing.T) {
	t.Parallel()
	c, ctx := connect(t, start(t, storetest.Options{}).Endpoints()...), testContext(t)
	leases := pb.NewLeaseClient(c.ActiveConnection())
	ttls := map[int64]int64{7: 100, -1: 200, 8: 0} // 8 is never granted
	for _, id := range []int64{7, -1} {
		granted, err := leases.LeaseGrant(ctx, &pb.LeaseGrantRequest{ID: id, TTL: ttls[id]})
		check(t, err)
		if granted.ID != id {
			t.Fatalf("asked for %d, got %d", id, granted.ID)
		}
		_, err = leases.LeaseGrant(ctx, &pb.LeaseGrantRequest{ID: id, TTL: 5})
		wantError(t, err, rpctypes.ErrLeaseExist)
	}
	_, err := c.Grant(ctx, 1<<62)
	wantError(t, err, rpctypes.ErrLeaseTTLTooLarge)

	const requests = 600 // more than a stream has in flight
	order := []int64{7, 8, -1}
	stream, err := leases.LeaseKeepAlive(ctx)
	check(t, err)
	for i := range requests {
		check(t, stream.Send(&pb.LeaseKeepAliveRequest{ID: order[i%3]}))
	}
	check(t, stream.CloseSend())
	for i := range requests {
		resp, err := stream.Recv()
		check(t, err)
		if id := order[i%3]; resp.ID != id || resp.TTL != ttls[id] {
			t.Fatalf("answer %d is %v", i, resp)
		}
	}
	if _, err := stream.Recv(); !errors.Is(err, io.EOF) {
		t.Fatalf("the stream ended with %v", err)
	}
}

func TestOnlyALeaseThatIsKeptAliveOutlastsItsTTL(t *testing.T) {
	t.Parallel()
	c, ctx := connect(t, start(t, storetest.Options{}).Endpoints()...), testContext(t)
	kept, err := c.Grant(ctx, 3)
	check(t, err)
	_, err = c.KeepAlive(ctx, kept.ID)
	check(t, err)
	dropped, err := c.Grant(ctx, 3)
	check(t, err)
	_, err = c.Put(ctx, "k", "v", clientv3.WithLease(dropped.ID))
	check(t, err)
	for ; ; time.Sleep(50 * time.Millisecond) {
		got, err := c.Get(ctx, "k")
		check(t, err)
		if got.Count == 0 {
			break
		}
	}
	all, err := c.Leases(ctx)
	check(t, err)
	if len(all.Leases) != 1 || all.Leases[0].ID != kept.ID {
		t.Fatalf("kept %d, and %v are left", kept.ID, all.Leases)
	}
	short, err := c.Grant(ctx, -5)
	check(t, err)
	if short.TTL != 2 {
		t.Fatalf("the shortest TTL is %d", short.TTL)
	}
}
