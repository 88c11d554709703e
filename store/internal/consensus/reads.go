package consensus

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/rangestore/rangestore/internal/peerpb"
	"github.com/rangestore/rangestore/kv"
)

// roundTimeout bounds one attempt to learn the read index.
const roundTimeout = time.Second

// rounds lets readers share the work of learning the read index. A reader may
// only use a round that began after it arrived.
type rounds struct {
	mu      sync.Mutex
	next    *Round // not begun yet
	running bool

	poll poll // owned by the running round
}

// Round is one attempt to learn the read index.
type Round struct {
	done  chan struct{}
	index uint64
	err   error
}

// ReadIndex returns a log index at or after every write that was acknowledged
// before the call. It writes nothing. A read is linearizable once the state
// machine has applied that far.
func (g *Group) ReadIndex(ctx context.Context) (uint64, error) {
	return g.AwaitRound(ctx, g.JoinRound())
}

// JoinRound is the first half of [Group.ReadIndex], and does not wait. It returns
// a round that has not begun yet. Rounds end in the order in which they are returned.
func (g *Group) JoinRound() *Round {
	g.rounds.mu.Lock()
	defer g.rounds.mu.Unlock()
	if g.rounds.next == nil {
		g.rounds.next = &Round{done: make(chan struct{})}
	}
	g.rounds.running = g.rounds.running || g.spawn(&g.tasks, g.runRounds)
	return g.rounds.next
}

// AwaitRound is the second half of [Group.ReadIndex].
func (g *Group) AwaitRound(ctx context.Context, r *Round) (uint64, error) {
	select {
	case <-r.done:
		return r.index, r.err
	case <-ctx.Done():
		return 0, fmt.Errorf("%w: %w", kv.ErrUnavailable, context.Cause(ctx))
	case <-g.ctx.Done():
		return 0, fmt.Errorf("%w: the member has stopped: %w", kv.ErrUnavailable, g.Err())
	}
}

func (g *Group) runRounds() {
	for {
		g.rounds.mu.Lock()
		r := g.rounds.next
		g.rounds.next, g.rounds.running = nil, r != nil
		g.rounds.mu.Unlock()
		if r == nil {
			return
		}
		start := time.Now()
		ctx, cancel := context.WithTimeout(g.ctx, roundTimeout)
		switch leader := g.Leader(); leader {
		case "":
			r.err = ErrNoLeader
		case g.ID:
			r.index, r.err = g.confirmLeadership(ctx)
		default:
			r.index, r.err = g.askLeader(ctx, leader)
		}
		if cancel(); r.err == nil {
			g.Counters.ReadRound.Observe(time.Since(start).Seconds())
		}
		close(r.done)
	}
}

func (g *Group) askLeader(ctx context.Context, leader string) (uint64, error) {
	var resp *peerpb.ReadIndexResponse
	client, err := g.Peer(leader)
	if err == nil {
		resp, err = client.ReadIndex(ctx, &peerpb.ReadIndexRequest{})
	}
	if err != nil {
		return 0, fmt.Errorf("%w: the leader gave no read index: %w", kv.ErrUnavailable, err)
	}
	return resp.Index, nil
}

// confirmLeadership takes the commit index, and then has a majority say that
// none of them has seen a later term. Raft's VerifyLeader will not do: it counts
// learners, and replies to requests that were sent before the read began.
func (g *Group) confirmLeadership(ctx context.Context) (uint64, error) {
	term := g.Term()
	if !g.IsLeader() {
		return 0, ErrNotLeader
	}
	// Until an entry of its own term commits, a leader's commit index may trail
	// acknowledged writes, or rest on a no-op that the machine never sees.
	for meta := g.Machine.Meta(); meta.RaftTerm < term; meta = g.Machine.Meta() {
		if g.Machine.WaitForIndex(ctx, meta.RaftIndex+1) != nil {
			return 0, fmt.Errorf("%w: the new leader has not committed anything yet", kv.ErrUnavailable)
		}
	}
	index, voters := g.raft.CommitIndex(), g.latestVoters()

	agrees := func(id string) bool { return g.ask(ctx, id).GetTerm() == term }
	if !g.rounds.poll.majority(g.ID, voters, agrees, func(f func()) bool { return g.spawn(&g.tasks, f) }) {
		return 0, fmt.Errorf("%w: the leader cannot reach a quorum", kv.ErrUnavailable)
	}
	if g.Term() != term || !slices.Equal(voters, g.latestVoters()) {
		return 0, fmt.Errorf("%w: the leader or the voters changed", kv.ErrUnavailable)
	}
	return index, nil
}

// ask returns a member's term and progress, or nil if it does not answer.
func (g *Group) ask(ctx context.Context, id string) *peerpb.TermResponse {
	client, err := g.Peer(id)
	if err != nil {
		return nil
	}
	resp, _ := client.Term(ctx, &peerpb.TermRequest{}, grpc.WaitForReady(true))
	return resp
}
