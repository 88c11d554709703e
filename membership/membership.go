// Package membership finds a node's peers, forms the cluster, and decides who
// ought to be a voter. It knows nothing of keys. Package store runs it. Nothing
// here is promised to other modules, which cannot call [Start].
//
// Three things go on. Every node surveys its join addresses: one without a store
// to find a cluster or to found one, a member to find peers that moved or were
// cut off. Members of one store gossip, through hashicorp/memberlist, to learn
// who is alive and where. And the leader turns what gossip says into changes of
// the Raft configuration. Gossip advises, and Raft decides.
package membership

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/rangestore/rangestore/internal/hidden"
)

// Config describes the node that membership runs for.
type Config struct {
	// ID names the node for good, Name is a label, and Addr is where others
	// reach it.
	ID, Name, Addr string
	// Join lists the addresses of peers. Without it, a node that has no store
	// founds one alone.
	Join []string
	// Expect is the number of voters wanted. With 0 and Join, the node never founds.
	Expect int
	// ReplaceAfter is how long a dead member keeps its place. It is above 0.
	ReplaceAfter time.Duration

	Directory Directory
	Group     Group
	// Network is nil for a node without a port.
	Network Network
	Logger  hclog.Logger
}

// Directory is what a node remembers through restarts.
type Directory interface {
	// Store returns the store that the node belongs to, or "" and 0.
	Store() (id string, timeline uint64)
	// Enter binds the node to a store, atomically and durably. Founders is nil
	// unless this node founds it, and is what Founders returns from then on.
	Enter(store string, timeline uint64, founders []string) error
	Founders() []string
	// Remember notes where a member is, and Addresses returns that by node id.
	Remember(id, name, addr string) error
	Addresses() map[string]string
	// Peer returns what was remembered of one node, and Forget drops it.
	Peer(id string) (name, addr string)
	Forget(id string) error
}

// Group is the Raft group.
type Group interface {
	// Bootstrap writes the first configuration, unless there is one.
	Bootstrap(voters []string) error
	// Servers returns the configuration. A change that names its index fails
	// if there is a later one.
	Servers() (voters, learners []string, index uint64)
	IsLeader() bool
	AddLearner(ctx context.Context, id string, index uint64) error
	Promote(ctx context.Context, id string, index uint64) error
	Remove(ctx context.Context, id string, index uint64) error
	// CaughtUp and QuorumCaughtUp ask afresh whether members answer and are current.
	CaughtUp(ctx context.Context, id string) bool
	QuorumCaughtUp(ctx context.Context, voters []string) bool
	// Silence is how long the leader has had no answer from a member.
	Silence(id string) time.Duration
	// Leader returns the leader's id, or "".
	Leader() string
	// Knows reports whether id is a member, counting changes not yet committed.
	Knows(id string) bool
	// Removed lists the nodes that an operator has removed, and Gone reports
	// whether one of them is also out of the configuration.
	Removed() []string
	Gone(id string) bool
}

// Network connects nodes. Surveys reach any node, and gossip only members of the
// same store, at the addresses that the [Directory] remembers.
type Network interface {
	DialSurvey(ctx context.Context, addr string) (net.Conn, error)
	SurveyListener() net.Listener
	DialGossip(ctx context.Context, id string) (net.Conn, error)
	GossipListener() net.Listener
}

// Agent keeps one node in its cluster.
type Agent struct {
	cfg     Config
	started time.Time
	gossip  *gossip
	desk    *desk

	ctx     context.Context // ends at Close or on failure, with the cause
	stop    context.CancelCauseFunc
	running sync.WaitGroup

	// Only the survey loop touches these.
	settled    bool            // no stranger can stop the node any more
	strangers  map[string]bool // the ids that it has warned of
	nextReport time.Duration   // the age at which to say again what the node waits for

	mu       sync.Mutex
	placed   chan struct{} // closed once the node has a store that its join addresses do not dispute
	obstacle error         // why placed is still open; nil afterwards
}

// A node that is waiting for a cluster logs why, unless the wait is short.
const (
	firstReport    = time.Second
	reportInterval = 10 * time.Second
)

var errClosed = errors.New("membership has stopped")

// Start starts an agent. It does not wait for other nodes.
func Start(_ hidden.Key, cfg Config) (*Agent, error) {
	a := &Agent{cfg: cfg, started: time.Now(), nextReport: firstReport, placed: make(chan struct{})}
	a.obstacle = errors.New("the join addresses have not answered yet")
	if err := a.resumeFounding(); err != nil {
		return nil, err
	}
	if len(cfg.Join) == 0 {
		a.place()
	}
	if cfg.Network != nil {
		var err error
		if a.gossip, err = startGossip(cfg); err != nil {
			return nil, err
		}
	}
	a.ctx, a.stop = context.WithCancelCause(context.Background())
	if cfg.Network != nil {
		a.desk = newDesk(cfg)
		a.running.Go(func() { serve(a.ctx, cfg.Network.SurveyListener(), a.desk.answer) })
		a.running.Go(func() { a.stop(a.keepSurveying()) })
		a.running.Go(a.steer)
	}
	return a, nil
}

// Ready waits until the node belongs to a store, and has checked that its join
// addresses do not lead to another. If ctx ends first, it says what is in the way.
func (a *Agent) Ready(ctx context.Context) error {
	select {
	case <-a.placed:
	case <-a.ctx.Done():
	case <-ctx.Done():
	}
	if err := a.Err(); err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.obstacle
}

// Done is closed when the agent has failed or was closed.
func (a *Agent) Done() <-chan struct{} { return a.ctx.Done() }

// Err says why Done is closed, and is nil before. It matches kv.ErrWrongStore
// if the join addresses lead to another store, and [ErrRemoved] after a removal.
func (a *Agent) Err() error { return context.Cause(a.ctx) }

// Close stops the agent and closes its connections. The node stays a member. If
// memberlist is probing a silent peer, that goroutine ends within half a second.
func (a *Agent) Close() error {
	a.stop(errClosed)
	var err error
	if a.gossip != nil {
		err = a.gossip.close()
	}
	a.running.Wait()
	return err
}

func (a *Agent) place() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.obstacle != nil {
		a.obstacle = nil
		close(a.placed)
	}
}

func (a *Agent) isPlaced() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.obstacle == nil
}

// waitFor records why a node without a store can neither join nor found one.
func (a *Agent) waitFor(obstacle error) {
	if time.Since(a.started) > a.nextReport {
		a.nextReport = time.Since(a.started) + reportInterval
		a.cfg.Logger.Info("waiting for a cluster", "reason", obstacle)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.obstacle = obstacle
}
