package consensus

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/raft"

	"github.com/rangestore/rangestore/kv"
)

// Bootstrap writes the first configuration, unless the member has state already.
// Only one founder may call it; the others receive the configuration through Raft.
func (g *Group) Bootstrap(voters []string) error {
	var configuration raft.Configuration
	for _, id := range voters {
		configuration.Servers = append(configuration.Servers, raft.Server{ID: raft.ServerID(id), Address: raft.ServerAddress(id)})
	}
	err := g.await(g.ctx, func() raft.Future { return g.raft.BootstrapCluster(configuration) })
	if errors.Is(err, raft.ErrCantBootstrap) {
		return nil
	}
	if err == nil {
		g.transport.campaign()
	}
	return err
}

// Servers returns the last configuration that this member has applied, with its
// log index. Raft's own accessor always gives that as 0, which would turn the
// compare-and-set of a change off.
func (g *Group) Servers() (voters, learners []string, index uint64) {
	meta := g.Machine.Meta()
	if meta.ConfigurationIndex != 0 {
		voters, learners = bySuffrage(raft.DecodeConfiguration(meta.Configuration))
	}
	return voters, learners, meta.ConfigurationIndex
}

// Latest returns the configuration in force, which may not be committed.
func (g *Group) Latest() raft.Configuration { return g.raft.GetConfiguration().Configuration() }

func (g *Group) latestVoters() []string {
	voters, _ := bySuffrage(g.Latest())
	return voters
}

func bySuffrage(configuration raft.Configuration) (voters, learners []string) {
	for _, server := range configuration.Servers {
		if server.Suffrage == raft.Voter {
			voters = append(voters, string(server.ID))
		} else {
			learners = append(learners, string(server.ID))
		}
	}
	return voters, learners
}

// AddLearner adds a member without a vote, if the configuration is still that of index.
func (g *Group) AddLearner(ctx context.Context, id string, index uint64) error {
	return g.change(ctx, func() raft.Future { return g.raft.AddNonvoter(raft.ServerID(id), raft.ServerAddress(id), index, 0) })
}

// Promote gives a member a vote, if the configuration is still that of index.
func (g *Group) Promote(ctx context.Context, id string, index uint64) error {
	return g.change(ctx, func() raft.Future { return g.raft.AddVoter(raft.ServerID(id), raft.ServerAddress(id), index, 0) })
}

// Remove drops a member, if the configuration is still that of index.
func (g *Group) Remove(ctx context.Context, id string, index uint64) error {
	err := g.change(ctx, func() raft.Future { return g.raft.RemoveServer(raft.ServerID(id), index, 0) })
	if err == nil && id == g.ID {
		g.spawn(&g.tasks, g.nameHeir)
	}
	return err
}

func (g *Group) change(ctx context.Context, start func() raft.Future) error {
	defer g.Announce()
	return g.await(ctx, start)
}

// CaughtUp reports whether a member applies, within about a second, all that
// this one had applied when the call began.
func (g *Group) CaughtUp(ctx context.Context, id string) bool {
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	goal := g.Machine.Meta().RaftIndex
	g.Announce()
	for {
		resp := g.ask(ctx, id)
		if resp == nil || resp.AppliedIndex >= goal || !g.sleep(retryInterval/5) {
			return resp.GetAppliedIndex() >= goal && resp != nil
		}
	}
}

// HandOver passes leadership to another voter. The member must be closed next:
// an interrupted transfer can leave Raft refusing writes whenever it leads again.
func (g *Group) HandOver(ctx context.Context) error {
	// Left to choose, Raft takes the longest log, even that of a voter that has died.
	heir := g.peers.fittest(g.latestVoters())
	if heir == "" {
		return fmt.Errorf("%w: no other voter answers", kv.ErrUnavailable)
	}
	return g.await(ctx, func() raft.Future { return g.raft.LeadershipTransferToServer(heir, raft.ServerAddress(heir)) })
}
