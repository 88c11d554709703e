package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// Lease is a session's exclusive right to write one range. Its calls carry its
// fence, which the store checks as it applies them. Once it is lost they return
// [kv.ErrFenced], also when the context that they were given is the lease's own.
type Lease struct {
	hiddenAttempter

	session   *Session
	span      kv.Span
	fence     kv.Fence
	wireFence *kvpb.Fence // shared by all of the lease's requests

	ctx    context.Context
	cancel context.CancelCauseFunc
	// audited is an LSN at which the lease is known to have been held. Only the
	// session's auditLeases touches it.
	audited uint64
}

func newLease(s *Session, r kv.Range) *Lease {
	fence := r.Fence()
	l := &Lease{session: s, span: r.Span, fence: fence, wireFence: convert.FencePB(fence), audited: fence.Epoch}
	l.ctx, l.cancel = context.WithCancelCause(context.Background())
	hidden.Of(&l.hiddenAttempter).lease = l
	return l
}

func (l *Lease) lose(cause error) {
	if !errors.Is(cause, kv.ErrFenced) {
		cause = fmt.Errorf("%w: lease %v on %v is over: %w", kv.ErrFenced, l.fence, l.span, cause)
	}
	l.cancel(cause)
}

// Fence returns the lease's fence. Outside systems can refuse a replaced owner
// by its Epoch.
func (l *Lease) Fence() kv.Fence { return l.fence }

// Span returns the keys that the lease covers.
func (l *Lease) Span() kv.Span {
	return kv.Span{Start: bytes.Clone(l.span.Start), End: bytes.Clone(l.span.End)}
}

// Context returns a context that ends when the lease is released, transferred,
// found to be revoked, or its session ends. Its [context.Cause] matches
// [kv.ErrFenced] and says which. That it has not ended proves nothing, since a
// process can be paused at any moment; only the fence does.
func (l *Lease) Context() context.Context { return l.ctx }

// Put stores value under key, if the lease is still held.
// After [kv.ErrFenced], nothing changed: stop working on the range.
// After [kv.ErrOutcomeUnknown], the write may still commit while the lease lasts.
func (l *Lease) Put(ctx context.Context, key, value []byte) (kv.Result, error) {
	return l.Txn(ctx, kv.Txn{Then: []kv.Op{kv.Put(key, value)}})
}

// Delete removes key, if the lease is still held.
func (l *Lease) Delete(ctx context.Context, key []byte) (kv.Result, error) {
	return l.Txn(ctx, kv.Txn{Then: []kv.Op{kv.Delete(key)}})
}

// Txn runs txn with the lease's fence added to those that it carries. It may
// also touch open ranges, and ranges that its other fences cover.
func (l *Lease) Txn(ctx context.Context, txn kv.Txn) (kv.Result, error) {
	result, doubt, err := attempter{l}.Attempt(ctx, txn)
	if doubt != nil {
		doubt.call.finish()
	}
	return result, err
}

// Release gives the lease up. Stop working on the range first: another owner
// may begin before Release returns. After [kv.ErrOutcomeUnknown] the lease is
// over too, and its session finishes releasing it. After [kv.ErrUnavailable] it
// is still held.
func (l *Lease) Release(ctx context.Context) error {
	_, err := l.giveUp(ctx, releaseRequest(l.fence), "it was released")
	return err
}

// Transfer passes the lease to another session in one step, and returns the new
// fence for that session's [Session.Adopt]. If that session has ended, it fails
// with [kv.ErrSessionEnded] and the lease is still held. After
// [kv.ErrOutcomeUnknown] the lease is over: it is either transferred or released.
func (l *Lease) Transfer(ctx context.Context, to kv.SessionID) (kv.Fence, error) {
	transfer := &kvpb.Transfer{Fence: l.wireFence, Session: uint64(to)}
	resp, err := l.giveUp(ctx, &kvpb.Request{Op: &kvpb.Request_Transfer{Transfer: transfer}}, "it was transferred")
	if err != nil {
		return kv.Fence{}, err
	}
	return convert.Range(only(resp.GetRanges())).Fence(), nil
}

// giveUp runs a request that ends the lease.
func (l *Lease) giveUp(ctx context.Context, req *kvpb.Request, how string) (*kvpb.Response, error) {
	s := l.session
	resp, err := s.client.do(ctx, req, l)
	switch {
	case err == nil:
		s.drop(l, errors.New(how))
	case errors.Is(err, kv.ErrFenced):
		s.drop(l, err)
	case errors.Is(err, kv.ErrOutcomeUnknown):
		s.drop(l, errors.New("it was given up"))
		s.client.spawn(func() { s.disown(l.fence) })
	}
	return resp, err
}
