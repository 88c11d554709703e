package fsm

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/rangestore/rangestore/internal/access"
	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// This file has the part of the access check that depends on the state. The
// member that took the request has checked its right, keys and spans.

// sender returns who sent a command. It comes before request memory is touched,
// so that a stranger can neither read a client's answers nor raise its floor.
func (b *batch) sender(req *kvpb.Request) (*access.Principal, error) {
	if c := b.memory.clients[req.Client]; c != nil && !access.Owns(req.Principal, c.stored.Owner) {
		return nil, fmt.Errorf("%w: client id %d belongs to another token", kv.ErrDenied, req.Client)
	}
	return b.tokens.Principal(req.Principal)
}

// permit refuses a valid command that names what is not p's. What does not exist
// passes, and is refused by the command itself.
func (b *batch) permit(req *kvpb.Request, p *access.Principal) error {
	if p.Id == access.Root {
		return nil
	}
	switch op := req.Op.(type) {
	case *kvpb.Request_Txn:
		return cmp.Or(b.ranges.permitFences(p, op.Txn.GetFences()...), b.permitAttaching(p, op.Txn))
	case *kvpb.Request_RenewSession:
		return cmp.Or(b.permitSession(p, op.RenewSession.GetSession()), b.permitLease(p, op.RenewSession.GetFence()))
	case *kvpb.Request_EndSession:
		return b.permitSession(p, op.EndSession.GetSession())
	case *kvpb.Request_Acquire:
		return b.permitSession(p, op.Acquire.GetSession())
	case *kvpb.Request_Release:
		return b.permitLease(p, op.Release.GetFence())
	case *kvpb.Request_Transfer:
		return cmp.Or(b.permitLease(p, op.Transfer.GetFence()), b.permitSession(p, op.Transfer.GetSession()))
	case *kvpb.Request_Revoke:
		for r := range b.ranges.overlapping(requestSpan(op.Revoke.GetSpan())) {
			if r.Holder != 0 && !p.Covers(spanOf(r)) {
				return p.Beyond("a lease that overlaps the span")
			}
		}
	case *kvpb.Request_Merge:
		right := b.ranges.holding(op.Merge.GetKey())
		if !p.Covers(spanOf(right)) || string(right.Start) == string(op.Merge.GetKey()) && !p.Covers(spanOf(b.ranges.before(right))) {
			return p.Beyond("a range at the boundary")
		}
	}
	return nil
}

func (b *batch) permitSession(p *access.Principal, id uint64) error {
	if session := b.sessions[id]; session != nil && !access.Owns(p.Id, session.Owner) {
		return fmt.Errorf("%w: session %d belongs to another token", kv.ErrDenied, id)
	}
	return nil
}

func (b *batch) permitAttaching(p *access.Principal, txn *kvpb.Txn) error {
	for _, branch := range [...][]*kvpb.Op{txn.GetThenOps(), txn.GetElseOps()} {
		for _, op := range branch {
			if err := cmp.Or(b.permitSession(p, op.Session), b.permitAttaching(p, op.Txn)); err != nil {
				return err
			}
		}
	}
	return nil
}

// permitLease guards what acts on a lease itself. Fences are no secret, so
// without it any writer could do what only an admin may, and end a lease.
func (b *batch) permitLease(p *access.Principal, fence *kvpb.Fence) error {
	if err := b.ranges.permitFences(p, fence); err != nil {
		return err
	}
	r, _ := b.ranges.leasedBy(fence) // a stale fence is the command's to refuse
	return b.permitSession(p, r.GetHolder())
}

// permitFences keeps a fence from probing the state of somebody else's range.
func (t table) permitFences(p *access.Principal, carried ...*kvpb.Fence) error {
	for _, fence := range carried {
		if r := t.get(fence.GetRangeId()); r != nil && p.Id != access.Root && !p.Covers(spanOf(r)) {
			return p.Beyond(fmt.Sprintf("the range of fence %v", convert.Fence(fence)))
		}
	}
	return nil
}

// ownedError is a [kv.ErrLeased] that gives a range's bounds and holder.
type ownedError struct {
	error
	span kv.Span
}

func (e ownedError) Unwrap() error { return e.error }

func errOwned(r *statepb.Range, how string) error {
	return ownedError{fmt.Errorf("%w: range %d %v is %s", kv.ErrLeased, r.Id, spanOf(r), how), spanOf(r)}
}

// redact rewords a refusal that describes a range which p may not see whole.
func redact(err error, p *access.Principal) error {
	if e, ok := errors.AsType[ownedError](err); ok && !p.Covers(e.span) {
		return fmt.Errorf("%w: a range that reaches beyond the token's prefix is leased or guarded", kv.ErrLeased)
	}
	return err
}
