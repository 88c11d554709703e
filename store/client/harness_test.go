package client_test

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/internal/rpc"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/internal/inproc"
)

const (
	patience = 30 * time.Second
	// longTTL never runs out during a test.
	longTTL = time.Hour
	// shortTTL is renewed several times a second.
	shortTTL = 2 * time.Second
)

type (
	reply = func(*kvpb.Response)
	// meddler takes a request on its way to the node, and may pass it on.
	meddler func(req *kvpb.Request, done reply)
)

// tap stands between a client and a real node, where a test can lose, delay and
// count what passes.
type tap struct {
	node     atomic.Pointer[store.Store]
	meddler  atomic.Pointer[meddler]
	commands atomic.Int64 // other than renewals
}

func (tp *tap) meddle(m meddler) { tp.meddler.Store(&m) }

func (tp *tap) pass(req *kvpb.Request, done reply) { hidden.Of(tp.node.Load()).Backend.Call(req, done) }

// meddleOnce gives m the first request that matches, and passes all others.
func (tp *tap) meddleOnce(matches func(*kvpb.Request) bool, m meddler) {
	var used atomic.Bool
	tp.meddle(func(req *kvpb.Request, done reply) {
		if matches(req) && !used.Swap(true) {
			m(req, done)
		} else {
			tp.pass(req, done)
		}
	})
}

// hold keeps back the first request that matches. The channel then gives the
// function that lets it go on, and waits until the node has answered.
func (tp *tap) hold(matches func(*kvpb.Request) bool) <-chan func() {
	held := make(chan func(), 1)
	tp.meddleOnce(matches, func(req *kvpb.Request, done reply) {
		held <- func() {
			answer := make(chan *kvpb.Response, 1)
			tp.pass(req, func(resp *kvpb.Response) { answer <- resp })
			done(<-answer)
		}
	})
	return held
}

func (tp *tap) Call(req *kvpb.Request, done reply) {
	if !backend.IsQuery(req) && !backend.IsUrgent(req) {
		tp.commands.Add(1)
	}
	if m := tp.meddler.Load(); m != nil {
		(*m)(req, done)
	} else {
		tp.pass(req, done)
	}
}

func (tp *tap) Scan(ctx context.Context, req *kvpb.ScanRequest, send func(*kvpb.ScanPage) error) error {
	return hidden.Of(tp.node.Load()).Backend.Scan(ctx, req, send)
}

func (tp *tap) Follow(ctx context.Context, req *kvpb.FollowRequest, acks <-chan *kvpb.FollowAck, send func(*kvpb.FollowBatch) error) error {
	return hidden.Of(tp.node.Load()).Backend.Follow(ctx, req, acks, send)
}

func (tp *tap) Status(ctx context.Context, req *kvpb.StatusRequest) (*kvpb.StatusResponse, error) {
	return hidden.Of(tp.node.Load()).Backend.Status(ctx, req)
}

func (tp *tap) Backup(ctx context.Context, req *kvpb.BackupRequest, send func(*kvpb.BackupChunk) error) error {
	return hidden.Of(tp.node.Load()).Backend.Backup(ctx, req, send)
}

func (tp *tap) Verify(ctx context.Context, req *kvpb.VerifyRequest) (*kvpb.VerifyResponse, error) {
	return hidden.Of(tp.node.Load()).Backend.Verify(ctx, req)
}

func (tp *tap) RemoveMember(ctx context.Context, req *kvpb.RemoveMemberRequest) (*kvpb.RemoveMemberResponse, error) {
	return hidden.Of(tp.node.Load()).Backend.RemoveMember(ctx, req)
}

func isTxn(req *kvpb.Request) bool     { return req.GetTxn() != nil }
func isAcquire(req *kvpb.Request) bool { return req.GetAcquire() != nil }

// transport connects a client to a tap.
type transport func(t *testing.T, tp *tap) *client.Client

func inProcess(t *testing.T, tp *tap) *client.Client { return closing(t, inproc.Client(tp)) }

func overGRPC(t *testing.T, tp *tap) *client.Client { return dial(t, listen(t, tp)) }

func listen(t *testing.T, tp *tap) (endpoint string) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	server := grpc.NewServer(rpc.ServerOptions()...)
	rpc.Register(server, tp, func() string { return tp.node.Load().StoreID() })
	go func() { _ = server.Serve(l) }()
	t.Cleanup(server.Stop)
	return l.Addr().String()
}

