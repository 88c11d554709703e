package consensus

import (
	"math/rand/v2"
	"time"

	"github.com/hashicorp/raft"
)

// electionSpread keeps two followers from standing for election at the same moment.
const electionSpread = electionTimeout / 4

// watchLeader has a follower give its leader up soon after electionTimeout. Raft
// looks only every one to two timeouts, and so may take three. An election waits
// for the slowest of a majority, since a member that has a leader refuses its vote.
func (g *Group) watchLeader() {
	for rest := electionTimeout; g.sleep(rest + rand.N(electionSpread)); {
		if rest = electionTimeout - time.Since(g.raft.LastContact()); rest > 0 {
			continue
		}
		if rest = electionTimeout; g.raft.State() == raft.Follower && g.Leader() != "" {
			g.lookAtTheClock()
		}
	}
}

// lookAtTheClock makes Raft run its own check of the leader's silence now, which
// it does whenever its timeout is lowered.
func (g *Group) lookAtTheClock() {
	usual := g.raft.ReloadableConfig()
	longer := usual
	longer.HeartbeatTimeout++
	longer.ElectionTimeout++
	for _, config := range []raft.ReloadableConfig{longer, usual} {
		_ = g.raft.ReloadConfig(config) // both are valid
	}
}
