package consensus

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

// Removed returns the ids that an operator has removed. Some may still be members.
func (g *Group) Removed() (ids []string) {
	for _, removal := range g.Machine.Meta().Removals {
		ids = append(ids, removal.Id)
	}
	return ids
}

// Gone reports whether an operator's removal of id has been carried out. That is
// final, so the word of any member, however stale, is enough.
func (g *Group) Gone(id string) bool {
	if !slices.Contains(g.Removed(), id) {
		return false
	}
	voters, learners, _ := g.Servers()
	return !slices.Contains(voters, id) && !slices.Contains(learners, id)
}

// Knows reports whether id leads or is in the configuration in force.
func (g *Group) Knows(id string) bool {
	return id == g.Leader() || slices.ContainsFunc(g.Latest().Servers, func(s raft.Server) bool { return string(s.ID) == id })
}

// Silence returns for how long this leader has had no answer from a member. It
// counts from the first time of asking in this term at the earliest.
func (g *Group) Silence(id string) (silence time.Duration) {
	g.peers.update(raft.ServerID(id), g.Term(), func(p *peer) {
		if p.sought.IsZero() {
			p.sought = time.Now()
		}
		silence = min(time.Since(p.sought), time.Since(p.heard))
	})
	return silence
}

// QuorumCaughtUp reports whether [Group.CaughtUp] holds for most of voters.
func (g *Group) QuorumCaughtUp(ctx context.Context, voters []string) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan bool, len(voters))
	for _, id := range voters {
		if !g.spawn(&g.tasks, func() { answers <- id == g.ID || g.CaughtUp(ctx, id) }) {
			return false
		}
	}
	missing := len(voters)/2 + 1
	for range voters {
		if <-answers {
			if missing--; missing == 0 {
				return true
			}
		}
	}
	return false
}

// nameHeir has a voter stand for election at once. A leader that removes itself
// just steps down, and would leave the others to wait out a timeout.
func (g *Group) nameHeir() {
	if heir := g.peers.fittest(g.latestVoters()); heir != "" {
		req := &raft.TimeoutNowRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}}
		_ = g.transport.TimeoutNow(heir, raft.ServerAddress(heir), req, new(raft.TimeoutNowResponse)) // the timeout remains
	}
}

// PruneStreams lets go of former members. Raft would keep its pooled connections
// to them for ever.
func (g *Group) PruneStreams() {
	g.transport.streams.keepOnly(g.Knows)
	g.peers.mu.Lock()
	defer g.peers.mu.Unlock()
	maps.DeleteFunc(g.peers.byID, func(id raft.ServerID, p *peer) bool { return !p.announcing && !g.Knows(string(id)) })
}
