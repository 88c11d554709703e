package rpc

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// Options configures a [Conn].
type Options struct {
	// Dial opens the socket. If it is nil, the target is a TCP address.
	Dial func(ctx context.Context) (net.Conn, error)
	// Pin is shared by connections that must reach the same store. If it is
	// nil, the connection has one of its own.
	Pin *Pin
	// TLS, if set, encrypts the connection.
	TLS *tls.Config
	// Token goes with every call. Beyond loopback it needs TLS.
	Token kv.Token
}

// Conn is the [backend.Backend] of the member at the far end of a connection.
// It connects on first use and again after every break. A member that is
// closed, gone or frozen is [kv.ErrUnavailable], and so is a closed Conn.
type Conn struct {
	target string
	cc     *grpc.ClientConn
	store  kvpb.StoreClient
	pin    *Pin
	// encrypted says that the connection has TLS of its own, or a dialer that sees to it.
	encrypted bool
	// Renewals have a stream of their own. At the head of a shared queue they
	// would still wait behind all that flow control holds back.
	calls, renewals *pipe
	watchdog        watchdog

	stop    context.CancelFunc
	workers sync.WaitGroup
	closing sync.Once
}

// Dial returns a connection to target, without waiting for it.
func Dial(target string, opts Options) (*Conn, error) {
	credentials, err := credentialOptions(target, opts)
	if err != nil {
		return nil, err
	}
	c := &Conn{target: target, pin: opts.Pin, encrypted: opts.TLS != nil || opts.Dial != nil}
	if c.pin == nil {
		c.pin = new(Pin)
	}
	dial := opts.Dial
	if dial == nil {
		dial = func(ctx context.Context) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "tcp", target) }
	}
	// Passthrough leaves names to the dialer, which looks them up on every
	// attempt; gRPC's own resolver does so at most twice a minute.
	cc, err := grpc.NewClient("passthrough:///"+url.PathEscape(target), append(dialOptions(c.watchdog.track(dial)), credentials...)...)
	if err != nil {
		return nil, fmt.Errorf("dial %s: %w", target, err)
	}
	c.cc, c.store = cc, kvpb.NewStoreClient(cc)
	c.calls, c.renewals = newPipe(c), newPipe(c)

	ctx, stop := context.WithCancel(context.Background())
	c.stop = stop
	c.workers.Go(func() { c.calls.run(ctx) })
	c.workers.Go(func() { c.renewals.run(ctx) })
	c.workers.Go(func() { c.watchdog.run(ctx, c.probe, c.calls, c.renewals) })
	return c, nil
}

// Close answers every call in flight and ends every stream.
func (c *Conn) Close() error {
	var err error
	c.closing.Do(func() {
		c.stop()
		err = c.cc.Close()
		c.workers.Wait()
	})
	return err
}

// ClientConn returns the underlying connection, for other services.
func (c *Conn) ClientConn() *grpc.ClientConn { return c.cc }

// Call queues req for the next batch. It answers UNAVAILABLE only if req was
// not run, and OUTCOME_UNKNOWN if the stream breaks after req was sent.
func (c *Conn) Call(req *kvpb.Request, done func(*kvpb.Response)) {
	if err := c.pipeFor(req).enqueue(req, done); err != nil {
		done(backend.Failure(err))
	}
}

// Withdraw takes back a request that is still queued, and reports whether it
// did. If so, the request is never sent and its done is never called.
func (c *Conn) Withdraw(req *kvpb.Request) bool {
	return c.pipeFor(req).withdraw(req)
}

func (c *Conn) pipeFor(req *kvpb.Request) *pipe {
	if backend.IsUrgent(req) {
		return c.renewals
	}
	return c.calls
}

// Scan implements [backend.Backend].
func (c *Conn) Scan(ctx context.Context, req *kvpb.ScanRequest, send func(*kvpb.ScanPage) error) error {
	return c.watched(ctx, func(ctx context.Context) error {
		stream, err := c.store.Scan(ctx, req)
		if err != nil {
			return c.failure(err)
		}
		return relay(c, stream, send)
	})
}

