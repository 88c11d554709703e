package fsm

import (
	"slices"

	"github.com/rangestore/rangestore/internal/statepb"
)

// maxRemovals bounds the removed members that the store remembers, since the
// list is written with every entry. The oldest is forgotten first, and could
// then come back as a learner.
const maxRemovals = 64

func (b *batch) noteRemoval(removal *statepb.Removal) {
	known := func(r *statepb.Removal) bool { return r.Id == removal.Id }
	if removal == nil || slices.ContainsFunc(b.meta.Removals, known) {
		return
	}
	kept := b.meta.Removals[max(len(b.meta.Removals)-maxRemovals+1, 0):]
	b.meta.Removals = append(slices.Clone(kept), removal)
}
