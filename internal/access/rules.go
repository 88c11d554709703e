package access

import (
	"bytes"
	"cmp"
	"fmt"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

const (
	read  = kvpb.Grant_RIGHT_READ
	write = kvpb.Grant_RIGHT_WRITE
	admin = kvpb.Grant_RIGHT_ADMIN
)

var errNoRule = fmt.Errorf("%w: no token has a right to this kind of request", kv.ErrDenied)

// may holds the rule of every request. It need not be valid yet.
func (p *Principal) may(req *kvpb.Request) error {
	switch op := req.GetOp().(type) {
	case nil:
		return nil // refused as invalid, or as being of a newer protocol
	case *kvpb.Request_Read:
		return cmp.Or(p.has(read), p.hasTxn(op.Read.GetTxn()))
	case *kvpb.Request_ListRanges:
		if span := convert.Span(op.ListRanges.GetSpan()); !span.Overlaps(p.span) && !reserved.Is(span.Start) {
			return p.hasSpan(op.ListRanges.GetSpan())
		}
		return p.has(read)
	case *kvpb.Request_ListSessions:
		return p.has(read)

	case *kvpb.Request_Txn:
		return cmp.Or(p.has(write), p.hasTxn(op.Txn))
	case *kvpb.Request_Acquire:
		return cmp.Or(p.has(write), p.hasSpan(op.Acquire.GetSpan()))
	case *kvpb.Request_Register, *kvpb.Request_OpenSession, *kvpb.Request_RenewSession, *kvpb.Request_EndSession,
		*kvpb.Request_Release, *kvpb.Request_Transfer:
		return p.has(write)

	case *kvpb.Request_Split:
		return cmp.Or(p.has(admin), p.hasBoundaries(op.Split.GetKeys()))
	case *kvpb.Request_Merge:
		return cmp.Or(p.has(admin), p.hasKey(op.Merge.GetKey()))
	case *kvpb.Request_Guard:
		return cmp.Or(p.has(admin), p.hasSpan(op.Guard.GetSpan()))
	case *kvpb.Request_Revoke:
		return cmp.Or(p.has(admin), p.hasSpan(op.Revoke.GetSpan()))
	case *kvpb.Request_Compact:
		return cmp.Or(p.has(admin), p.hasSpan(nil))
	case *kvpb.Request_CreateToken:
		if err := p.has(admin); err != nil || p.Governs(op.CreateToken.GetGrant()) {
			return err
		}
		return p.Beyond("the new token")
	case *kvpb.Request_RevokeToken, *kvpb.Request_ListTokens:
		return p.has(admin)
	}
	return errNoRule
}

// hasTxn checks both branches, so that a denial does not depend on the data.
func (p *Principal) hasTxn(txn *kvpb.Txn) error {
	if !p.confined() {
		return nil
	}
	for _, c := range txn.GetCompares() {
		if err := p.hasTarget(c.GetKey(), c.GetSpan()); err != nil && !p.mayConsult(c.GetSpan()) {
			return err
		}
	}
	for _, branch := range [...][]*kvpb.Op{txn.GetThenOps(), txn.GetElseOps()} {
		for _, op := range branch {
			var err error
			if op.GetKind() == kvpb.Op_KIND_TXN {
				err = p.hasTxn(op.GetTxn())
			} else if op.GetKind() != kvpb.Op_KIND_SCAN || !p.mayConsult(op.GetSpan()) {
				err = p.hasTarget(op.GetKey(), op.GetSpan())
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// mayConsult allows reading the claims of groups that could enclose the prefix.
func (p *Principal) mayConsult(span *kvpb.Span) bool {
	return reserved.Encloses(p.Grant.Prefix, convert.Span(span))
}

// hasTarget checks the span if there is one, and else the key. Validation refuses
// an operation that has both, or the one that its kind does not use.
func (p *Principal) hasTarget(key []byte, span *kvpb.Span) error {
	if span != nil {
		return p.hasSpan(span)
	}
	return p.hasKey(key)
}

// hasBoundaries also allows the prefix's end, which is not a key of it.
func (p *Principal) hasBoundaries(keys [][]byte) error {
	for _, key := range keys {
		if err := p.hasKey(key); err != nil && !bytes.Equal(key, p.span.End) {
			return err
		}
	}
	return nil
}
