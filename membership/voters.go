package membership

import (
	"context"
	"maps"
	"slices"
	"time"
)

const (
	steerInterval = 200 * time.Millisecond
	// changeTimeout bounds one change of the configuration, and one check of a
	// learner's progress.
	changeTimeout = 2 * time.Second
)

// roster is all that the decision about voters rests on.
type roster struct {
	voters, learners []string
	// alive holds the leader's peers that gossip believes to be running.
	alive map[string]profile
	// expect is the number of voters that the leader wants.
	expect int
}

type action string

const (
	addLearner action = "add as a learner"
	promote    action = "promote to a voter"
)

type change struct {
	action action
	id     string
}

// plan returns the changes that the configuration is due, the most pressing
// first. They are alternatives: after any one of them, plan again.
//
// A learner's own Expect counts as well as the leader's, so that a cluster of
// one grows without a restart.
func plan(r roster) []change {
	var additions, promotions []change
	for _, id := range slices.Sorted(maps.Keys(r.alive)) {
		switch {
		case slices.Contains(r.voters, id):
		case !slices.Contains(r.learners, id):
			additions = append(additions, change{addLearner, id})
		case len(r.voters) < max(r.expect, r.alive[id].Expect):
			promotions = append(promotions, change{promote, id})
		}
	}
	return append(additions, promotions...)
}

// steer carries out the plan whenever this node leads.
func (a *Agent) steer() {
	ticker := time.NewTicker(steerInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-a.ctx.Done():
			return
		}
		if !a.cfg.Group.IsLeader() {
			continue
		}
		voters, learners, index := a.cfg.Group.Servers()
		if len(voters) == 0 {
			continue // the configuration has not been applied yet
		}
		r := roster{voters, learners, a.gossip.alive(), a.cfg.Expect}
		for _, c := range plan(r) {
			if a.attempt(c, index) {
				a.cfg.Logger.Info("changed the membership", "peer", r.alive[c.id].Name, "id", c.id, "change", c.action)
				break
			}
		}
	}
}

// attempt reports whether it made the change to the configuration at index.
func (a *Agent) attempt(c change, index uint64) bool {
	ctx, cancel := context.WithTimeout(a.ctx, changeTimeout)
	defer cancel()
	var err error
	switch c.action {
	case addLearner:
		err = a.cfg.Group.AddLearner(ctx, c.id, index)
	case promote:
		// A voter counts towards the quorum at once, so one that lags stalls writes.
		if !a.cfg.Group.CaughtUp(ctx, c.id) {
			return false
		}
		err = a.cfg.Group.Promote(ctx, c.id, index)
	}
	if err != nil {
		a.cfg.Logger.Debug("cannot change the membership yet", "id", c.id, "change", c.action, "error", err)
	}
	return err == nil
}
