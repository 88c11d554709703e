package rpc

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/kv/kvpb"
)

const patience = 20 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// script is a Backend that does what a test tells it to.
type script struct {
	call   func(*kvpb.Request, func(*kvpb.Response))
	scan   func(send func(*kvpb.ScanPage) error) error
	follow func(context.Context, <-chan *kvpb.FollowAck, func(*kvpb.FollowBatch) error) error

	calls, probes atomic.Int64
}

// Call echoes the sequence as the LSN, unless the test says otherwise.
func (s *script) Call(req *kvpb.Request, done func(*kvpb.Response)) {
	s.calls.Add(1)
	if s.call == nil {
		done(&kvpb.Response{Lsn: req.GetSequence()})
		return
	}
	s.call(req, done)
}

func (s *script) Scan(_ context.Context, _ *kvpb.ScanRequest, send func(*kvpb.ScanPage) error) error {
	return s.scan(send)
}

func (s *script) Follow(ctx context.Context, _ *kvpb.FollowRequest, acks <-chan *kvpb.FollowAck, send func(*kvpb.FollowBatch) error) error {
	return s.follow(ctx, acks, send)
}

func (s *script) Status(context.Context, *kvpb.StatusRequest) (*kvpb.StatusResponse, error) {
	s.probes.Add(1)
	return &kvpb.StatusResponse{}, nil
}

// neverAnswer is a script's call that answers renewals only.
func neverAnswer(req *kvpb.Request, done func(*kvpb.Response)) {
	if backend.IsUrgent(req) {
		done(&kvpb.Response{})
	}
}

// member is a served script whose reading from the network can be paused.
type member struct {
	net.Listener
	server *grpc.Server
	paused sync.RWMutex
}

func serve(t testing.TB, b backend.Backend, storeID string) *member {
	t.Helper()
	return serveAt(t, b, storeID, "127.0.0.1:0")
}

func serveAt(t testing.TB, b backend.Backend, storeID, addr string) *member {
	t.Helper()
	l, err := net.Listen("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	m := &member{Listener: l, server: grpc.NewServer(ServerOptions()...)}
	Register(m.server, b, func() string { return storeID })
	go func() { _ = m.server.Serve(m) }()
	t.Cleanup(m.server.Stop)
	return m
}

func (m *member) Accept() (net.Conn, error) {
	conn, err := m.Listener.Accept()
	return pausable{conn, &m.paused}, err
}

func (m *member) freeze(t testing.TB) (thaw func()) {
	m.paused.Lock()
	thaw = sync.OnceFunc(m.paused.Unlock)
	t.Cleanup(thaw)
	return thaw
}

type pausable struct {
	net.Conn
	paused *sync.RWMutex
}

func (c pausable) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.paused.RLock()
	defer c.paused.RUnlock()
	return n, err
}

func (m *member) dial(t testing.TB, opts Options) *Conn {
	t.Helper()
	conn, err := Dial(m.Addr().String(), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := conn.Close(); err != nil {
			t.Error(err)
		}
	})
	return conn
}

func put(sequence uint64, value []byte) *kvpb.Request {
	op := &kvpb.Op{Kind: kvpb.Op_KIND_PUT, Key: []byte("k"), Value: value}
	return &kvpb.Request{Client: 1, Sequence: sequence, Op: &kvpb.Request_Txn{Txn: &kvpb.Txn{ThenOps: []*kvpb.Op{op}}}}
}

func renewal() *kvpb.Request {
	return &kvpb.Request{Op: &kvpb.Request_RenewSession{RenewSession: &kvpb.RenewSession{Session: 1}}}
}

// start makes a call whose error arrives on the returned channel.
func start(conn *Conn, req *kvpb.Request) <-chan error {
	outcome := make(chan error, 1)
	conn.Call(req, func(resp *kvpb.Response) { outcome <- backend.DecodeError(resp.GetError()) })
	return outcome
}

func expect(t testing.TB, outcome <-chan error, want error) {
	t.Helper()
	select {
	case err := <-outcome:
		if !errors.Is(err, want) {
			t.Fatalf("got %v, want %v", err, want)
		}
	case <-time.After(patience):
		t.Fatalf("no answer, want %v", want)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Since(began) > patience {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (s *script) RemoveMember(_ context.Context, req *kvpb.RemoveMemberRequest) (*kvpb.RemoveMemberResponse, error) {
	return &kvpb.RemoveMemberResponse{Id: req.GetMember()}, nil
}

func (*script) Backup(context.Context, *kvpb.BackupRequest, func(*kvpb.BackupChunk) error) error {
	return nil
}

func (*script) Verify(context.Context, *kvpb.VerifyRequest) (*kvpb.VerifyResponse, error) {
	return &kvpb.VerifyResponse{}, nil
}
