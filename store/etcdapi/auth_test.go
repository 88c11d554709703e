package etcdapi_test

import (
	"fmt"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/storetest"
)

func startWithSecret(t *testing.T) (*storetest.Cluster, kv.Secret) {
	secret := kv.NewSecret()
	return start(t, storetest.Options{Configure: func(_ int, o *store.Options) { o.Secret = secret }}), secret
}

// loginAs makes a token, and returns a client that has logged in with it.
func loginAs(t *testing.T, cluster *storetest.Cluster, grant kv.Grant) *clientv3.Client {
	t.Helper()
	token, err := cluster.Client().CreateToken(testContext(t), grant)
	check(t, err)
	c, err := connectWith(t, clientv3.Config{Endpoints: cluster.Endpoints(), Username: "anyone", Password: token.Reveal()})
	check(t, err)
	return c
}

func TestLoginNeedsAKnownToken(t *testing.T) {
	t.Parallel()
	cluster, _ := startWithSecret(t)
	stranger, ctx := connect(t, cluster.Endpoints()...), testContext(t)
	_, err := stranger.Get(ctx, "k")
	wantError(t, err, rpctypes.ErrUserEmpty)
	_, err = stranger.MemberList(ctx)
	wantError(t, err, rpctypes.ErrUserEmpty)
	// Without clientv3, which would try an invalid token a hundred times.
	conn, err := grpc.NewClient(cluster.Endpoints()[0], grpc.WithTransportCredentials(insecure.NewCredentials()))
	check(t, err)
	defer func() { check(t, conn.Close()) }()
	for _, password := range []string{"guess", kv.NewToken().Reveal()} {
		_, err = stranger.Authenticate(ctx, "root", password)
		wantError(t, err, rpctypes.ErrAuthFailed)
		_, err = pb.NewKVClient(conn).Range(metadata.AppendToOutgoingContext(ctx, "token", password), &pb.RangeRequest{Key: []byte("k")})
		wantError(t, err, rpctypes.ErrInvalidAuthToken)
	}
	_, err = stranger.Authenticate(ctx, "root", strings.Repeat("x", 2000))
	wantError(t, err, rpctypes.ErrRequestTooLarge)
}

func TestAStoreWithoutASecretIgnoresALogin(t *testing.T) {
	t.Parallel()
	c, err := connectWith(t, clientv3.Config{Endpoints: start(t, storetest.Options{}).Endpoints(), Username: "root", Password: "any"})
	check(t, err)
	status, err := c.AuthStatus(testContext(t))
	check(t, err)
	if status.Enabled {
		t.Fatal("authentication is said to be enabled")
	}
}

func TestRightsPrefixesAndRevocationApply(t *testing.T) {
	t.Parallel()
	cluster, _ := startWithSecret(t)
	ctx := testContext(t)
	writer := loginAs(t, cluster, kv.Grant{Name: "writer", Right: kv.RightWrite, Prefix: "a/"})
	reader := loginAs(t, cluster, kv.Grant{Name: "reader", Right: kv.RightRead})
	_, err := writer.Put(ctx, "a/1", "v")
	check(t, err)
	_, err = reader.Get(ctx, "a/1")
	check(t, err)
	_, err = writer.Status(ctx, cluster.Endpoints()[0])
	check(t, err)
	_, err = writer.Put(ctx, "b/1", "v")
	wantError(t, err, rpctypes.ErrPermissionDenied)
	_, err = writer.Get(ctx, "a/", clientv3.WithFromKey())
	wantError(t, err, rpctypes.ErrPermissionDenied)
	_, err = reader.Delete(ctx, "a/1")
	wantError(t, err, rpctypes.ErrPermissionDenied)
	_, err = reader.Grant(ctx, 60)
	wantError(t, err, rpctypes.ErrPermissionDenied)

	stream, err := pb.NewLeaseClient(writer.ActiveConnection()).LeaseKeepAlive(ctx)
	check(t, err)
	check(t, stream.Send(&pb.LeaseKeepAliveRequest{ID: 1}))
	_, err = stream.Recv()
	check(t, err)
	check(t, cluster.Client().RevokeToken(ctx, "writer"))
	_, err = writer.Get(ctx, "a/1") // the client tries to log in again
	wantError(t, err, rpctypes.ErrAuthFailed)
	if _, err = stream.Recv(); err == nil || ctx.Err() != nil {
		t.Fatalf("the stream outlived its token: %v", err)
	}
}

func TestALeaseBelongsToItsToken(t *testing.T) {
	t.Parallel()
	cluster, secret := startWithSecret(t)
	ctx := testContext(t)
	owner := loginAs(t, cluster, kv.Grant{Name: "owner", Right: kv.RightWrite, Prefix: "a/"})
	other := loginAs(t, cluster, kv.Grant{Name: "other", Right: kv.RightAdmin})
	root, err := connectWith(t, clientv3.Config{Endpoints: cluster.Endpoints(), Token: secret.Token().Reveal()})
	check(t, err)
	lease, err := owner.Grant(ctx, 600)
	check(t, err)
	native, err := cluster.Client().NewSession(ctx, "native", patience)
	check(t, err)
	defer native.Abandon()

	for _, id := range []clientv3.LeaseID{lease.ID, clientv3.LeaseID(native.ID())} {
		_, err = other.Revoke(ctx, id)
		wantError(t, err, rpctypes.ErrPermissionDenied)
		_, err = other.KeepAliveOnce(ctx, id)
		wantError(t, err, rpctypes.ErrPermissionDenied)
		_, err = other.Put(ctx, "k", "v", clientv3.WithLease(id))
		wantError(t, err, rpctypes.ErrPermissionDenied)
		_, err = pb.NewLeaseClient(other.ActiveConnection()).LeaseGrant(ctx, &pb.LeaseGrantRequest{ID: int64(id), TTL: 5})
		wantError(t, err, rpctypes.ErrLeaseExist)
		left, err := other.TimeToLive(ctx, id)
		check(t, err)
		if left.TTL != -1 {
			t.Fatalf("another token sees %+v", left)
		}
	}
	all, err := other.Leases(ctx)
	check(t, err)
	if len(all.Leases) != 0 {
		t.Fatalf("another token lists %v", all.Leases)
	}

	for _, key := range []string{"a/1", "b/1"} {
		_, err = root.Put(ctx, key, "v", clientv3.WithLease(lease.ID))
		check(t, err)
	}
	left, err := owner.TimeToLive(ctx, lease.ID, clientv3.WithAttachedKeys())
	check(t, err)
	if got := fmt.Sprintf("%s", left.Keys); got != "[a/1]" {
		t.Fatalf("the owner sees the keys %s", got)
	}
}
