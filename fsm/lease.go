package fsm

import (
	"slices"

	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// handTo makes rec begin a new epoch of r under a holder, or under none for nil.
func (b *batch) handTo(holder *kvpb.Session, r *statepb.Range, rec *record) *record {
	rec.term, rec.epoch = b.term, b.nextLSN()
	rec.lease = &kvpb.LeaseChange{Holder: holder.GetId(), HolderName: holder.GetName(), Guarded: r.Guarded}
	return rec
}

func (b *batch) acquire(cmd *kvpb.Acquire, resp *kvpb.Response) error {
	session, err := b.session(cmd.GetSession())
	if err != nil {
		return err
	}
	span := requestSpan(cmd.GetSpan())
	inputs := slices.Collect(b.ranges.overlapping(span))
	if err := unleased(inputs...); err != nil {
		return err
	}
	if r := inputs[0]; spanOf(r).Equal(span) {
		b.apply([]*record{b.handTo(session.Info, r, recordFor(r))})
	} else {
		shape := b.newReshaping()
		for _, rec := range shape.recut(inputs, span.Start, span.End) {
			if spanOf(rec.created).Equal(span) {
				b.handTo(session.Info, rec.created, rec)
			}
		}
		if err := shape.apply(); err != nil {
			return err
		}
	}
	resp.Ranges = []*kvpb.Range{describe(b.ranges.holding(span.Start))}
	return nil
}

func (b *batch) transfer(cmd *kvpb.Transfer, resp *kvpb.Response) error {
	r, err := b.ranges.leasedBy(cmd.GetFence())
	if err != nil {
		return err
	}
	session, err := b.session(cmd.GetSession())
	if err != nil {
		return err
	}
	b.apply([]*record{b.handTo(session.Info, r, recordFor(r))})
	resp.Ranges = []*kvpb.Range{describe(b.ranges.get(r.Id))}
	return nil
}

func (b *batch) release(cmd *kvpb.Release) error {
	r, err := b.ranges.leasedBy(cmd.GetFence())
	if err == nil {
		b.apply([]*record{b.handTo(nil, r, recordFor(r))})
	}
	return err
}

func (b *batch) revoke(cmd *kvpb.Revoke) {
	var records []*record
	for r := range b.ranges.overlapping(requestSpan(cmd.GetSpan())) {
		if r.Holder != 0 {
			records = append(records, b.handTo(nil, r, recordFor(r)))
		}
	}
	b.apply(records)
}
