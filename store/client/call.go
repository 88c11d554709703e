package client

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// call is one request through all of its attempts.
type call struct {
	retry
	// req is never changed once it was sent.
	req *kvpb.Request
	// command says that req has an effect, and so needs a request id.
	command bool
	// identity is what req's id was issued under, or nil while it has none.
	identity *identity
	// lease, if set, keeps the call from being sent once it is lost.
	lease *Lease
}

// do runs one request to its end.
func (c *Client) do(ctx context.Context, req *kvpb.Request, lease *Lease) (*kvpb.Response, error) {
	call, err := c.newCall(ctx, req, lease)
	if err != nil {
		return nil, err
	}
	defer call.finish()
	return call.run(ctx)
}

// newCall takes over req, if it is valid.
func (c *Client) newCall(ctx context.Context, req *kvpb.Request, lease *Lease) (call, error) {
	req.Reserved = reserved.Allowed(ctx)
	command := !backend.IsQuery(req)
	if command {
		// The size limit covers the id, so make room for the largest.
		req.Client, req.Sequence, req.Floor = math.MaxUint64, math.MaxUint64, math.MaxUint64
	}
	return call{retry: retry{client: c}, req: req, command: command, lease: lease}, backend.Validate(req)
}

// finish lets the floor pass the call, after which no attempt of it can run.
func (c *call) finish() {
	if c.identity != nil {
		c.identity.end(c.req.GetSequence())
		c.identity = nil
	}
}

// run makes attempts until the call has an answer or must stop. After an
// unknown outcome, and before finish, it may be run again to learn the answer.
func (c *call) run(ctx context.Context) (*kvpb.Response, error) {
	err := c.interrupted(ctx)
	for err == nil && !c.fenced() {
		if c.command && c.identity == nil {
			err = c.identify(ctx)
			continue
		}
		var resp *kvpb.Response
		if resp, err = c.attempt(ctx); err == nil {
			return resp, nil
		}
		if resp.GetError().GetDecided() {
			c.unknown = false
			return nil, err
		}
		err = c.after(ctx, err)
	}
	if c.fenced() && !errors.Is(err, kv.ErrClosed) {
		return nil, context.Cause(c.lease.ctx)
	}
	return nil, err
}

// fenced reports whether the call's lease is lost and nothing is in doubt.
func (c *call) fenced() bool {
	return c.lease != nil && !c.unknown && c.lease.ctx.Err() != nil
}

// attempt sends the request once. It returns the response of a failure too.
func (c *call) attempt(ctx context.Context) (*kvpb.Response, error) {
	members := c.client.members
	m := members.current()
	resp, err := c.exchange(ctx, m)
	if err != nil {
		return nil, err
	}
	if resp.GetForwarded() {
		members.forwarded.Raise()
	}
	err = backend.DecodeError(resp.GetError())
	switch {
	case err == nil || resp.GetError().GetDecided():
	case errors.Is(err, backend.ErrForgotten):
		return nil, c.forgotten()
	default:
		c.unknown = c.unknown || c.command && errors.Is(err, kv.ErrOutcomeUnknown)
		members.blame(m, err)
	}
	return resp, err
}

// identify gives the request an id, or pauses if none is free.
func (c *call) identify(ctx context.Context) error {
	id, err := c.client.identity.get(ctx, c)
	if err != nil {
		return err
	}
	sequence, floor, ok := id.begin()
	if !ok {
		return c.after(ctx, errWindowFull)
	}
	c.identity = id
	c.req.Client, c.req.Sequence, c.req.Floor = id.id, sequence, floor
	return nil
}

// forgotten handles a store that has evicted the client's id. With no attempt
// in doubt, the request starts afresh under a new one.
func (c *call) forgotten() error {
	c.client.identity.forget(c.identity)
	if c.unknown {
		return errors.New("the store no longer remembers the request")
	}
	c.finish()
	c.req = &kvpb.Request{Op: c.req.GetOp(), Reserved: c.req.GetReserved()}
	return fmt.Errorf("%w: the store has forgotten this client's id", kv.ErrUnavailable)
}

// exchange hands the request to m, and waits for the response or a reason to stop.
func (c *call) exchange(ctx context.Context, m *member) (*kvpb.Response, error) {
	w := c.client.waiters.Get().(*waiter)
	m.Call(c.req, w.done)
	var err error
	select {
	case resp := <-w.answer:
		c.client.waiters.Put(w)
		return resp, nil
	case <-ctx.Done():
		err = ctx.Err()
	case <-c.client.ctx.Done():
		err = errClosed
	}
	if m.withdraw(c.req) {
		return nil, err
	}
	select {
	case resp := <-w.answer:
		return resp, nil
	default:
		c.unknown = c.unknown || c.command
		return nil, err
	}
}

// waiter receives one response. It is reused only after that has come.
type waiter struct {
	answer chan *kvpb.Response
	done   func(*kvpb.Response)
}

func newWaiter() *waiter {
	answer := make(chan *kvpb.Response, 1)
	return &waiter{answer: answer, done: func(resp *kvpb.Response) { answer <- resp }}
}
