package fsm

import (
	"time"

	"github.com/rangestore/rangestore/internal/spanset"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// Progress says, range by range, where a follower of spans stands that has
// applied through one LSN of the store and been sent through another. The
// records of a range's ancestors count as its own.
func (v *View) Progress(spans []kv.Span, applied, streamed uint64, now time.Time) (all []*kvpb.RangeProgress, err error) {
	err = v.read(func(r *reader) {
		for rng := range v.ranges.meeting(spans) {
			held := spanset.Set(spans).Intersect(spanset.Set{spanOf(rng)})
			unapplied, unsent := v.ranges.plan(held, applied), v.ranges.plan(held, streamed)
			p := &kvpb.RangeProgress{
				RangeId: rng.Id, PrimaryLsn: rng.Lsn, NeedsImage: len(unapplied.gaps) > 0,
				AppliedLsn: positionAt(r, rng, applied, unapplied), StreamedLsn: positionAt(r, rng, streamed, unsent),
			}
			for _, moved := range unapplied.moved {
				if r.nextRecord(moved.Id, max(applied, moved.Horizon)) != 0 {
					oldest := r.record()
					p.RecordsBehind += moved.Records - oldest.Records + 1
					p.BehindMicro = max(p.BehindMicro, now.UnixMicro()-oldest.TimeUnixMicro)
				}
			}
			all = append(all, p)
		}
	})
	return all, err
}

// positionAt returns the LSN of the last record of a range or its ancestors at or
// before an LSN of the store, or 0 if that is no longer known. Since is the
// range's plan for that LSN.
func positionAt(r *reader, rng *statepb.Range, lsn uint64, since plan) (last uint64) {
	switch {
	case lsn >= rng.Lsn:
		return rng.Lsn
	case len(since.gaps) > 0:
		return 0
	}
	for _, moved := range since.moved {
		if moved.CreatedLsn <= lsn {
			last = max(last, r.lastRecord(moved.Id, lsn), moved.Horizon, moved.CreatedLsn)
		}
	}
	return last
}
