package etcdapi_test

import (
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rangestore/rangestore/store/storetest"
)

func TestALeaseDoesNotReviveTheSessionWhoseIDItTakes(t *testing.T) {
	t.Parallel()
	cluster, ctx := start(t, storetest.Options{}), testContext(t)
	c := connect(t, cluster.Endpoints()...)
	session, err := cluster.Client().NewSession(ctx, "native", 3*time.Second)
	check(t, err)
	id := int64(session.ID())
	check(t, errorOf(c.Revoke(ctx, clientv3.LeaseID(id))))
	check(t, errorOf(pb.NewLeaseClient(c.ActiveConnection()).LeaseGrant(ctx, &pb.LeaseGrantRequest{ID: id, TTL: 600})))
	select {
	case <-session.Context().Done():
	case <-ctx.Done():
		t.Fatal("the holder has not learnt that its session ended")
	}
	_ = session.Close() // may report the loss
	left, err := c.TimeToLive(ctx, clientv3.LeaseID(id))
	if check(t, err); left.GrantedTTL != 600 {
		t.Fatalf("the session's holder ended the lease: %+v", left)
	}
}
