package etcdapi_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rangestore/rangestore/store/storetest"
)

func TestALaggingMemberCallsNoCommittedRevisionFuture(t *testing.T) {
	t.Parallel()
	cluster, ctx := start(t, storetest.Options{Nodes: 3}), testContext(t)
	leader := cluster.Leader()
	behind := (leader + 1) % 3
	c := connect(t, cluster.Endpoints()[behind])
	_, err := c.Get(ctx, "k")
	check(t, err)
	cluster.Isolate(behind)
	put, err := connect(t, cluster.Endpoints()[leader]).Put(ctx, "k", "v")
	check(t, err)
	read := func(ctx context.Context, end string, revision int64) (*clientv3.GetResponse, error) {
		return c.Get(ctx, "k", clientv3.WithRange(end), clientv3.WithRev(revision), clientv3.WithSerializable())
	}

	ends := []string{"", "l"} // one key, and a scan
	for _, end := range ends {
		brief, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
		_, err := read(brief, end, put.Header.Revision)
		cancel()
		if err == nil || errors.Is(err, rpctypes.ErrFutureRev) {
			t.Fatalf("a member that is cut off answered with error %v", err)
		}
	}
	cluster.Heal()
	for _, end := range ends {
		resp, err := read(ctx, end, put.Header.Revision)
		check(t, err)
		if len(resp.Kvs) != 1 {
			t.Fatalf("got %v, want the key", resp.Kvs)
		}
		_, err = read(ctx, end, put.Header.Revision+1)
		wantError(t, err, rpctypes.ErrFutureRev)
	}
}
