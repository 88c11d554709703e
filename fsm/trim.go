package fsm

import (
	"math"
	"slices"
	"time"

	"github.com/rangestore/rangestore/internal/statepb"
)

const (
	// Past the retention time a range keeps a tail of 1/smallTail of its data.
	// That is cheap to keep, and saves a late follower the whole image.
	smallTail = 10
	// Over the budget, history is cut to 1/trimSlack below it, so that the next
	// trim is not due at once.
	trimSlack = 10
	// maxRetired bounds the retired ranges that are kept for their history.
	maxRetired = 20_000
)

// trim moves a horizon. The bytes behind it are left for [Machine.Sweep].
func (b *batch) trim(trim *statepb.Trim) {
	last := new(statepb.Record)
	r := b.ranges.get(trim.RangeId)
	if r == nil || trim.Lsn <= r.Horizon || !b.reader.load(stateKey(spaceRecords, r.Id, trim.Lsn), last) {
		return
	}
	r = b.editRange(r.Id)
	r.Horizon, r.Trimmed = trim.Lsn, last.Written
	if !retired(r) || r.Horizon < r.Lsn {
		return
	}
	// Nothing is left of the range. Its successors' horizons take over the
	// knowledge that its keys have no history before this LSN.
	b.ranges.byID.Delete(r.Id)
	for _, id := range r.Successors {
		if b.ranges.get(id) != nil {
			heir := b.editRange(id)
			heir.Horizon = max(heir.Horizon, r.Lsn)
		}
	}
}

// PlanTrims returns the trims that drop records made before a time, and that
// bring all history within a budget. The budget cuts the largest histories
// first, so a busy range never pushes out a quiet one. Records that a pipeline
// holds yield only to the budget. With the zero time and nothing over the
// budget, it reads nothing from disk.
func (v *View) PlanTrims(before time.Time, budget int64) (trims []*statepb.Trim, err error) {
	level := v.ranges.historyLevel(budget)
	surplus := v.ranges.byID.Len() - v.ranges.byStart.Len() - maxRetired
	err = v.read(func(r *reader) {
		var held holds
		if !before.IsZero() {
			held = readHolds(r, v.meta.StoreId)
		}
		for rng := range v.ranges.all() {
			var lsn uint64
			if retired(rng) && (surplus > 0 || v.ranges.unreachable(rng)) {
				lsn = rng.Lsn
				surplus--
			} else {
				lsn = max(cutToSize(r, rng, level), held.limit(r, rng, cutToAge(r, rng, before)))
			}
			if lsn > rng.Horizon {
				trims = append(trims, &statepb.Trim{RangeId: rng.Id, Lsn: lsn})
			}
		}
	})
	return trims, err
}

// historyLevel returns the most history that any one range may keep.
func (t table) historyLevel(budget int64) int64 {
	var total int64
	for r := range t.all() {
		total += historySize(r)
	}
	if total <= budget {
		return math.MaxInt64
	}
	sizes := make([]int64, 0, t.byID.Len())
	for r := range t.all() {
		sizes = append(sizes, historySize(r))
	}
	slices.Sort(sizes)
	left := budget - budget/trimSlack
	for i, size := range sizes {
		if share := left / int64(len(sizes)-i); size > share {
			return share
		}
		left -= size
	}
	return math.MaxInt64
}

// unreachable reports whether every follower that lacks some of a retired
// range's records would be sent an image anyway.
func (t table) unreachable(r *statepb.Range) bool {
	return !slices.ContainsFunc(r.Successors, func(id uint64) bool {
		heir := t.get(id)
		return heir != nil && heir.Horizon < r.Lsn
	})
}

// cutToSize returns the lowest horizon that leaves at most size bytes, or 0.
func cutToSize(r *reader, rng *statepb.Range, size int64) uint64 {
	if historySize(rng) <= size {
		return 0
	}
	return r.nextRecord(rng.Id, lastWhere(r, rng, func(rec *statepb.Record) bool { return rng.Written-rec.Written > size }))
}

// cutToAge returns the horizon that drops old records but for a small tail, or 0.
func cutToAge(r *reader, rng *statepb.Range, before time.Time) uint64 {
	small := max(rng.Bytes, 0) / smallTail
	if retired(rng) {
		// The last record stays, however little the range held. Without it the
		// range would go, and all the keys of its heirs would lose their history.
		small += recordOverhead
	}
	if before.IsZero() || historySize(rng) <= small {
		return 0
	}
	lastOld := lastWhere(r, rng, func(rec *statepb.Record) bool { return rec.TimeUnixMicro < before.UnixMicro() })
	if lastOld == rng.Horizon {
		return 0
	}
	return min(lastOld, cutToSize(r, rng, small))
}

// lastWhere returns the LSN of the last kept record for which holds is true,
// or the horizon if there is none. Once false, it must stay false.
func lastWhere(r *reader, rng *statepb.Range, holds func(*statepb.Record) bool) uint64 {
	// The answer is low, or a record in (low, high]. The oldest record is tried
	// first, since most often not even that one qualifies.
	low, high := rng.Horizon, rng.Lsn
	for probe := low; low < high && r.err == nil; probe = low + (high-low)/2 {
		if lsn := r.nextRecord(rng.Id, probe); lsn != 0 && lsn <= high && holds(r.record()) {
			low = lsn
		} else {
			high = probe
		}
	}
	return low
}
