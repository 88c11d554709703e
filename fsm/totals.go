package fsm

import (
	"cmp"
	"slices"
	"time"

	"github.com/rangestore/rangestore/internal/spanset"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
)

// Totals sums up the ranges.
type Totals struct {
	// These count users' ranges. A guarded one that has a holder is leased.
	Open, Guarded, Leased int
	Keys, Bytes           int64
	// HistoryBytes is all that counts against the budget.
	HistoryBytes int64
}

// Totals reads nothing from disk.
func (v *View) Totals() (t Totals) {
	for r := range v.ranges.all() {
		if t.HistoryBytes += historySize(r); retired(r) || string(r.Start) >= kv.Reserved {
			continue
		}
		t.Keys, t.Bytes = t.Keys+max(r.Keys, 0), t.Bytes+max(r.Bytes, 0)
		switch {
		case r.Holder != 0:
			t.Leased++
		case r.Guarded:
			t.Guarded++
		default:
			t.Open++
		}
	}
	return t
}

// Copy is some spans as of an LSN. At LSN 0 it has yet to be filled.
type Copy struct {
	Spans spanset.Set
	LSN   uint64
}

// Lag returns the age of the oldest record in history that one of the filled
// copies lacks, or 0. It reorders the copies.
func (v *View) Lag(copies []Copy, now time.Time) (lag time.Duration, err error) {
	err = v.read(func(r *reader) { lag = v.lag(r, copies, now) })
	return lag, err
}

// PipelineLag is [View.Lag] for the last checkpoints of the pipelines that read
// this store, whether or not they are running.
func (v *View) PipelineLag(now time.Time) (lag time.Duration, err error) {
	err = v.read(func(r *reader) {
		var copies []Copy
		for _, hold := range readHolds(r, v.meta.StoreId) {
			copies = append(copies, Copy{spanset.Set{hold.Span()}, hold.LSN})
		}
		lag = v.lag(r, copies, now)
	})
	return lag, err
}

// lag starts with the oldest copy. Times rise with LSNs, so the first record that
// is found rules out most of the other copies unread.
func (v *View) lag(r *reader, copies []Copy, now time.Time) time.Duration {
	slices.SortFunc(copies, func(a, b Copy) int { return cmp.Compare(a.LSN, b.LSN) })
	oldestLSN, oldest := v.meta.Lsn+1, (*statepb.Record)(nil)
	for _, c := range copies {
		if c.LSN == 0 || c.LSN+1 >= oldestLSN {
			continue
		}
		for _, moved := range v.ranges.plan(c.Spans, c.LSN).moved {
			if lsn := r.nextRecord(moved.Id, max(c.LSN, moved.Horizon)); lsn != 0 && lsn < oldestLSN {
				oldestLSN, oldest = lsn, r.record()
			}
		}
	}
	if oldest == nil {
		return 0
	}
	return max(now.Sub(time.UnixMicro(oldest.TimeUnixMicro)), 0)
}
