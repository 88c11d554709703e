package fsm

import (
	"iter"

	"github.com/tidwall/btree"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/internal/spanset"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/rangefollow"
)

// table holds the ranges. Its trees are copy-on-write, and a descriptor is not
// changed once a view has it, so each view gets its own table for free.
type table struct {
	// byID also has the retired ranges whose records are not yet all trimmed.
	byID *btree.Map[uint64, *statepb.Range]
	// byStart has the live ranges, which tile the key space.
	byStart *btree.Map[string, uint64]
}

func newTable() table {
	return table{new(btree.Map[uint64, *statepb.Range]), new(btree.Map[string, uint64])}
}

func (t table) copy() table { return table{t.byID.Copy(), t.byStart.Copy()} }

// add enters a range, and reports false if a live one had the same start.
func (t table) add(r *statepb.Range) bool {
	t.byID.Set(r.Id, r)
	if retired(r) {
		return true
	}
	_, replaced := t.byStart.Set(string(r.Start), r.Id)
	return !replaced
}

// get returns a live or retired range, or nil.
func (t table) get(id uint64) *statepb.Range {
	r, _ := t.byID.Get(id)
	return r
}

// holding returns the live range that key lies in.
func (t table) holding(key []byte) *statepb.Range {
	var id uint64
	t.byStart.Descend(string(key), func(_ string, found uint64) bool {
		id = found
		return false
	})
	return t.get(id)
}

// holdingLikely is holding, and quicker if key lies in the range with this id.
func (t table) holdingLikely(id uint64, key []byte) *statepb.Range {
	if r := t.get(id); r != nil && !retired(r) && spanOf(r).Contains(key) {
		return r
	}
	return t.holding(key)
}

// before returns the live range that ends where r starts. R must not be the first.
func (t table) before(r *statepb.Range) *statepb.Range {
	var id uint64
	t.byStart.Descend(string(r.Start), func(_ string, found uint64) bool {
		id = found
		return id == r.Id
	})
	return t.get(id)
}

// overlapping yields the live ranges that overlap span, in key order.
func (t table) overlapping(span kv.Span) iter.Seq[*statepb.Range] {
	return func(yield func(*statepb.Range) bool) {
		t.byStart.Ascend(string(t.holding(span.Start).Start), func(_ string, id uint64) bool {
			r := t.get(id)
			return spanOf(r).Overlaps(span) && yield(r)
		})
	}
}

// meeting yields, once each and in key order, the live ranges that overlap spans.
func (t table) meeting(spans spanset.Set) iter.Seq[*statepb.Range] {
	return func(yield func(*statepb.Range) bool) {
		var last *statepb.Range
		for _, span := range spans {
			for r := range t.overlapping(span) {
				if r != last && !yield(r) {
					return
				}
				last = r
			}
		}
	}
}

// all yields every live and retired range, oldest first.
func (t table) all() iter.Seq[*statepb.Range] {
	return func(yield func(*statepb.Range) bool) {
		t.byID.Scan(func(_ uint64, r *statepb.Range) bool { return yield(r) })
	}
}

func spanOf(r *statepb.Range) kv.Span { return kv.Span{Start: r.Start, End: r.End} }

func retired(r *statepb.Range) bool { return len(r.Successors) > 0 }

func historySize(r *statepb.Range) int64 { return r.Written - r.Trimmed }

func positionOf(r *statepb.Range) rangefollow.RangeStreamPosition {
	return rangefollow.RangeStreamPosition{RangeID: r.Id, AppliedLSN: r.Lsn, AcceptedTerm: r.Term, AcceptedEpoch: r.Epoch}
}

func describePosition(r *statepb.Range) *kvpb.RangeStreamPosition {
	return convert.PositionPB(kv.Position(positionOf(r)))
}

// describe returns a copy of r for a caller.
func describe(r *statepb.Range) *kvpb.Range {
	return &kvpb.Range{
		Span: convert.SpanPB(spanOf(r)), Position: describePosition(r), Horizon: r.Horizon,
		Holder: r.Holder, HolderName: r.HolderName, Guarded: r.Guarded,
		Keys: max(r.Keys, 0), Bytes: max(r.Bytes, 0), Estimated: r.Estimated, HistoryBytes: historySize(r),
		Records: r.Records,
	}
}

// requestSpan reads a span from a request.
func requestSpan(span *kvpb.Span) kv.Span { return convert.Span(span).Clip() }
