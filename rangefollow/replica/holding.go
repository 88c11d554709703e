package replica

import (
	"cmp"
	"maps"
	"slices"

	"github.com/rangestore/rangestore/internal/spanset"
	"github.com/rangestore/rangestore/rangefollow"
)

// holding is the spans of a set that share a cursor, so that a commit saves one
// cursor however many parts it serves. Its spans never change: holdings are
// replaced by others instead, and no key is moved for that.
type holding struct {
	spans     spanset.Set
	state     state
	positions []rangefollow.RangeStreamPosition
	// storage is given by [depot.replace].
	storage storage
}

// depot is the storage that a set's holdings share. Each has its own writer, and
// their batches may be open at once, since they have no key in common.
type depot interface {
	// replace puts next in the place of old, and empties the spans of erase, in
	// one step. None of those may have a writer.
	replace(old, next []*holding, erase spanset.Set) error
	snapshot() (snapshot, error)
	close() error
}

func (h *holding) filled() bool { return h.state.Cursor.LSN != 0 }

// without returns what is left of h besides spans: one holding, or none.
func (h *holding) without(spans spanset.Set) []*holding {
	rest := h.spans.Subtract(spans)
	if len(rest) == 0 || !h.filled() {
		return nil
	}
	return []*holding{{spans: rest, state: h.state, positions: h.positions}}
}

// combine returns one holding of spans, which the filled sources must cover.
//
// It resumes from the oldest of their cursors. A change carries its whole item,
// so applying it again does no harm, and all the keys agree once the stream has
// passed the newest. That spares bringing two moving streams to one LSN.
func combine(sources []*holding, spans spanset.Set) *holding {
	h := &holding{spans: spans, state: state{Cursor: slices.MinFunc(sources, byCursor).state.Cursor}}
	from, positions := h.state.Cursor, map[uint64]rangefollow.RangeStreamPosition{}
	for _, source := range sources {
		h.state.Floor = slices.MaxFunc([]rangefollow.Cursor{h.state.Floor, source.state.Floor, source.state.Cursor}, compareCursors)
		for _, p := range source.positions {
			// A later position would refuse the records that come again, and they restore it.
			if source.state.Cursor.Timeline == from.Timeline && p.AppliedLSN <= from.LSN && p.AppliedLSN >= positions[p.RangeID].AppliedLSN {
				positions[p.RangeID] = p
			}
		}
	}
	h.positions = slices.Collect(maps.Values(positions))
	return h
}

func byCursor(a, b *holding) int { return compareCursors(a.state.Cursor, b.state.Cursor) }

func compareCursors(a, b rangefollow.Cursor) int {
	return cmp.Or(cmp.Compare(a.Timeline, b.Timeline), cmp.Compare(a.LSN, b.LSN))
}
