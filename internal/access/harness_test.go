package access_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// secured is a cluster with a secret.
type secured struct {
	*storetest.Cluster
	t      *testing.T
	ctx    context.Context
	secret kv.Secret
}

func newSecured(t *testing.T, nodes int) *secured {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	s := &secured{t: t, ctx: ctx, secret: kv.NewSecret()}
	s.Cluster = storetest.New(t, storetest.Options{Nodes: nodes, Configure: func(_ int, o *store.Options) { o.Secret = s.secret }})
	return s
}

func (s *secured) token(name string, right kv.Right, prefix string) kv.Token {
	s.t.Helper()
	token, err := s.Client().CreateToken(s.ctx, kv.Grant{Name: name, Right: right, Prefix: prefix})
	check(s.t, err)
	return token
}

// dial returns a client of one node.
func (s *secured) dial(node int, token kv.Token) *client.Client {
	s.t.Helper()
	c, err := client.Dial(client.Options{Endpoints: s.Endpoints()[node : node+1], Token: token})
	check(s.t, err)
	s.t.Cleanup(func() { check(s.t, c.Close()) })
	return c
}

// wire is a plain gRPC connection, as another language has.
type wire struct {
	kvpb.StoreClient
	conn *grpc.ClientConn
	ctx  context.Context
}

func (s *secured) wire(token kv.Token) wire {
	s.t.Helper()
	conn, err := grpc.NewClient(s.Endpoints()[0], grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	check(s.t, err)
	s.t.Cleanup(func() { check(s.t, conn.Close()) })
	w := wire{kvpb.NewStoreClient(conn), conn, s.ctx}
	if !token.IsZero() {
		w.ctx = metadata.AppendToOutgoingContext(s.ctx, "authorization", "Bearer "+token.Reveal())
	}
	return w
}

func (w wire) call(req *kvpb.Request) (*kvpb.Response, error) {
	resp, err := w.Call(w.ctx, req)
	return resp, decode(err)
}

func decode(err error) error {
	if reported := backend.FromStatus(err); reported != nil {
		return backend.DecodeError(reported)
	}
	return err
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func denied(t *testing.T, what string, err error) {
	t.Helper()
	if !errors.Is(err, kv.ErrDenied) {
		t.Errorf("%s gave %v, want a denial", what, err)
	}
}

func second[T any](_ T, err error) error { return err }
