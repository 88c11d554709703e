package consensus

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/rangestore/rangestore/fsm"
	"github.com/rangestore/rangestore/internal/peerpb"
	"github.com/rangestore/rangestore/internal/wake"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/internal/metrics"
)

const (
	// electionTimeout is how long a leader may be silent, or out of touch with
	// its quorum.
	electionTimeout = 500 * time.Millisecond
	// closeTimeout bounds each wait of Close, which a dead disk could make endless.
	closeTimeout = 10 * time.Second
)

// Config configures [Open].
type Config struct {
	// ID is both the Raft server ID and the Raft address, so that real
	// addresses can change without a quorum.
	ID      string
	LogPath string
	// LogSize is how many bytes of log are kept for members that lag.
	LogSize  int64
	Machine  *fsm.Machine
	Logger   hclog.Logger
	Counters *metrics.Counters

	// Listener and Dial carry Raft's RPCs, and Peer gives the client for ours.
	// A member that is alone needs none of them.
	Listener net.Listener
	Dial     func(ctx context.Context, id string) (net.Conn, error)
	Peer     func(id string) (peerpb.PeerClient, error)

	// Applied is called after each entry, and Installed after the state was
	// replaced, on the goroutine that applies.
	Applied   func(term uint64, outcome fsm.Outcome)
	Installed func() error
	// Quiet reports whether no command waits for the next entry.
	Quiet func() bool
	// OnProblem, if set, hears when [Group.Problem] changes.
	OnProblem func(error)
}

// Group is this member's part in the Raft group.
type Group struct {
	Config
	raft      *raft.Raft
	started   atomic.Bool // raft is set, and its goroutines are the stores' only callers
	log       *logStore
	transport *transport
	peers     peers
	rounds    rounds
	stages    stages
	health    health

	leaderChanged chan raft.Observation

	// ctx ends with kv.ErrClosed, or with the reason why the member failed.
	ctx  context.Context
	stop context.CancelCauseFunc

	mu      sync.Mutex     // orders adding to the wait groups before waiting on them
	tasks   sync.WaitGroup // goroutines that end with ctx
	futures sync.WaitGroup // goroutines that wait for Raft
}

// Open starts Raft. It does not wait for a leader.
func Open(cfg Config) (*Group, error) {
	g := &Group{Config: cfg, leaderChanged: make(chan raft.Observation, 1)}
	g.ctx, g.stop = context.WithCancelCause(context.Background())
	g.health.current.Store(&condition{changed: make(chan struct{})})
	var err error
	if g.log, err = openLog(cfg.LogPath, cfg.Machine.Meta().RaftIndex, cfg.Machine.Meta().RaftTerm, g); err != nil {
		return nil, g.aboutLog(err)
	}
	logger := newQuietLogger(g.ctx, cfg.Logger)
	g.transport = newTransport(g, logger)

	// NewRaft panics on a log that it cannot read.
	err = guarded(func() (err error) {
		g.raft, err = raft.NewRaft(raftConfig(cfg.ID, logger), applier{g}, g.log, &votes{log: g.log}, snapshots{g}, g.transport)
		return err
	})
	if err != nil {
		g.stop(g.aboutLog(err)) // unless abort has given the real cause
		return nil, errors.Join(g.Err(), g.transport.Close(), g.log.close())
	}
	g.started.Store(true)
	g.raft.RegisterObserver(raft.NewObserver(g.leaderChanged, false, func(o *raft.Observation) bool {
		_, ok := o.Data.(raft.LeaderObservation)
		return ok
	}))
	g.transport.start()
	g.spawn(&g.tasks, g.keepLogShort)
	g.spawn(&g.tasks, g.keepReplayShort)
	g.spawn(&g.tasks, g.stopWithMachine)
	g.spawn(&g.tasks, g.watchLeader)
	sound := g.health.current.Load()
	g.spawn(&g.tasks, func() { g.reportProblems(sound) })
	g.spawn(&g.tasks, g.measureRoom)
	g.spawn(&g.tasks, g.watchHealth)
	if voters := g.latestVoters(); len(voters) == 1 && voters[0] == cfg.ID {
		g.transport.campaign()
	}
	return g, nil
}

