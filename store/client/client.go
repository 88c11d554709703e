// Package client is the one API through which programs use a store, whether it
// runs in their process or on other machines. [Dial] returns a [Client], which
// reads and writes keys and opens a [Session]; a session acquires a [Lease],
// whose writes the store refuses once it has another owner.
//
// Every call retries, on any member, until it has an answer or its context
// ends, so give contexts a deadline. A retried write takes effect at most once.
// It ends in one of three ways:
//
//   - no error: it happened;
//   - [kv.ErrOutcomeUnknown]: it may have happened, or may yet;
//   - any other error: it did not happen, and never will.
//
// A call whose context ends returns an error that matches the context's error,
// and also [kv.ErrUnavailable] or [kv.ErrOutcomeUnknown]. So test for
// ErrOutcomeUnknown first: a timeout alone does not say that nothing was written.
//
// Bytes that are passed in are copied, and bytes that are returned are the
// caller's to keep. Everything here is safe for concurrent use.
package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/internal/rpc"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// Options configures [Dial].
type Options struct {
	// Endpoints are the client addresses of members, as HOST:PORT. One is
	// enough; with more, the client fails over and moves to the leader.
	Endpoints []string
	// TLS is for members that have certificates; RootCAs says whom to trust.
	// If it is nil, connections are not encrypted.
	TLS *tls.Config
	// Token is for a cluster that has a secret. Without TLS, Dial refuses to send
	// it to any endpoint beyond loopback.
	Token kv.Token
	// Logger hears of failovers and of lost sessions and leases. Nil is silent.
	Logger hclog.Logger

	inProcess
}

// inProcess is a backend to call in place of endpoints. Only package inproc sets it.
type inProcess = hidden.Field[backend.Backend]

// Client is a handle on one store. Share it: concurrent calls travel together,
// which is where the store's throughput comes from.
type Client struct {
	log      hclog.Logger
	members  *members
	identity identityCache
	waiters  sync.Pool // of *waiter

	// ctx ends at Close, with errClosed as its cause.
	ctx     context.Context
	cancel  context.CancelCauseFunc
	closeMu sync.Mutex // keeps spawn from adding to workers once ctx has ended
	workers sync.WaitGroup
}

var errClosed = fmt.Errorf("the client is %w", kv.ErrClosed)

// Dial returns a client of the store at the given endpoints, without waiting
// for any of them; [Client.Ready] waits. The client stays with the first store
// that it meets, and refuses members of another with [kv.ErrWrongStore].
func Dial(opts Options) (*Client, error) {
	if b := *hidden.Of(&opts.inProcess); b != nil {
		c := newClient(opts.Logger)
		c.members.add(&member{Backend: b})
		return c, nil
	}
	if len(opts.Endpoints) == 0 {
		return nil, fmt.Errorf("%w: no endpoints were given", kv.ErrInvalid)
	}
	for _, endpoint := range opts.Endpoints {
		if _, port, err := net.SplitHostPort(endpoint); err != nil || port == "" {
			return nil, fmt.Errorf("%w: endpoint %q is not HOST:PORT", kv.ErrInvalid, endpoint)
		}
	}
	c := newClient(opts.Logger)
	pin := new(rpc.Pin)
	for _, endpoint := range opts.Endpoints {
		conn, err := rpc.Dial(endpoint, rpc.Options{Pin: pin, TLS: opts.TLS, Token: opts.Token})
		if err != nil {
			return nil, errors.Join(err, c.Close())
		}
		c.members.add(&member{Backend: conn, conn: conn, endpoint: endpoint})
	}
	if len(opts.Endpoints) > 1 {
		c.spawn(func() { c.members.steer(c.ctx) })
	}
	return c, nil
}

func newClient(log hclog.Logger) *Client {
	if log == nil {
		log = hclog.NewNullLogger()
	}
	c := &Client{log: log, members: newMembers(log)}
	c.identity.registering = make(chan struct{}, 1)
	c.waiters.New = func() any { return newWaiter() }
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	return c
}

// Close ends every call, stream and renewal without waiting for the store.
// Later calls return [kv.ErrClosed]. Sessions that are still open are left to
// expire; close them first to free their leases at once.
func (c *Client) Close() error {
	c.closeMu.Lock()
	c.cancel(errClosed)
	c.closeMu.Unlock()
	c.workers.Wait()
	return c.members.close()
}

// spawn runs work, which must end with c.ctx, in the background. It returns
// false if the client is closed.
func (c *Client) spawn(work func()) bool {
	c.closeMu.Lock()
	defer c.closeMu.Unlock()
	if c.ctx.Err() != nil {
		return false
	}
	c.workers.Go(work)
	return true
}

// Ready waits until the store serves a linearizable read.
func (c *Client) Ready(ctx context.Context) error {
	_, err := c.Read(ctx, kv.Txn{})
	return err
}

// Status returns one member's view of the cluster. It needs no quorum.
func (c *Client) Status(ctx context.Context) (kv.Status, error) {
	resp, err := c.status(ctx, &kvpb.StatusRequest{})
	return convert.Status(resp), err
}

func (c *Client) status(ctx context.Context, req *kvpb.StatusRequest) (*kvpb.StatusResponse, error) {
	r := retry{client: c}
	for {
		var resp *kvpb.StatusResponse
		err := c.stream(ctx, func(ctx context.Context, b backend.Backend) (err error) {
			resp, err = b.Status(ctx, req)
			return err
		})
		if err == nil {
			return resp, nil
		}
		if err := r.after(ctx, err); err != nil {
			return nil, err
		}
	}
}

// stream makes one attempt on the current member, under a context that also
// ends at Close. If the member is to blame for a failure, the next call goes to
// another.
func (c *Client) stream(ctx context.Context, attempt func(ctx context.Context, b backend.Backend) error) error {
	if c.ctx.Err() != nil {
		return errClosed
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := within(ctx, c.ctx)
	defer cancel()
	m := c.members.current()
	err := attempt(ctx, m.Backend)
	switch {
	case err != nil && c.ctx.Err() != nil:
		return errClosed
	case err != nil && ctx.Err() == nil:
		c.members.blame(m, err)
	}
	return err
}

// within returns a child of ctx that also ends with outer, for outer's cause.
func within(ctx, outer context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(outer, func() { cancel(context.Cause(outer)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}
