package access

import (
	"cmp"
	"context"
	"slices"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// Caller is a node with the rights of one token. It does not embed the node, so
// a new method of [backend.Backend] does not compile until it has a rule here.
//
// Unlike other backends it changes the requests that it is given, which must
// therefore be its own, as those fresh from the wire are.
type Caller struct {
	node      Node
	principal *Principal
}

var _ backend.Backend = (*Caller)(nil)

// Grant returns what the token may do. That of the secret's own token has no name.
func (c *Caller) Grant() kv.Grant { return convert.Grant(c.principal.Grant) }

// Call implements [backend.Backend].
func (c *Caller) Call(req *kvpb.Request, done func(*kvpb.Response)) {
	p := c.principal
	if err := p.may(req); err != nil {
		done(backend.Failure(err))
		return
	}
	req.Principal = p.Id
	if req.GetListSessions().GetKeys() && p.confined() { // the root may have attached any key
		c.node.Call(req, func(resp *kvpb.Response) {
			resp.SessionKeys = slices.DeleteFunc(resp.SessionKeys, func(key []byte) bool { return p.hasKey(key) != nil })
			done(resp)
		})
		return
	}
	list := req.GetListRanges()
	if list == nil || !p.confined() {
		c.node.Call(req, done)
		return
	}
	if reserved.Is(list.GetSpan().GetStart()) {
		c.node.Call(req, func(resp *kvpb.Response) {
			resp.Ranges = slices.DeleteFunc(resp.Ranges, func(r *kvpb.Range) bool { return !p.Covers(convert.Span(r.Span)) })
			done(resp)
		})
		return
	}
	list.Span = p.clip(list.Span)
	c.node.Call(req, func(resp *kvpb.Response) {
		resp.Ranges = convert.Each(resp.Ranges, p.redactRange)
		done(resp)
	})
}

// Scan implements [backend.Backend].
func (c *Caller) Scan(ctx context.Context, req *kvpb.ScanRequest, send func(*kvpb.ScanPage) error) error {
	if err := cmp.Or(c.principal.has(read), c.principal.hasSpan(req.GetSpan())); err != nil {
		return err
	}
	return c.node.Scan(ctx, req, whileValid(c, send))
}

// Follow implements [backend.Backend].
func (c *Caller) Follow(ctx context.Context, req *kvpb.FollowRequest, acks <-chan *kvpb.FollowAck, send func(*kvpb.FollowBatch) error) error {
	if err := cmp.Or(c.principal.has(read), c.principal.hasSpan(req.GetSpan())); err != nil {
		return err
	}
	for _, span := range req.GetMoreSpans() {
		if err := c.principal.hasSpan(span); err != nil {
			return err
		}
	}
	send = whileValid(c, send)
	if !c.principal.confined() {
		return c.node.Follow(ctx, req, acks, send)
	}
	c = &Caller{c.node, c.principal.facing(convert.Span(req.GetSpan()))}
	if cursor := req.GetCursor(); cursor != nil {
		cursor.Positions = slices.DeleteFunc(cursor.Positions, c.isForeign)
	}
	return c.node.Follow(ctx, req, acks, func(batch *kvpb.FollowBatch) error {
		return send(&kvpb.FollowBatch{Events: convert.Each(batch.Events, c.redactEvent)})
	})
}

// Status implements [backend.Backend]. Every token sees the members, since
// clients find the leader by them, and the followers within its prefix. Only an
// admin sees refusals, and only those of ranges within its prefix.
func (c *Caller) Status(ctx context.Context, req *kvpb.StatusRequest) (*kvpb.StatusResponse, error) {
	resp, err := c.node.Status(ctx, req)
	if err != nil {
		return nil, err
	}
	resp.Followers = slices.DeleteFunc(resp.Followers, func(f *kvpb.Follower) bool {
		return !c.principal.Covers(convert.Span(f.GetSpan()))
	})
	resp.Refusals = slices.DeleteFunc(resp.Refusals, func(r *kvpb.Refusal) bool {
		return c.principal.has(admin) != nil || !c.principal.Covers(convert.Span(r.GetRange().GetSpan()))
	})
	return resp, nil
}

// whileValid looks the token up before each message, and so after the message
// was read: nothing that was written after a revocation gets out.
func whileValid[Message any](c *Caller, send func(*Message) error) func(*Message) error {
	return func(m *Message) error {
		if _, err := c.node.Tokens().Principal(c.principal.Id); err != nil {
			return err
		}
		return send(m)
	}
}

// AwaitRevocation reports whether the token was revoked before ctx ended.
func (c *Caller) AwaitRevocation(ctx context.Context) bool {
	for {
		tokens := c.node.Tokens()
		if _, err := tokens.Principal(c.principal.Id); err != nil {
			return true
		}
		select {
		case <-tokens.replaced:
		case <-ctx.Done():
			return false
		}
	}
}