func raftConfig(id string, logger hclog.Logger) *raft.Config {
	return &raft.Config{
		ProtocolVersion:    raft.ProtocolVersionMax,
		LocalID:            raft.ServerID(id),
		Logger:             logger,
		NoLegacyTelemetry:  true,
		HeartbeatTimeout:   electionTimeout,
		ElectionTimeout:    electionTimeout,
		LeaderLeaseTimeout: electionTimeout,
		// Only a fallback, since commits are announced.
		CommitTimeout:    250 * time.Millisecond,
		MaxAppendEntries: 32,

		NoSnapshotRestoreOnStart: true,
		SnapshotInterval:         math.MaxInt64 / 4,
		SnapshotThreshold:        math.MaxUint64,
		TrailingLogs:             math.MaxUint64,
	}
}

// Context ends when the member has failed or is closing.
func (g *Group) Context() context.Context { return g.ctx }

// Err says why Context has ended, or is nil.
func (g *Group) Err() error { return context.Cause(g.ctx) }

// LogBytes returns the size of the log's entries.
func (g *Group) LogBytes() int64 {
	_, _, size := g.log.bounds()
	return size
}

// spawn runs f on a goroutine that Close waits for, unless the member has stopped.
func (g *Group) spawn(group *sync.WaitGroup, f func()) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ctx.Err() != nil {
		return false
	}
	group.Go(f)
	return true
}

// stopWithMachine makes a member that has stopped fall silent at once, so that
// the others elect a leader without it.
func (g *Group) stopWithMachine() {
	select {
	case <-g.Machine.Failed():
		g.fail(g.Machine.Err())
	case <-g.ctx.Done():
	}
	_ = g.transport.Close() // reports nothing
}

// fail stops the member before it says so, since the logger may share the disk.
func (g *Group) fail(err error) {
	running := g.ctx.Err() == nil
	if g.stop(err); running {
		g.Logger.Error("this member has failed, and takes no further part", "error", err)
	}
}

// abort fails the member from inside one of Raft's stores. Raft would panic on
// the error, and it must not be told that all went well, so its goroutine ends
// here instead. During Open the error goes back, and the panic is recovered.
func (g *Group) abort(err error) error {
	g.fail(g.aboutLog(err))
	if g.started.Load() {
		runtime.Goexit()
	}
	return err
}

func (g *Group) aboutLog(err error) error { return fmt.Errorf("%s: %w", g.LogPath, err) }

// Close stops Raft and closes its log.
func (g *Group) Close() error {
	g.mu.Lock()
	g.stop(kv.ErrClosed)
	g.mu.Unlock()

	// A future that is queued for the state machine at shutdown is never
	// answered. Without a transport, each is soon applied or loses its leader.
	_ = g.transport.Close()
	if errors.Is(g.Err(), kv.ErrClosed) && g.health.current.Load().stalled == nil {
		_ = Within(func() error { g.futures.Wait(); return nil })
	}
	return Within(func() error {
		err := g.raft.Shutdown().Error()
		g.tasks.Wait()
		return errors.Join(err, g.log.close())
	})
}

// Within runs one step of closing, and gives up on it if a dead disk holds it.
func Within(f func() error) error {
	done := make(chan error, 1)
	go func() { done <- f() }()
	select {
	case err := <-done:
		return err
	case <-time.After(closeTimeout):
		return fmt.Errorf("the disk has kept the member from stopping for %v", closeTimeout)
	}
}

// sleep reports whether the member is still running after d.
func (g *Group) sleep(d time.Duration) bool { return wake.Sleep(g.ctx, d) }

// tick is sleep for a periodic loop.
func (g *Group) tick(interval time.Duration) bool { return wake.Tick(g.ctx, interval) }
