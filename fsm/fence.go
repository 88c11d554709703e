package fsm

import (
	"fmt"
	"slices"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/rangefollow"
)

// leasedBy returns the range whose current lease has this fence.
func (t table) leasedBy(carried *kvpb.Fence) (*statepb.Range, error) {
	fence := convert.Fence(carried)
	r := t.get(fence.RangeID)
	if r == nil || retired(r) {
		return nil, fmt.Errorf("%w: fence %v names a range that was split or merged, or never existed", kv.ErrFenced, fence)
	}
	next := kv.Record{RangeID: r.Id, LSN: r.Lsn + 1, Term: fence.Term, OwnershipEpoch: fence.Epoch}
	switch decision := positionOf(r).Classify(next); {
	case decision != rangefollow.Apply:
		return nil, fmt.Errorf("%w: fence %v was replaced by term %d, epoch %d (%v)", kv.ErrFenced, fence, r.Term, r.Epoch, decision)
	// The gate admits any higher authority, since a follower must. Here, where
	// authority is granted, a higher one is a forgery.
	case fence.Term != r.Term || fence.Epoch != r.Epoch || r.Holder == 0:
		return nil, fmt.Errorf("%w: fence %v was never granted", kv.ErrFenced, fence)
	}
	return r, nil
}

// fences is the sorted ids of the ranges that a transaction owns.
type fences []uint64

// admit checks every fence that a transaction carries.
func (t table) admit(carried []*kvpb.Fence) (fences, error) {
	owned := make(fences, len(carried))
	for i, fence := range carried {
		r, err := t.leasedBy(fence)
		if err != nil {
			return nil, err
		}
		owned[i] = r.Id
	}
	slices.Sort(owned)
	return owned, nil
}

// first returns the id of an owned range, or 0.
func (f fences) first() uint64 {
	if len(f) == 0 {
		return 0
	}
	return f[0]
}

// mayWrite refuses a range that is leased or guarded and not owned.
func (f fences) mayWrite(r *statepb.Range) error {
	if _, owned := slices.BinarySearch(f, r.Id); owned {
		return nil
	}
	if r.Holder == 0 && r.Guarded {
		return errOwned(r, "guarded, so writing it needs a lease")
	}
	return unleased(r)
}

// unleased names the holder of the first range that has one.
func unleased(ranges ...*statepb.Range) error {
	for _, r := range ranges {
		if r.Holder != 0 {
			return errOwned(r, fmt.Sprintf("leased to %q (session %d)", r.HolderName, r.Holder))
		}
	}
	return nil
}
