package membership

import (
	"errors"
	"slices"
	"time"
)

const (
	// farewell is how long a removed node still runs, so that the call that removed
	// it gets its answer even if it came through this node.
	farewell = 500 * time.Millisecond
	// maxMourning bounds how long the address of a former member is still called.
	maxMourning = time.Minute
)

// ErrRemoved stops a node that an operator has removed.
var ErrRemoved = errors.New("this node was removed from its cluster; to join again as a new member, empty its directory")

// isLeaving reports whether this node has heard that it is to be removed. It
// must not stop yet: the change may need its vote.
func (a *Agent) isLeaving() bool { return slices.Contains(a.cfg.Group.Removed(), a.cfg.ID) }

// checkRemoved returns [ErrRemoved] once this node's removal has been carried
// out. Raft stops talking to it before that commits, so it has to ask.
func (a *Agent) checkRemoved(s survey) error {
	if !a.cfg.Group.Gone(a.cfg.ID) && !slices.ContainsFunc(s.members(s.own.lineage), func(c card) bool { return c.CallerGone }) {
		return nil
	}
	select {
	case <-time.After(farewell):
	case <-a.ctx.Done():
	}
	return ErrRemoved
}

// forgetFormer drops the saved addresses of nodes that are down and no longer
// members. A node that is out of touch drops none: its configuration may be stale.
func (a *Agent) forgetFormer() {
	voters, learners, _ := a.cfg.Group.Servers()
	members := slices.Concat(voters, learners)
	if a.cfg.Group.Leader() == "" || !slices.Contains(members, a.cfg.ID) {
		return
	}
	for id := range a.cfg.Directory.Addresses() {
		if !slices.Contains(members, id) && !a.cfg.Group.Knows(id) {
			a.gossip.forget(id, min(a.cfg.ReplaceAfter, maxMourning))
		}
	}
}
