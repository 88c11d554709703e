package etcdapi_test

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/storetest"
)

func TestSyncFindsEveryMemberAndStatusTheLeader(t *testing.T) {
	t.Parallel()
	cluster := start(t, storetest.Options{Nodes: 3, Configure: func(i int, o *store.Options) {
		if _, port, _ := net.SplitHostPort(o.ClientAddr); i < 2 { // only said, not listened on
			o.ClientAddr = net.JoinHostPort("::", port)
		}
	}})
	c, ctx := connect(t, cluster.Endpoints()[0]), testContext(t)
	_, err := c.Put(ctx, "k", "value")
	check(t, err)
	members, err := c.MemberList(ctx)
	check(t, err)
	check(t, c.Sync(ctx))
	for i, endpoint := range cluster.Endpoints() {
		if !slices.Contains(c.Endpoints(), "http://"+endpoint) {
			t.Fatalf("%s is not among %v", endpoint, c.Endpoints())
		}
		check(t, cluster.Store(i).Ready(ctx))
		s, err := c.Status(ctx, endpoint)
		check(t, err)
		if s.Header.MemberId != members.Members[i].ID || s.Header.ClusterId != members.Header.ClusterId || s.Header.Revision != 2 ||
			s.Leader != members.Members[cluster.Leader()].ID || s.DbSize == 0 || s.RaftAppliedIndex == 0 || len(s.Errors) > 0 {
			t.Fatalf("member %d of %v has the status %v", i, members, s)
		}
	}
	alarms, err := c.AlarmList(ctx)
	check(t, err)
	if len(alarms.Alarms) > 0 {
		t.Fatalf("alarms: %v", alarms)
	}
}

func TestAMemberWithoutALeaderSendsAwayThoseWhoRequireOne(t *testing.T) {
	t.Parallel()
	cluster := start(t, storetest.Options{Nodes: 3})
	lost := cluster.Leader()
	c, ctx := connect(t, cluster.Endpoints()[lost]), testContext(t)
	stream, err := pb.NewLeaseClient(c.ActiveConnection()).LeaseKeepAlive(clientv3.WithRequireLeader(ctx))
	check(t, err)
	check(t, stream.Send(&pb.LeaseKeepAliveRequest{ID: 1}))
	_, err = stream.Recv()
	check(t, err)

	cluster.Isolate(lost)
	_, err = stream.Recv()
	wantError(t, err, rpctypes.ErrNoLeader)
	_, err = c.Put(clientv3.WithRequireLeader(ctx), "k", "refused")
	wantError(t, err, rpctypes.ErrNoLeader)
	s, err := c.Status(ctx, cluster.Endpoints()[lost])
	check(t, err)
	if s.Leader != 0 || fmt.Sprint(s.Errors) != "[etcdserver: no leader]" {
		t.Fatalf("status: %v", s)
	}

	cluster.Heal()
	put, err := c.Put(ctx, "k", "waited for")
	check(t, err)
	if put.Header.Revision != 2 {
		t.Fatalf("the first write has revision %d", put.Header.Revision)
	}
}

func TestOversizedAndUnservedCalls(t *testing.T) {
	t.Parallel()
	endpoints := start(t, storetest.Options{}).Endpoints()
	c, err := connectWith(t, clientv3.Config{Endpoints: endpoints, MaxCallSendMsgSize: 4 << 20})
	check(t, err)
	ctx := testContext(t)
	_, err = c.Put(ctx, "k", strings.Repeat("v", 1600<<10))
	wantError(t, err, rpctypes.ErrRequestTooLarge)
	if _, err = c.Put(ctx, "k", strings.Repeat("v", 3<<20)); status.Code(err) != codes.ResourceExhausted {
		t.Fatalf("a message of 3 MiB: %v", err)
	}
	_, defragment := c.Defragment(ctx, endpoints[0])
	_, remove := c.MemberRemove(ctx, 1)
	_, addUser := c.UserAdd(ctx, "name", "password")
	for _, err := range []error{defragment, remove, addUser} {
		if status.Code(err) != codes.Unimplemented {
			t.Errorf("got %v, want Unimplemented", err)
		}
	}
}
