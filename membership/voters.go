package membership

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/rangestore/rangestore/internal/wake"
)

const (
	steerInterval = wake.Beat
	// changeTimeout bounds one change of the configuration, with its checks.
	changeTimeout = 3 * time.Second
)

// steer carries out the plan whenever this node leads, and notices its own removal.
func (a *Agent) steer() {
	for wake.Tick(a.ctx, steerInterval) {
		// No pause between changes: the two halves of a replacement belong together.
		for a.cfg.Group.IsLeader() && a.step() {
			continue
		}
		if a.isLeaving() {
			a.desk.announce()
		}
	}
}

// step makes the most pressing change that it can, and reports whether there was one.
func (a *Agent) step() bool {
	voters, learners, index := a.cfg.Group.Servers()
	if len(voters) == 0 {
		return false // the configuration has not been applied yet
	}
	for _, c := range plan(a.roster(voters, learners)) {
		if a.attempt(c, voters, index) {
			a.cfg.Logger.Info("changed the membership", "peer", a.nameOf(c.id), "id", c.id, "change", c.action)
			return true
		}
	}
	return false
}

// roster reads the removals after the configuration. A removal precedes its
// change in the log, so none is missed, however far this leader has yet to apply.
func (a *Agent) roster(voters, learners []string) roster {
	standings := map[string]standing{}
	for id := range a.gossip.alive() {
		standings[id] = outsider
	}
	for _, id := range learners {
		standings[id] = learner
	}
	for _, id := range voters {
		standings[id] = voter
	}
	removed := a.cfg.Group.Removed()
	r := roster{replaceAfter: a.cfg.ReplaceAfter}
	for _, id := range slices.Sorted(maps.Keys(standings)) {
		n := subject{id: id, name: a.nameOf(id), standing: standings[id], expect: a.cfg.Expect, removed: slices.Contains(removed, id)}
		if id != a.cfg.ID {
			n.expect, n.down = a.gossip.lastSeen(id)
			if n.standing != outsider {
				n.silent = a.cfg.Group.Silence(id)
			}
		}
		r.nodes = append(r.nodes, n)
	}
	return r
}

func (a *Agent) nameOf(id string) string {
	if id == a.cfg.ID {
		return a.cfg.Name
	}
	name, _ := a.cfg.Directory.Peer(id)
	return name
}

// attempt reports whether it made the change to the configuration at index. The
// roster is up to a second old, so voters that a change relies on are asked afresh.
func (a *Agent) attempt(c change, voters []string, index uint64) bool {
	ctx, cancel := context.WithTimeout(a.ctx, changeTimeout)
	defer cancel()
	group := a.cfg.Group
	others := slices.DeleteFunc(slices.Clone(voters), func(id string) bool { return id == c.id })
	var err error
	switch c.action {
	case addLearner:
		err = group.AddLearner(ctx, c.id, index)
	case promote:
		// A voter counts towards the quorum at once, so one that lags stalls writes.
		if !group.QuorumCaughtUp(ctx, append(others, c.id)) || !group.CaughtUp(ctx, c.id) {
			return false
		}
		err = group.Promote(ctx, c.id, index)
	case expel:
		if len(others) < len(voters) && !group.QuorumCaughtUp(ctx, others) {
			return false
		}
		err = group.Remove(ctx, c.id, index)
	case drop:
		err = group.Remove(ctx, c.id, index)
	}
	if err != nil {
		a.cfg.Logger.Debug("cannot change the membership yet", "id", c.id, "change", c.action, "error", err)
	}
	return err == nil
}
