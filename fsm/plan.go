package fsm

import (
	"bytes"
	"slices"
	"sort"

	"github.com/rangestore/rangestore/internal/spanset"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
)

// plan is what a copy of a span lacks, given the LSN that it was made at. Both
// followers and members are answered from it: a range that has not moved costs
// nothing, one that has is sent its tail, and only gaps need an image.
type plan struct {
	// moved has the ranges, live or retired, with records after the LSN.
	moved []*statepb.Range
	gaps  gaps
}

// gap is keys whose history no longer reaches back to the copy's LSN.
type gap struct {
	span kv.Span
	// floor is the highest horizon of any range that ever held these keys.
	// They can be read at it and later, and their earlier changes are dead,
	// even those that the index of a less trimmed ancestor still lists.
	floor uint64
}

// gaps are in key order and do not overlap.
type gaps []gap

// find returns the first gap that overlaps span.
func (g gaps) find(span kv.Span) (gap, bool) {
	i := sort.Search(len(g), func(i int) bool { return endsAfter(g[i].span, span.Start) })
	if i < len(g) && g[i].span.Overlaps(span) {
		return g[i], true
	}
	return gap{}, false
}

// holding returns the gap that key lies in.
func (g gaps) holding(key []byte) (gap, bool) {
	if len(g) == 0 {
		return gap{}, false
	}
	return g.find(kv.Only(key))
}

// within returns the parts of the gaps that lie in spans.
func (g gaps) within(spans spanset.Set) (parts gaps) {
	for _, whole := range g {
		for _, span := range spans.Intersect(spanset.Set{whole.span}) {
			parts = append(parts, gap{span, whole.floor})
		}
	}
	return parts
}

// spans returns the gaps' keys, with neighbours joined.
func (g gaps) spans() []kv.Span {
	var spans []kv.Span
	for _, gap := range g {
		if n := len(spans); n > 0 && bytes.Equal(spans[n-1].End, gap.span.Start) {
			spans[n-1].End = gap.span.End
		} else {
			spans = append(spans, gap.span)
		}
	}
	return spans
}

func endsAfter(span kv.Span, key []byte) bool {
	return len(span.End) == 0 || bytes.Compare(span.End, key) > 0
}

// plan finds what happened to spans after an LSN, by walking back from the live
// ranges through those that they replaced since. An ancestor that is gone has
// left its horizon to its successors.
func (t table) plan(spans spanset.Set, after uint64) plan {
	if len(spans) == 0 {
		return plan{}
	}
	var moved []*statepb.Range
	for r := range t.meeting(spans) {
		if r.Lsn > after {
			moved = append(moved, r)
		}
	}
	seen := map[uint64]bool{}
	for i := 0; i < len(moved); i++ {
		if moved[i].CreatedLsn <= after {
			continue
		}
		for _, id := range moved[i].Predecessors {
			if r := t.get(id); r != nil && !seen[id] && spans.Overlaps(spanOf(r)) {
				seen[id], moved = true, append(moved, r)
			}
		}
	}
	return plan{moved: moved, gaps: findGaps(spans.Hull(), after, moved).within(spans)}
}

// findGaps cuts span wherever the floor may change, and keeps the parts whose
// floor is above an LSN. A copy at LSN 0 holds nothing, so all of it is a gap.
func findGaps(span kv.Span, after uint64, moved []*statepb.Range) gaps {
	var trimmed []gap
	for _, r := range moved {
		if r.Horizon > after {
			trimmed = append(trimmed, gap{spanOf(r).Intersect(span), r.Horizon})
		}
	}
	if len(trimmed) == 0 && after != 0 {
		return nil
	}
	starts := [][]byte{span.Start}
	for _, t := range trimmed {
		starts = append(starts, t.span.Start)
		if len(t.span.End) > 0 && endsAfter(span, t.span.End) {
			starts = append(starts, t.span.End)
		}
	}
	slices.SortFunc(starts, bytes.Compare)
	starts = slices.CompactFunc(starts, bytes.Equal)

	parts := make(gaps, len(starts))
	for i, end := range append(starts[1:], span.End) {
		parts[i].span = kv.Span{Start: starts[i], End: end}
	}
	for _, t := range trimmed {
		first, _ := slices.BinarySearchFunc(starts, t.span.Start, bytes.Compare)
		for i := first; i < len(starts) && endsAfter(t.span, starts[i]); i++ {
			parts[i].floor = max(parts[i].floor, t.floor)
		}
	}
	return slices.DeleteFunc(parts, func(part gap) bool { return part.floor == 0 && after != 0 })
}
