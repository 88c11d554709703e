package server_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/server"
	"github.com/rangestore/rangestore/store/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// served is a server with a plain gRPC connection to it, as another language has.
type served struct {
	*server.Server
	kvpb.StoreClient
	ctx  context.Context
	conn *grpc.ClientConn
}

func serve(t *testing.T, s *store.Store) *served {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	srv, stopped := server.New(s, server.Options{}), make(chan error, 1)
	go func() { stopped <- srv.ServeGRPC(l) }()
	conn, err := grpc.NewClient(l.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	check(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	t.Cleanup(func() {
		cancel()
		check(t, errors.Join(conn.Close(), srv.Close(), <-stopped))
	})
	return &served{Server: srv, StoreClient: kvpb.NewStoreClient(conn), ctx: ctx, conn: conn}
}

func solo(t *testing.T) *store.Store { return storetest.New(t, storetest.Options{}).Store(0) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantRefusal(t *testing.T, err, want error, names string) {
	t.Helper()
	if !errors.Is(backend.DecodeError(backend.FromStatus(err)), want) || !strings.Contains(err.Error(), names) {
		t.Errorf("got %v, want %q naming %q", err, want, names)
	}
}

func txn(ops ...*kvpb.Op) *kvpb.Request {
	return &kvpb.Request{Op: &kvpb.Request_Txn{Txn: &kvpb.Txn{ThenOps: ops}}}
}

func put(value []byte) *kvpb.Op {
	return &kvpb.Op{Kind: kvpb.Op_KIND_PUT, Key: []byte("k"), Value: value}
}

func TestHealthFollowsTheQuorum(t *testing.T) {
	cluster := storetest.New(t, storetest.Options{Nodes: 3})
	s := serve(t, cluster.Store(0))
	health := grpc_health_v1.NewHealthClient(s.conn)
	wantHTTP := func(healthz, readyz int) {
		t.Helper()
		for path, want := range map[string]int{"/healthz": healthz, "/readyz": readyz} {
			w := httptest.NewRecorder()
			if s.Handler().ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil)); w.Code != want {
				t.Errorf("%s answered %d %q, want %d", path, w.Code, w.Body, want)
			}
		}
	}
	watch, err := health.Watch(s.ctx, &grpc_health_v1.HealthCheckRequest{Service: "rangestore.v1.Store"})
	check(t, err)
	await := func(want grpc_health_v1.HealthCheckResponse_ServingStatus) {
		t.Helper()
		for {
			resp, err := watch.Recv()
			if check(t, err); resp.GetStatus() == want {
				return
			}
		}
	}

	await(grpc_health_v1.HealthCheckResponse_SERVING)
	wantHTTP(http.StatusOK, http.StatusOK)
	if _, err := health.Check(s.ctx, &grpc_health_v1.HealthCheckRequest{Service: "other"}); status.Code(err) != codes.NotFound {
		t.Errorf("checking an unknown service gave %v", err)
	}
	cluster.Isolate(0)
	await(grpc_health_v1.HealthCheckResponse_NOT_SERVING)
	wantHTTP(http.StatusOK, http.StatusServiceUnavailable)
	cluster.Stop(0)
	wantHTTP(http.StatusServiceUnavailable, http.StatusServiceUnavailable)
}

func TestReflectionDescribesTheStore(t *testing.T) {
	s := serve(t, solo(t))
	stream, err := grpc_reflection_v1.NewServerReflectionClient(s.conn).ServerReflectionInfo(s.ctx)
	check(t, err)
	symbol := &grpc_reflection_v1.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: "rangestore.v1.Store"}
	check(t, stream.Send(&grpc_reflection_v1.ServerReflectionRequest{MessageRequest: symbol}))
	resp, err := stream.Recv()
	if check(t, err); len(resp.GetFileDescriptorResponse().GetFileDescriptorProto()) < 4 {
		t.Fatalf("got %v, want the service's file and its imports", resp)
	}
}

func TestNewerProtocolAndOtherStoresAreRefusedByName(t *testing.T) {
	node := solo(t)
	s := serve(t, node)
	for _, c := range []struct {
		key, value string
		want       error
		names      string
	}{
		{"rangestore-version", "2", kv.ErrVersion, "version 2"},
		{"rangestore-version", "new", kv.ErrInvalid, "rangestore-version"},
		{"rangestore-store", "elsewhere", kv.ErrWrongStore, node.StoreID()},
	} {
		_, err := s.Call(metadata.AppendToOutgoingContext(s.ctx, c.key, c.value), txn(put(nil)))
		wantRefusal(t, err, c.want, c.names)
	}
	if _, err := node.Client().Get(s.ctx, []byte("k")); !errors.Is(err, kv.ErrNotFound) {
		t.Errorf("reading what refused calls put gave %v", err)
	}

	var header metadata.MD
	_, err := s.Call(s.ctx, txn(put(nil)), grpc.Header(&header))
	check(t, err)
	got := slices.Concat(header.Get("rangestore-version"), header.Get("rangestore-store"))
	if !slices.Equal(got, []string{"1", node.StoreID()}) {
		t.Errorf("the header is %v", header)
	}
}

