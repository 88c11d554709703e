// Package node is one member of a cluster, apart from its identity and its
// knowledge of peers. It is a backend: it takes any request, proposes or
// forwards commands, and answers queries and streams from its own copy.
package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"

	"github.com/rangestore/rangestore/fsm"
	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/internal/peerpb"
	"github.com/rangestore/rangestore/internal/rpc"
	"github.com/rangestore/rangestore/internal/wake"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/store/internal/consensus"
	"github.com/rangestore/rangestore/store/internal/metrics"
)

// Config configures [Open].
type Config struct {
	// Dir is the node's directory, which the caller has locked.
	Dir        string
	ID, Name   string
	ClientAddr string
	// StoreID returns "" until the node has joined a cluster.
	StoreID func() string
	// Timeline is the directory's. The state has it only once a leader has sent it.
	Timeline func() uint64
	// Peers is nil for a node without a port.
	Peers  Peers
	Logger hclog.Logger
	// OnProblem, if set, hears when the disk gets a problem, and with nil when that has passed.
	OnProblem func(error)

	History                  time.Duration
	HistorySize, RaftLogSize int64
}

// Peers connects members by id. Its connections have had the node and store ids
// of both ends checked.
type Peers interface {
	RaftListener() net.Listener
	RPCListener() net.Listener
	DialRaft(ctx context.Context, id string) (net.Conn, error)
	DialRPC(ctx context.Context, id string) (net.Conn, error)
	Describe(id string) (name, peerAddr string)
	// Known returns the ids of the other nodes that have an address.
	Known() []string
}

// Node is one running member.
type Node struct {
	cfg     Config
	machine *fsm.Machine
	group   *consensus.Group
	server  *grpc.Server // for peers; nil without them

	links     links
	commands  commandQueue
	queries   *queries
	liveness  liveness
	followers *followers
	scans     *semaphore.Weighted
	sweepDue  wake.Signal
	leaderMet wake.Signal
	verifying sync.Mutex // held by the one verification that this member runs
	door      door
	counters  *metrics.Counters
	removing  sync.Mutex // each removal is checked against those before it

	// ctx ends when the group has stopped, and with it every task.
	ctx   context.Context
	tasks sync.WaitGroup
	close func() error
}

var _ backend.Backend = (*Node)(nil)

// Open starts a member. It does not wait for a leader.
func Open(cfg Config) (*Node, error) {
	machine, err := fsm.Open(hidden.Key{}, statePath(cfg.Dir), cfg.Logger.Named("state"))
	if err != nil {
		return nil, err
	}
	n := &Node{cfg: cfg, machine: machine, scans: semaphore.NewWeighted(maxScans), sweepDue: wake.New(), leaderMet: wake.New()}
	n.links.peers, n.followers, n.counters = cfg.Peers, newFollowers(), metrics.NewCounters()
	n.commands.filled, n.commands.crowded, n.queries = wake.New(), wake.New(), newQueries()

	group := consensus.Config{
		ID: cfg.ID, LogPath: logPath(cfg.Dir), LogSize: cfg.RaftLogSize,
		Machine: machine, Logger: cfg.Logger, Peer: n.links.peerClient, Applied: n.applied, Installed: n.installed,
		Quiet: n.commands.isEmpty, OnProblem: cfg.OnProblem, Counters: n.counters,
	}
	if cfg.Peers != nil {
		group.Listener, group.Dial = cfg.Peers.RaftListener(), cfg.Peers.DialRaft
	}
	if err = n.installed(); err == nil {
		n.group, err = consensus.Open(group)
	}
	if err != nil {
		return nil, errors.Join(err, machine.Close())
	}
	n.ctx, n.close = n.group.Context(), sync.OnceValue(n.shutDown)

	for _, task := range []func(){
		n.trackLeader, n.pruneLinks, n.propose, n.proposeOverflow, n.answerLocal, n.answerConfirmed,
		n.compareClocks, n.expireSessions, n.trimHistory, n.recountRanges, n.sweep,
	} {
		n.tasks.Go(task)
	}
	if cfg.Peers != nil {
		n.server = grpc.NewServer(rpc.ServerOptions()...)
		rpc.Register(n.server, lastHop{n}, cfg.StoreID)
		n.group.Register(n.server)
		peerpb.RegisterAuditServer(n.server, auditService{node: n})
		peerpb.RegisterClockServer(n.server, clockService{liveness: &n.liveness})
		n.tasks.Go(func() { _ = n.server.Serve(cfg.Peers.RPCListener()) }) // fails only when the port closes
	}
	return n, nil
}

