package client

import (
	"context"
	"errors"

	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/kv"
)

// attempter is what package store/owner may do with a lease beyond its methods.
// It is not public, because a doubt that nobody settles stalls the whole client.
type attempter struct{ lease *Lease }

type hiddenAttempter = hidden.Field[attempter]

// doubt is a write of unknown outcome that can still be asked about. It must be
// settled, once: until then the store keeps the answers to all later writes of
// the client, and only so many of those can start.
type doubt struct {
	call call
	// ownFence says that the write carries no fence but its lease's.
	ownFence bool
}

// Attempt is [Lease.Txn] for a caller that has to learn what became of a write.
// With [kv.ErrOutcomeUnknown], and only then, it returns a doubt.
func (a attempter) Attempt(ctx context.Context, txn kv.Txn) (kv.Result, *doubt, error) {
	l := a.lease
	req, err := txnRequest(&txn, l)
	if err != nil {
		return kv.Result{}, nil, err
	}
	d := doubt{ownFence: len(txn.Fences) == 0}
	if d.call, err = l.session.client.newCall(ctx, req, l); err != nil {
		return kv.Result{}, nil, err
	}
	result, err := d.run(ctx)
	if errors.Is(err, kv.ErrOutcomeUnknown) {
		kept := d // so that only a write in doubt is moved to the heap
		return result, &kept, err
	}
	d.call.finish()
	return result, nil, err
}

// Settle sends the write again under its request id, so that it takes effect
// at most once, and returns its answer. After another [kv.ErrOutcomeUnknown],
// only the end of the lease rules out that it is yet to happen.
func (d *doubt) Settle(ctx context.Context) (kv.Result, error) {
	defer d.call.finish()
	return d.run(ctx)
}

func (d *doubt) run(ctx context.Context) (kv.Result, error) {
	result, err := resultOf(d.call.run(ctx))
	// With other fences, the fault may be theirs; the next renewal tells.
	if lease := d.call.lease; d.ownFence && errors.Is(err, kv.ErrFenced) {
		lease.session.drop(lease, err)
	}
	return result, err
}