func TestMalformedRequestsDoNotHurtTheNode(t *testing.T) {
	s := serve(t, solo(t))
	before, err := s.Call(s.ctx, txn(put(nil)))
	check(t, err)

	newer := put(nil)
	newer.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 1))
	deep := put(nil)
	for range 1000 {
		deep = &kvpb.Op{Kind: kvpb.Op_KIND_TXN, Txn: &kvpb.Txn{ThenOps: []*kvpb.Op{deep}}}
	}
	bad := []struct {
		req   *kvpb.Request
		want  error
		names string
	}{
		{&kvpb.Request{}, kv.ErrInvalid, "no operation"},
		{&kvpb.Request{Sequence: 1, Op: txn().Op}, kv.ErrInvalid, "client id"},
		{txn(&kvpb.Op{Kind: 99}), kv.ErrInvalid, "kind"},
		{txn(&kvpb.Op{Kind: kvpb.Op_KIND_DELETE_SPAN}), kv.ErrInvalid, "span"},
		{txn(newer), kv.ErrVersion, "field"},
		{txn(deep), kv.ErrLimit, "nesting"},
		{txn(put(make([]byte, kv.MaxRequestSize+1))), kv.ErrLimit, "value size"},
		{&kvpb.Request{Op: &kvpb.Request_Release{}}, kv.ErrFenced, ""},
		{&kvpb.Request{Op: &kvpb.Request_Transfer{}}, kv.ErrFenced, ""},
		{&kvpb.Request{Op: &kvpb.Request_Acquire{}}, kv.ErrSessionEnded, ""},
		{&kvpb.Request{Op: &kvpb.Request_RenewSession{}}, kv.ErrInvalid, "renewal"},
	}
	calls, err := s.Calls(s.ctx)
	check(t, err)
	for _, c := range bad {
		_, err := s.Call(s.ctx, c.req)
		wantRefusal(t, err, c.want, c.names)
		check(t, calls.Send(&kvpb.Requests{Tags: []uint64{7}, Requests: []*kvpb.Request{c.req}}))
		batch, err := calls.Recv()
		check(t, err)
		wantRefusal(t, backend.ToStatus(batch.GetResponses()[0].GetError()), c.want, c.names)
	}
	check(t, calls.Send(&kvpb.Requests{Requests: []*kvpb.Request{txn(put(nil))}}))
	_, err = calls.Recv()
	wantRefusal(t, err, kv.ErrInvalid, "tags")

	for _, message := range []proto.Message{
		wrapperspb.Bytes([]byte("not a request")),
		txn(put(make([]byte, 3*kv.MaxRequestSize))),
	} {
		if s.conn.Invoke(s.ctx, kvpb.Store_Call_FullMethodName, message, new(emptypb.Empty)) == nil {
			t.Errorf("a %T was accepted", message)
		}
	}

	reversed := &kvpb.Span{Start: []byte("b"), End: []byte("a")}
	scan, err := s.Scan(s.ctx, &kvpb.ScanRequest{Span: reversed})
	check(t, err)
	_, err = scan.Recv()
	wantRefusal(t, err, kv.ErrInvalid, "reversed")
	for names, controls := range map[string][]*kvpb.FollowControl{
		"begins with":      {{}},
		"reversed":         {followRequest(reversed)},
		"acknowledgements": {followRequest(nil), followRequest(nil)},
	} {
		follow, err := s.Follow(s.ctx)
		check(t, err)
		for _, control := range controls {
			check(t, follow.Send(control))
		}
		for err == nil {
			_, err = follow.Recv()
		}
		wantRefusal(t, err, kv.ErrInvalid, names)
	}

	after, err := s.Call(s.ctx, txn(put(nil)))
	if check(t, err); after.GetLsn() != before.GetLsn()+1 {
		t.Errorf("the LSN went from %d to %d", before.GetLsn(), after.GetLsn())
	}
}

func followRequest(span *kvpb.Span) *kvpb.FollowControl {
	return &kvpb.FollowControl{Control: &kvpb.FollowControl_Request{Request: &kvpb.FollowRequest{Span: span}}}
}

func TestCloseEndsOpenStreams(t *testing.T) {
	s := serve(t, solo(t))
	_, err := s.Call(s.ctx, txn(put(make([]byte, kv.MaxValueSize))))
	check(t, err)
	calls, err := s.Calls(s.ctx)
	check(t, err)
	follow, err := s.Follow(s.ctx)
	check(t, err)
	check(t, follow.Send(followRequest(nil)))
	watch, err := grpc_health_v1.NewHealthClient(s.conn).Watch(s.ctx, &grpc_health_v1.HealthCheckRequest{})
	check(t, err)
	for _, stream := range []grpc.ClientStream{calls, follow, watch} {
		_, err := stream.Header()
		check(t, err)
	}

	check(t, s.Close())
	if _, err := calls.Recv(); status.Code(err) != codes.Unavailable {
		t.Errorf("an open stream ended with %v", err)
	}
}
