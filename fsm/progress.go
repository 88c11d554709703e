package fsm

import (
	"time"

	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// Progress says, range by range, where a follower of span stands that has
// applied through one LSN of the store and been sent through another.
func (v *View) Progress(span kv.Span, applied, streamed uint64, now time.Time) (all []*kvpb.RangeProgress, err error) {
	err = v.read(func(r *reader) {
		for rng := range v.ranges.overlapping(span) {
			p := &kvpb.RangeProgress{
				RangeId: rng.Id, PrimaryLsn: rng.Lsn,
				AppliedLsn: positionAt(r, rng, applied), StreamedLsn: positionAt(r, rng, streamed),
			}
			if applied < rng.Lsn && r.nextRecord(rng.Id, max(applied, rng.Horizon)) != 0 {
				oldest := r.record()
				p.RecordsBehind = rng.Records - oldest.Records + 1
				p.BehindMicro = max(now.UnixMicro()-oldest.TimeUnixMicro, 0)
			}
			all = append(all, p)
		}
	})
	return all, err
}

// positionAt returns the LSN of a range's last record at or before an LSN of
// the store, or 0 if that is no longer known.
func positionAt(r *reader, rng *statepb.Range, lsn uint64) uint64 {
	switch {
	case lsn >= rng.Lsn:
		return rng.Lsn
	case lsn < max(rng.Horizon, rng.CreatedLsn):
		return 0
	}
	return max(r.lastRecord(rng.Id, lsn), rng.Horizon, rng.CreatedLsn)
}
