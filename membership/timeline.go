package membership

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/rangestore/rangestore/kv"
)

// ErrSuperseded stops a node that has found a later timeline of its store.
var ErrSuperseded = errors.New("the store was restored or recovered")

// replaces reports whether l is a later timeline of the same store as other. A
// restore or a forced recovery has then ended other for good.
func (l lineage) replaces(other lineage) bool {
	return l.Store == other.Store && l.Timeline > other.Timeline
}

// superseded returns an error if a member has found a later timeline of its store.
// Only the addresses that it calls count, so a copy that was restored elsewhere
// cannot stop a cluster by calling it.
func superseded(s survey) error {
	for _, c := range slices.AppendSeq(slices.Clone(s.others), maps.Values(s.seeds)) {
		if c.replaces(s.own.lineage) {
			return fmt.Errorf("%w: %w: %s at %s is on timeline %d, and this node on the older %d",
				kv.ErrWrongStore, ErrSuperseded, c.Name, c.Addr, c.Timeline, s.own.Timeline)
		}
	}
	return nil
}

// newestTimelines drops from a count of nodes the timelines that another in it replaces.
func newestTimelines(stores map[lineage]int) map[lineage]int {
	all := slices.Collect(maps.Keys(stores))
	maps.DeleteFunc(stores, func(l lineage, _ int) bool {
		return slices.ContainsFunc(all, func(other lineage) bool { return other.replaces(l) })
	})
	return stores
}