func (n *Node) applied(term uint64, outcome fsm.Outcome) {
	n.liveness.note(term, outcome.Renewals, time.Now())
	if outcome.Trimmed {
		n.sweepDue.Raise()
	}
}

// installed rebuilds what follows from the state, after that was opened or replaced.
func (n *Node) installed() error {
	view := n.machine.View()
	defer view.Close()
	renewals, err := view.Renewals()
	n.liveness.reset(renewals, time.Now())
	n.sweepDue.Raise()
	return err
}

// Call implements [backend.Backend].
func (n *Node) Call(req *kvpb.Request, done func(*kvpb.Response)) { n.call(req, done, true) }

// lastHop is the node as its peers see it. What they forward is not forwarded
// again, so members that disagree about the leader cannot pass a command around.
type lastHop struct{ *Node }

func (l lastHop) Call(req *kvpb.Request, done func(*kvpb.Response)) { l.call(req, done, false) }

func (n *Node) call(req *kvpb.Request, done func(*kvpb.Response), mayForward bool) {
	counters := n.counters
	if !mayForward {
		counters = nil // an error is counted by the member that the caller asked
	}
	done, admitted := n.door.enter(done, counters)
	err := backend.Validate(req)
	switch {
	case err != nil:
	case n.ctx.Err() != nil:
		err = n.stopped()
	case !admitted:
		err = errDraining
	case backend.IsQuery(req):
		err = n.addQuery(call{req, done})
	case n.group.IsLeader():
		err = n.enqueue(call{req, done})
	case mayForward:
		err = n.links.forward(req, done)
	default:
		err = consensus.ErrNotLeader
	}
	if err != nil {
		done(backend.Failure(err))
	}
}

// call is a request that waits for its answer.
type call struct {
	req  *kvpb.Request
	done func(*kvpb.Response)
}

func failAll(calls []call, err error) {
	for _, c := range calls {
		c.done(backend.Failure(err))
	}
}

// counted counts the refusal of a stream, and returns it.
func (n *Node) counted(refusal error) error {
	n.counters.CountError(backend.EncodeError(refusal))
	return refusal
}

// stopped returns the error for a call that comes after the node has stopped.
func (n *Node) stopped() error {
	if err := n.Err(); !errors.Is(err, kv.ErrClosed) {
		return fmt.Errorf("%w: member %s has failed: %w", kv.ErrUnavailable, n.cfg.Name, err)
	}
	return kv.ErrClosed
}

// Group returns the node's part in the Raft group.
func (n *Node) Group() *consensus.Group { return n.group }

// Done is closed when the node has failed or is closing.
func (n *Node) Done() <-chan struct{} { return n.ctx.Done() }

// Err says why Done is closed, or is nil.
func (n *Node) Err() error { return context.Cause(n.ctx) }

// Close answers every call in flight and stops the node.
func (n *Node) Close() error { return n.close() }

func (n *Node) shutDown() error {
	err := n.group.Close()
	n.links.close()
	// Closing the machine first frees tasks and handlers that are inside it.
	err = errors.Join(err, consensus.Within(n.machine.Close))
	return errors.Join(err, consensus.Within(func() error {
		if n.server != nil {
			n.server.Stop()
		}
		n.tasks.Wait()
		return nil
	}))
}
