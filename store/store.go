// Package store runs one node of a rangestore inside a Go program.
//
// [Open] with only a directory gives a durable store that opens no port. With
// [Options.Peer], [Options.Join] and [Options.Expect], nodes form a cluster in
// which every member holds all data and takes any request. Programs act through
// [Store.Client]; package store/server serves a node to other processes.
//
// A node never exits or panics its host. If it cannot go on it stops, and says
// so through [Store.Done] and [Store.Err].
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/rangestore/rangestore/internal/access"
	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/membership"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/internal/inproc"
	"github.com/rangestore/rangestore/store/internal/node"
	"github.com/rangestore/rangestore/store/internal/nodedir"
	"github.com/rangestore/rangestore/store/internal/peer"
)

const (
	// handOverTimeout bounds how long Close tries to pass leadership on.
	handOverTimeout = time.Second
	// shortIDSize is how much of its id names a node that has no name.
	shortIDSize = 8
)

// Store is one running node. It is safe for concurrent use.
type Store struct {
	hiddenParts

	log      hclog.Logger
	peerAddr string
	dir      *nodedir.Dir
	port     *peer.Port // nil without a peer address
	node     *node.Node
	agent    *membership.Agent
	client   *client.Client
	// closers close the parts, and are in the order in which those were opened.
	closers []func() error

	ctx      context.Context // ends at Close or on failure, with the cause
	stop     context.CancelCauseFunc
	closed   chan struct{} // closed after the parts are
	closeErr error         // set before closed
}

// Open starts a node. It does not wait for a cluster; [Store.Ready] does. Bad
// options, a taken port and an unusable directory are refused before anything
// is written.
func Open(opts Options) (*Store, error) {
	if err := opts.validate(); err != nil {
		return nil, invalid(err)
	}
	opts = opts.withDefaults()
	s := &Store{log: opts.Logger, closed: make(chan struct{})}
	if err := s.openParts(opts); err != nil {
		return nil, errors.Join(err, s.closeParts(0))
	}
	s.ctx, s.stop = context.WithCancelCause(context.Background())
	go s.supervise(opts.Dir)
	return s, nil
}

func (s *Store) openParts(opts Options) (err error) {
	if s.dir, err = nodedir.Open(opts.Dir); err != nil {
		return err
	}
	s.closers = append(s.closers, s.dir.Close)
	recovering, err := s.recoveryDue(opts)
	switch {
	case err != nil:
		return err
	case opts.Peer == "" && !s.dir.Alone() && !recovering:
		return invalid(fmt.Errorf("directory %s belongs to a member of a larger cluster, which needs a peer address", opts.Dir))
	case opts.Expect > 1 && len(opts.Join) == 0 && s.StoreID() == "":
		return invalid(fmt.Errorf("a new node that expects %d voters needs addresses to join", opts.Expect))
	}

	peerTLS, err := peer.NewTLS(opts.Secret)
	if err != nil {
		return err
	}
	var listener net.Listener
	if opts.Peer != "" {
		if listener, err = opts.Network.Listen(opts.Peer); err != nil {
			return fmt.Errorf("open the peer port: %w", err)
		}
	}
	if err = s.dir.Create(); err == nil && recovering {
		err = s.recoverAtStart(opts.Dir)
	}
	if err != nil {
		if listener != nil {
			err = errors.Join(err, listener.Close())
		}
		return err
	}

	name := cmp.Or(opts.Name, fmt.Sprintf("%.*s", shortIDSize, s.ID()))
	var (
		peers   node.Peers
		network membership.Network
	)
	if listener != nil {
		s.peerAddr = cmp.Or(opts.Advertise, listener.Addr().String())
		s.port = peer.Open(peer.Config{
			Listener: listener, Dial: opts.Network.Dial, TLS: peerTLS, Dir: s.dir,
			Name: name, Addr: s.peerAddr, Logger: s.log.Named("peer"),
		})
		s.closers = append(s.closers, s.port.Close)
		peers, network = s.port, s.port
	}

	s.node, err = node.Open(node.Config{
		Dir: opts.Dir, ID: s.ID(), Name: name, ClientAddr: opts.ClientAddr,
		StoreID: s.StoreID, Timeline: s.timeline, Peers: peers, Logger: s.log,
		OnProblem: opts.OnProblem,
		History:   opts.History, HistorySize: opts.HistorySize, RaftLogSize: opts.RaftLogSize,
	})
	if err != nil {
		return err
	}
	s.closers = append(s.closers, s.closeNode)
	shared := hidden.Of(&s.hiddenParts)
	shared.Backend, shared.Local = s.node, s.node
	if !opts.Secret.IsZero() {
		shared.Checker = access.NewChecker(s.node, opts.Secret)
	}

	s.agent, err = membership.Start(hidden.Key{}, membership.Config{
		ID: s.ID(), Name: name, Addr: s.peerAddr, Join: opts.Join, Expect: opts.Expect, ReplaceAfter: opts.ReplaceAfter,
		Directory: s.dir, Group: s.node.Group(), Network: network, Logger: s.log.Named("membership"),
	})
	if err != nil {
		return err
	}
	s.client = inproc.Client(s.node)
	s.closers = append(s.closers, s.agent.Close, s.client.Close)
	return s.registerMetrics(opts.Metrics)
}

