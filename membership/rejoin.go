package membership

import (
	"fmt"
	"maps"
	"slices"

	"github.com/rangestore/rangestore/kv"
)

// rejoin acts on the survey of a member. It brings every peer that answered back
// into gossip, which by itself never heals a long partition.
func (a *Agent) rejoin(s survey) error {
	if err := superseded(s); err != nil {
		return err
	}
	if err := a.checkRemoved(s); err != nil {
		return err
	}
	// Only a node that has neither led nor met a peer since it started can be
	// misplaced. A survey leaves out the peers that gossip has alive.
	if len(a.gossip.alive()) > 0 || a.isPlaced() && a.cfg.Group.IsLeader() {
		a.settled = true
	}
	if !a.settled {
		if err := misplaced(s, len(a.cfg.Directory.Addresses())); err != nil {
			return err
		}
	}
	a.place()
	a.reportStrangers(s)
	for _, c := range s.members(s.own.lineage) {
		a.settled = true
		if !a.cfg.Group.Gone(c.ID) {
			remember(a.cfg, c.ID, c.profile)
			a.gossip.meet(c.ID)
		}
	}
	a.forgetFormer()
	return nil
}

// misplaced returns an error if a member's survey shows that its directory is of
// another cluster: no peer answers, and most join addresses lead to one other
// store. A stranger on one lost address is not enough to keep a member from
// starting, unless the member has never had a peer for that address to stand for.
func misplaced(s survey, knownPeers int) error {
	if len(s.members(s.own.lineage)) > 0 {
		return nil
	}
	seeds := slices.DeleteFunc(slices.Collect(maps.Values(s.seeds)), func(c card) bool { return c.ID == s.own.ID || s.own.replaces(c.lineage) })
	for other, n := range countStores(seeds) {
		if knownPeers == 0 || 2*n > len(s.seeds)+len(s.silent) {
			return fmt.Errorf("%w: this node's directory belongs to %s, but its join addresses lead to another cluster, %s",
				kv.ErrWrongStore, s.own.lineage, other)
		}
	}
	return nil
}

// reportStrangers warns of each node of another store that is new at a join address.
func (a *Agent) reportStrangers(s survey) {
	strangers := map[string]bool{}
	for id, c := range s.seeds {
		if !c.hasStore() || c.lineage == s.own.lineage {
			continue
		}
		if strangers[id] = true; !a.strangers[id] {
			a.cfg.Logger.Warn("ignoring a node of another store at a join address", "addr", c.Addr, "store", c.Store, "timeline", c.Timeline)
		}
	}
	a.strangers = strangers
}
