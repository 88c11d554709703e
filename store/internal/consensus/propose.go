package consensus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"github.com/rangestore/rangestore/fsm"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// ErrNotLeader refuses what only the leader can do.
var ErrNotLeader = fmt.Errorf("%w: this member is not the leader", kv.ErrUnavailable)

// ErrNoLeader refuses what needs a leader while none is known.
var ErrNoLeader = fmt.Errorf("%w: there is no leader", kv.ErrUnavailable)

// Leader returns the id of the leader, or "" if none is known.
func (g *Group) Leader() string {
	_, id := g.raft.LeaderWithID()
	return string(id)
}

// IsLeader reports whether this member believes that it leads.
func (g *Group) IsLeader() bool { return g.raft.State() == raft.Leader && g.ctx.Err() == nil }

// Term returns Raft's current term.
func (g *Group) Term() uint64 { return g.raft.CurrentTerm() }

// WaitForLeaderChange returns true after Leader may have changed, or false once
// the member has stopped. It is for one goroutine.
func (g *Group) WaitForLeaderChange() bool {
	select {
	case <-g.leaderChanged:
		return true
	case <-g.ctx.Done():
		return false
	}
}

// Propose stamps entry with the time, commits it, and returns the responses to
// its requests. The error is [kv.ErrUnavailable] or [kv.ErrOutcomeUnknown].
func (g *Group) Propose(entry *statepb.Entry) ([]*kvpb.Response, error) {
	start := time.Now()
	entry.TimeUnixMicro = start.UnixMicro()
	data, err := fsm.EncodeEntry(entry)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", kv.ErrUnavailable, err)
	}
	var future raft.ApplyFuture
	if err := g.await(g.ctx, func() raft.Future { future = g.raft.Apply(data, 0); return future }); err != nil {
		return nil, err
	}
	responses, applied := future.Response().([]*kvpb.Response)
	if !applied {
		return nil, fmt.Errorf("%w: the leader failed: %w", kv.ErrOutcomeUnknown, g.Err())
	}
	g.Counters.Commit.Observe(time.Since(start).Seconds())
	return responses, nil
}

// await starts something in Raft and waits for it. Neither step heeds a context
// or a stuck disk, so both happen on a goroutine of their own.
func (g *Group) await(ctx context.Context, start func() raft.Future) error {
	disk := g.health.current.Load()
	if disk.stalled != nil {
		return fmt.Errorf("%w: %w", kv.ErrUnavailable, disk.stalled)
	}
	done := make(chan error, 1)
	if !g.spawn(&g.futures, func() { done <- start().Error() }) {
		return fmt.Errorf("%w: the member has stopped: %w", kv.ErrUnavailable, g.Err())
	}
	err := g.outcomeOf(ctx, done, disk)
	switch {
	case err == nil:
		return nil
	// Raft gives only these two before it has touched its log.
	case errors.Is(err, raft.ErrNotLeader), errors.Is(err, raft.ErrLeadershipTransferInProgress):
		return ErrNotLeader
	}
	return fmt.Errorf("%w: %w", kv.ErrOutcomeUnknown, err)
}

// outcomeOf waits for done, unless something keeps it from coming.
func (g *Group) outcomeOf(ctx context.Context, done <-chan error, disk *condition) error {
	for disk.stalled == nil {
		select {
		case err := <-done:
			return err
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-g.ctx.Done():
			return g.Err()
		case <-disk.changed:
			disk = g.health.current.Load()
		}
	}
	return disk.stalled
}