// Follow implements [backend.Backend].
func (c *Conn) Follow(ctx context.Context, req *kvpb.FollowRequest, acks <-chan *kvpb.FollowAck, send func(*kvpb.FollowBatch) error) error {
	var sender sync.WaitGroup
	defer sender.Wait()
	return c.watched(ctx, func(ctx context.Context) error {
		stream, err := c.store.Follow(ctx)
		if err != nil {
			return c.failure(err)
		}
		sender.Go(func() {
			// A failed Send ends the stream, and Recv then says why.
			control := &kvpb.FollowControl{Control: &kvpb.FollowControl_Request{Request: req}}
			for stream.Send(control) == nil {
				select {
				case ack := <-acks:
					control = &kvpb.FollowControl{Control: &kvpb.FollowControl_Ack{Ack: ack}}
				case <-ctx.Done():
					return
				}
			}
		})
		if err := relay(c, stream, send); err != nil {
			return err
		}
		return c.unavailable("the member ended the stream")
	})
}

// Status implements [backend.Backend].
func (c *Conn) Status(ctx context.Context, req *kvpb.StatusRequest) (*kvpb.StatusResponse, error) {
	return ask(ctx, c, c.store.Status, req)
}

// ask makes a unary call that changes nothing.
func ask[Request, Response any](
	ctx context.Context, c *Conn, method func(context.Context, *Request, ...grpc.CallOption) (*Response, error), req *Request,
) (resp *Response, err error) {
	err = c.watched(ctx, func(ctx context.Context) (err error) {
		var header metadata.MD
		if resp, err = method(ctx, req, grpc.Header(&header)); err != nil {
			return c.failure(err)
		}
		c.watchdog.hear()
		return c.pin.meet(header)
	})
	if err != nil {
		return nil, err
	}
	return resp, nil
}

// probe asks the cheapest question that the member itself must answer.
func (c *Conn) probe(ctx context.Context) error {
	_, err := c.store.Status(ctx, &kvpb.StatusRequest{Local: true})
	return err
}

// watched runs one RPC under the watchdog's eye, and ends it on return.
func (c *Conn) watched(ctx context.Context, rpc func(context.Context) error) error {
	if c.watchdog.frozen.Load() {
		return c.unavailable(notAnswering)
	}
	defer c.watchdog.expect()()
	rpcCtx, cancel := context.WithCancel(c.pin.announce(ctx))
	defer cancel()
	err := rpc(rpcCtx)
	if ctx.Err() != nil && errors.Is(err, kv.ErrUnavailable) {
		return ctx.Err()
	}
	return err
}

// relay passes the messages of a stream to send, until either fails.
func relay[M any](c *Conn, stream grpc.ServerStreamingClient[M], send func(*M) error) error {
	header, err := stream.Header()
	if err != nil {
		return c.failure(err)
	}
	if err := c.pin.meet(header); err != nil {
		return err
	}
	for {
		message, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return c.failure(err)
		}
		c.watchdog.hear()
		if err := send(message); err != nil {
			return err
		}
	}
}

// failure translates the error of an RPC that cannot have written anything.
func (c *Conn) failure(err error) error {
	reported := backend.DecodeError(backend.FromStatus(err))
	if reported == nil || errors.Is(reported, kv.ErrClosed) || errors.Is(reported, kv.ErrOutcomeUnknown) {
		return c.unavailable(c.reason(err))
	}
	return reported
}

// reason says why an RPC broke.
func (c *Conn) reason(err error) string {
	if c.watchdog.frozen.Load() {
		return notAnswering
	}
	reason := status.Convert(err).Message()
	if !c.encrypted && strings.Contains(reason, "server preface") { // gRPC has no type for it
		reason += " (does the port need TLS?)"
	}
	return reason
}

func (c *Conn) unavailable(reason string) error {
	return fmt.Errorf("%w: %s: %s", kv.ErrUnavailable, c.target, reason)
}
