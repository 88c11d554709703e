package store

import (
	"context"
	"errors"
	"time"

	"github.com/rangestore/rangestore/membership"
)

const (
	// drainTimeout bounds how long Drain waits for the calls in flight.
	drainTimeout = 2 * time.Second
	// lastAnswers is the time that answers get to leave a drained node's sockets.
	lastAnswers = 50 * time.Millisecond
)

// ErrRemoved is what [Store.Err] matches once the node has stopped because it
// left its cluster or was removed. Its directory is of no further use.
var ErrRemoved = membership.ErrRemoved

// Leave removes the node from its cluster for good, and closes it. It is refused
// for the reasons that the client's RemoveMember gives, and the node then runs on.
func (s *Store) Leave(ctx context.Context) error {
	if _, err := s.client.RemoveMember(ctx, s.ID()); err != nil && !errors.Is(s.Err(), ErrRemoved) {
		return err
	}
	s.stop(ErrRemoved)
	return s.Close()
}

// Drain is the first step of stopping a node that serves clients: close its
// servers afterwards, and then the node. It refuses new calls as unavailable,
// which sends clients to other members, answers those in flight, and hands
// leadership over. It takes about three seconds at most, and cannot be undone.
func (s *Store) Drain() {
	ctx, cancel := context.WithTimeout(s.ctx, drainTimeout)
	defer cancel()
	s.node.Drain(ctx)
	s.handOver()
	time.Sleep(lastAnswers)
}

// handOver spares the cluster the wait for an election, if it can.
func (s *Store) handOver() {
	group := s.node.Group()
	if voters, _, _ := group.Servers(); len(voters) < 2 || !group.IsLeader() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), handOverTimeout)
	defer cancel()
	if err := group.HandOver(ctx); err != nil {
		s.log.Warn("cannot hand leadership over", "error", err)
	} else {
		s.log.Info("handed leadership over")
	}
}