func dial(t *testing.T, endpoints ...string) *client.Client {
	c, err := client.Dial(client.Options{Endpoints: endpoints})
	check(t, err)
	return closing(t, c)
}

func closing(t *testing.T, c *client.Client) *client.Client {
	t.Cleanup(func() { check(t, c.Close()) })
	return c
}

func tapOn(s *store.Store) *tap {
	tp := new(tap)
	tp.node.Store(s)
	return tp
}

func eachTransport(t *testing.T, test func(*testing.T, transport)) {
	t.Parallel()
	for name, connect := range map[string]transport{"in-process": inProcess, "grpc": overGRPC} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, connect)
		})
	}
}

// env is a new store of one node, with the client under test.
type env struct {
	*testing.T
	*tap
	ctx context.Context
	c   *client.Client
	// other bypasses the tap.
	other *client.Client
}

// eachBackend runs a test once in process and once over gRPC.
func eachBackend(t *testing.T, test func(e *env)) {
	eachTransport(t, func(t *testing.T, connect transport) {
		s := openStore(t)
		tp := tapOn(s)
		test(&env{T: t, tap: tp, ctx: testContext(t), c: connect(t, tp), other: s.Client()})
	})
}

func openStore(t *testing.T) *store.Store {
	s, err := store.Open(store.Options{Dir: t.TempDir(), Name: "solo"})
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	check(t, s.Ready(testContext(t)))
	return s
}

func testContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func (e *env) put(key, value string) uint64 {
	e.Helper()
	result, err := e.c.Put(e.ctx, []byte(key), []byte(value))
	check(e, err)
	return result.LSN
}

func (e *env) session(c *client.Client, name string, ttl time.Duration) *client.Session {
	e.Helper()
	s, err := c.NewSession(e.ctx, name, ttl)
	check(e, err)
	return s
}

func (e *env) acquire(s *client.Session, prefix string) *client.Lease {
	e.Helper()
	lease, err := s.Acquire(e.ctx, kv.Prefix(prefix))
	check(e, err)
	return lease
}

func (e *env) holderOf(key string) kv.SessionID {
	e.Helper()
	ranges, err := e.other.Ranges(e.ctx, kv.Only([]byte(key)))
	check(e, err)
	return ranges[0].Holder
}

// wantValue reads past the tap. An empty value stands for an absent key.
func (e *env) wantValue(key, want string) {
	e.Helper()
	wantValue(e.T, e.other, key, want)
}

func wantValue(t *testing.T, c *client.Client, key, want string) {
	t.Helper()
	item, err := c.Get(testContext(t), []byte(key))
	if !errors.Is(err, kv.ErrNotFound) {
		check(t, err)
	}
	if string(item.Value) != want {
		t.Fatalf("%s is %q, want %q", key, item.Value, want)
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantError also checks that err does not tell two stories about the outcome.
func wantError(t testing.TB, err error, wants ...error) {
	t.Helper()
	for _, want := range wants {
		if !errors.Is(err, want) {
			t.Fatalf("got error %q, want %q", err, want)
		}
	}
	for _, refusal := range []error{kv.ErrUnavailable, kv.ErrFenced, kv.ErrLeased, kv.ErrClosed, kv.ErrInvalid} {
		if errors.Is(err, kv.ErrOutcomeUnknown) && errors.Is(err, refusal) {
			t.Fatalf("error %q is both an unknown outcome and %q", err, refusal)
		}
	}
}

func errOf[T any](_ T, err error) error { return err }

// async runs a call whose error is asked for later.
func async(call func() error) (wait func() error) {
	outcome := make(chan error, 1)
	go func() { outcome <- call() }()
	return sync.OnceValue(func() error { return <-outcome })
}

func receive[T any](t testing.TB, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(patience):
		t.Fatal("gave up waiting")
		panic("unreachable")
	}
}

// causeOf waits until ctx ends.
func causeOf(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(patience):
		return errors.New("the context never ended")
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Since(began) > patience {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// scanned returns what a scan yields, as key=value.
func scanned(ctx context.Context, c *client.Client, span kv.Span, opts ...client.ReadOption) ([]string, error) {
	var items []string
	for item, err := range c.Scan(ctx, span, opts...) {
		if err != nil {
			return items, err
		}
		items = append(items, string(item.Key)+"="+string(item.Value))
	}
	return items, nil
}
