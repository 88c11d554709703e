package etcdapi_test

import (
	"fmt"
	"slices"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rangestore/rangestore/store/storetest"
)

// Every list here is short enough for etcd. The keys repeat, so another answer
// shows that the search for duplicates, which is quadratic, has begun.
func TestAHugeTxnIsRefusedBeforeItsKeysAreCompared(t *testing.T) {
	t.Parallel()
	c := connect(t, start(t, storetest.Options{}).Endpoints()...)
	op := clientv3.OpPut("k", "")
	for range 3 {
		op = clientv3.OpTxn(nil, slices.Repeat([]clientv3.Op{op}, 25), nil)
	}
	wantError(t, errorOf(c.Do(testContext(t), op)), rpctypes.ErrTooManyOps)
}

func TestAFloodOfOneMethodIsRefusedInEtcdsWords(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("opens 8,192 streams")
	}
	const maxRunning = 8192
	cluster, ctx := start(t, storetest.Options{}), testContext(t)
	open := func(c *clientv3.Client) error {
		stream, err := pb.NewLeaseClient(c.ActiveConnection()).LeaseKeepAlive(ctx)
		if err != nil {
			return fmt.Errorf("open: %w", err)
		}
		_ = stream.Send(&pb.LeaseKeepAliveRequest{}) // Recv has the reason
		return errorOf(stream.Recv())
	}
	flood := connect(t, cluster.Endpoints()[0])
	for range maxRunning {
		check(t, open(flood))
	}
	wantError(t, open(connect(t, cluster.Endpoints()[0])), rpctypes.ErrTooManyRequests)
}