func (s *Store) registerMetrics(registry prometheus.Registerer) error {
	if registry == nil {
		return nil
	}
	unregister, err := s.node.RegisterMetrics(registry)
	if err != nil {
		return fmt.Errorf("register the node's metrics: %w", err)
	}
	s.closers = append(s.closers, func() error { unregister(); return nil })
	return nil
}

// supervise closes the parts at Close, or as soon as one of them fails.
func (s *Store) supervise(path string) {
	defer close(s.closed)
	select {
	case <-s.ctx.Done():
	case <-s.node.Done():
		s.fail(s.node.Err())
	case <-s.agent.Done():
		err := s.agent.Err()
		if errors.Is(err, membership.ErrSuperseded) {
			err = s.yield(path, err)
		}
		s.fail(err)
	}
	s.closeErr = errors.Join(s.closeErr, s.closeParts(0))
}

func (s *Store) fail(err error) {
	level := hclog.Error
	if errors.Is(err, ErrRemoved) || errors.Is(err, ErrReopen) {
		level = hclog.Warn
	}
	s.log.Log(level, "the node is stopping", "error", err)
	s.stop(err)
}

// closeParts closes all but the first keep parts. The very first is the directory.
func (s *Store) closeParts(keep int) error {
	var errs []error
	for _, closePart := range slices.Backward(s.closers[keep:]) {
		errs = append(errs, closePart())
	}
	s.closers = s.closers[:keep]
	return errors.Join(errs...)
}

func (s *Store) closeNode() error {
	s.handOver()
	return s.node.Close()
}

// Close stops the node, after handing leadership to another voter if it can do
// so within a second. The node stays a member of its cluster. Close may be
// called again, also after a failure; later calls on the node's handles return
// [kv.ErrClosed].
func (s *Store) Close() error {
	s.stop(fmt.Errorf("the store is %w", kv.ErrClosed))
	<-s.closed
	return s.closeErr
}

// Ready waits until the node can serve a linearizable read. If ctx ends first it
// returns [kv.ErrUnavailable] with what is in the way, and if the node has
// stopped, what [Store.Err] returns.
func (s *Store) Ready(ctx context.Context) error {
	obstacle := s.agent.Ready(ctx)
	if obstacle == nil {
		err := s.node.Ready(ctx)
		return cmp.Or(s.Err(), s.withMismatch(err))
	}
	if s.agent.Err() != nil {
		<-s.Done()
		return s.Err()
	}
	return fmt.Errorf("%w: the node has not found its cluster: %w (%w)", kv.ErrUnavailable, obstacle, ctx.Err())
}

// Done is closed when the node stops, because of Close or because it failed.
func (s *Store) Done() <-chan struct{} { return s.ctx.Done() }

// Err is nil until Done is closed. Then it is [kv.ErrClosed], [ErrRemoved],
// [ErrReopen] or the failure,
// such as [kv.ErrWrongStore] if Join leads to another cluster than the directory's.
func (s *Store) Err() error { return context.Cause(s.ctx) }

// Client returns the node's in-process client. It is closed with the node.
func (s *Store) Client() *client.Client { return s.client }

// ID returns the node's id, which lives in its directory.
func (s *Store) ID() string { return s.dir.NodeID() }

// StoreID returns the id of the cluster's store, or "" until the node has joined one.
func (s *Store) StoreID() string {
	id, _ := s.dir.Store()
	return id
}

func (s *Store) timeline() uint64 {
	_, timeline := s.dir.Store()
	return timeline
}

// PeerAddr returns the address at which other nodes reach this one, or "".
func (s *Store) PeerAddr() string { return s.peerAddr }
