package owner

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
)

// localCopy is what a Range needs of its replica.
type localCopy interface {
	WaitFor(ctx context.Context, lsn uint64) error
	Get(key []byte) (kv.Item, error)
	Scan(span kv.Span) iter.Seq2[kv.Item, error]
}

// Range is one range for as long as this instance owns it under one fence. From
// then on every call, reads included, fails with [kv.ErrFenced] and has changed
// nothing. It is safe for concurrent use.
type Range struct {
	lease *client.Lease
	span  kv.Span
	local localCopy
	gate  gate

	// ctx ends only after the gate is shut.
	ctx    context.Context
	cancel context.CancelCauseFunc
}

func newRange(lease *client.Lease, local localCopy) *Range {
	r := &Range{lease: lease, span: lease.Span(), local: local}
	r.ctx, r.cancel = context.WithCancelCause(context.Background())
	return r
}

// Span returns the keys of the range.
func (r *Range) Span() kv.Span { return r.lease.Span() }

// Fence returns the fence that the range's writes carry. Outside systems can
// refuse a replaced owner by its Epoch.
func (r *Range) Fence() kv.Fence { return r.lease.Fence() }

// Context returns the context that the range's function was given. It ends with
// ownership, and its [context.Cause] matches [kv.ErrFenced] and says why.
func (r *Range) Context() context.Context { return r.ctx }

// Get returns the item under key from the local copy, or [kv.ErrNotFound]. It
// shows every write of this Range that has returned, and waits only for those.
// A key outside the range is a [kv.ErrInvalid].
func (r *Range) Get(ctx context.Context, key []byte) (kv.Item, error) {
	if err := r.catchUp(ctx); err != nil {
		return kv.Item{}, err
	}
	item, err := r.local.Get(key)
	if over := r.over(); over != nil {
		return kv.Item{}, over
	}
	return item, err
}

// Scan yields the items of span that lie in the range, in key order and as of
// one LSN, as [Range.Get] would return them. The zero span yields them all. An
// error is the last thing that it yields.
func (r *Range) Scan(ctx context.Context, span kv.Span) iter.Seq2[kv.Item, error] {
	return func(yield func(kv.Item, error) bool) {
		if err := r.catchUp(ctx); err != nil {
			yield(kv.Item{}, err)
			return
		}
		for item, err := range r.local.Scan(span) {
			if over := r.over(); over != nil {
				item, err = kv.Item{}, over
			} else if ctx.Err() != nil {
				item, err = kv.Item{}, unavailable(ctx, "the scan was cut short")
			}
			if !yield(item, err) || err != nil {
				return
			}
		}
	}
}

// catchUp waits until the local copy holds all that transactions have shown.
// Reads wait rather than writes, so that a write which nobody reads back pays nothing.
func (r *Range) catchUp(ctx context.Context) error {
	lsn, err := r.gate.read(ctx)
	if err == nil {
		err = r.local.WaitFor(ctx, lsn)
	}
	if over := r.over(); over != nil {
		return over
	}
	if err != nil && ctx.Err() != nil && !errors.Is(err, kv.ErrUnavailable) {
		return unavailable(ctx, "the local copy is behind")
	}
	return err
}

// Put stores value under key, as [Range.Txn] does.
func (r *Range) Put(ctx context.Context, key, value []byte) (kv.Result, error) {
	return r.Txn(ctx, kv.Txn{Then: []kv.Op{kv.Put(key, value)}})
}

// Delete removes key, as [Range.Txn] does.
func (r *Range) Delete(ctx context.Context, key []byte) (kv.Result, error) {
	return r.Txn(ctx, kv.Txn{Then: []kv.Op{kv.Delete(key)}})
}

// Txn runs txn in the store, under the range's fence. Like [client.Lease.Txn],
// it may also touch open ranges, and those that its own fences cover.
//
// After [kv.ErrOutcomeUnknown] the Range sees the write through by itself, and
// later calls wait for that. So a read that succeeds tells what happened. If
// the outcome cannot be learned, the Range ends.
func (r *Range) Txn(ctx context.Context, txn kv.Txn) (kv.Result, error) {
	if err := r.gate.begin(ctx); err != nil {
		return kv.Result{}, err
	}
	result, doubt, err := hidden.Of(r.lease).Attempt(ctx, txn)
	if doubt != nil {
		r.gate.doubt()
		go r.settle(doubt.Settle)
		return result, err
	}
	r.gate.end(result.LSN)
	if over := r.over(); over != nil && errors.Is(err, kv.ErrUnavailable) {
		return result, over
	}
	return result, err
}

func (r *Range) settle(askAgain func(context.Context) (kv.Result, error)) {
	result, err := askAgain(r.ctx)
	if errors.Is(err, kv.ErrOutcomeUnknown) {
		r.end(r.fenced("what became of a write could not be learned"))
	}
	r.gate.end(result.LSN)
	r.gate.settle()
}

// over returns the error of a Range that has ended, or nil.
func (r *Range) over() error {
	if err := r.gate.err(); err != nil {
		return err
	}
	return context.Cause(r.lease.Context())
}

// finish ends the Range once its writes in flight have their answers, or ctx
// has ended. The context goes last, since those writes may be running under it.
func (r *Range) finish(ctx context.Context, reason error) {
	r.gate.shut(reason)
	r.gate.drain(ctx)
	r.end(reason)
}

func (r *Range) end(reason error) {
	r.gate.shut(reason)
	r.cancel(r.gate.err())
}

func (r *Range) fenced(why string) error {
	return fmt.Errorf("%w: this instance no longer serves %v: %s", kv.ErrFenced, r.span, why)
}

// unavailable returns the error of a call that gave up because ctx ended.
func unavailable(ctx context.Context, why string) error {
	return fmt.Errorf("%w: %s (%w)", kv.ErrUnavailable, why, ctx.Err())
}
