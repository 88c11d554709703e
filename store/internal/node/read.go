package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rangestore/rangestore/fsm"
	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/store/internal/consensus"
)

const (
	// maxScans bounds the scans under way, each of which holds a page.
	maxScans = 1024
	// catchUpWait is how long a read waits for a member that is behind. After
	// that the caller is better served by another.
	catchUpWait = time.Second
	// A view holds old data on disk once history has been trimmed past it. A
	// reader that has kept its stream waiting for stallLimit loses its view if
	// that is so in its own span, and after longStall if it is so anywhere.
	stallLimit = time.Minute
	longStall  = time.Hour
	readyRetry = 10 * time.Millisecond
)

// servesLocally reports whether a read may skip the quorum round. A member that
// has not caught up once, or not to the LSN asked for, has nothing to give.
func (n *Node) servesLocally(stale bool, at uint64) bool {
	if !stale {
		return false
	}
	meta := n.machine.Meta()
	return meta.StoreId != "" && at <= meta.Lsn
}

// view returns the local state, or else one that holds every write that was
// acknowledged before the call.
func (n *Node) view(ctx context.Context, local bool) (*fsm.View, error) {
	if !local {
		if err := n.confirm(ctx); err != nil {
			return nil, err
		}
	}
	if n.ctx.Err() != nil {
		return nil, n.stopped()
	}
	return n.machine.View(), nil
}

// confirm waits until this member has applied all that was committed before the call.
func (n *Node) confirm(ctx context.Context) error {
	index, err := n.readIndex(ctx, n.group.JoinRound())
	if err != nil {
		return err
	}
	return n.reach(ctx, index)
}

// readIndex returns the outcome of a quorum round.
func (n *Node) readIndex(ctx context.Context, round *consensus.Round) (uint64, error) {
	index, err := n.group.AwaitRound(ctx, round)
	if n.ctx.Err() != nil {
		return 0, n.stopped()
	}
	return index, err
}

// reach waits until this member has applied the entry at index.
func (n *Node) reach(ctx context.Context, index uint64) (err error) {
	if n.machine.Meta().RaftIndex < index {
		ctx, cancel := context.WithTimeout(ctx, catchUpWait)
		defer cancel()
		if n.machine.WaitForIndex(ctx, index) != nil {
			err = fmt.Errorf("%w: member %s is behind the leader", kv.ErrUnavailable, n.cfg.Name)
		}
	}
	switch {
	case n.ctx.Err() != nil:
		return n.stopped()
	case err == nil && n.machine.Meta().StoreId == "":
		return fmt.Errorf("%w: the cluster is still forming", kv.ErrUnavailable)
	}
	return err
}

// Ready waits until the node can serve a linearizable read.
func (n *Node) Ready(ctx context.Context) error {
	for {
		err := n.confirm(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-time.After(readyRetry):
		case <-n.ctx.Done():
			return n.stopped()
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", err, ctx.Err())
		}
	}
}

// Scan implements [backend.Backend].
func (n *Node) Scan(ctx context.Context, req *kvpb.ScanRequest, send func(*kvpb.ScanPage) error) error {
	if err := backend.ValidateScan(req); err != nil {
		return err
	}
	if !n.scans.TryAcquire(1) {
		return n.counted(fmt.Errorf("%w: the member serves %d scans", kv.ErrOverloaded, maxScans))
	}
	defer n.scans.Release(1)
	view, err := n.view(ctx, n.servesLocally(req.GetStale(), req.GetAt()))
	if err != nil {
		return err
	}
	span := convert.Span(req.GetSpan()).Clip()
	return streamSpan(ctx, n, view, span, send, func(send func(*kvpb.ScanPage) error) error { return view.Scan(req, send) })
}

// streamed is a message that is sent from a view.
type streamed interface {
	*kvpb.ScanPage | *kvpb.FollowBatch | *kvpb.BackupChunk
}

// stream is [streamSpan] for the whole store.
func stream[Message streamed](
	ctx context.Context, n *Node, view *fsm.View, send func(Message) error, produce func(send func(Message) error) error,
) error {
	return streamSpan(ctx, n, view, kv.Span{}, send, produce)
}

// streamSpan has produce send messages about span from a view, and then closes the
// view, or sooner if the reader stalls while history is trimmed past it. The
// reader's own error comes back unchanged.
func streamSpan[Message streamed](
	ctx context.Context, n *Node, view *fsm.View, span kv.Span,
	send func(Message) error, produce func(send func(Message) error) error,
) error {
	defer view.Close()
	var readerErr error
	err := produce(func(m Message) error {
		defer n.watchStall(view, span)()
		if readerErr = ctx.Err(); readerErr == nil {
			readerErr = send(m)
		}
		return readerErr
	})
	switch {
	case err == nil || readerErr != nil:
		return err
	case n.ctx.Err() != nil:
		return n.stopped()
	case errors.Is(err, kv.ErrClosed):
		return fmt.Errorf("%w: the reader stalled for over %v while history was trimmed past it, and must resume", kv.ErrUnavailable, stallLimit)
	case errors.Is(err, kv.ErrDamaged):
		return fmt.Errorf("%w: member %s has failed: %w", kv.ErrUnavailable, n.cfg.Name, err)
	}
	return err
}

// watchStall times one wait for a reader, which lasts until stop is called, and
// closes the view if it goes on too long.
func (n *Node) watchStall(view *fsm.View, span kv.Span) (stop func()) {
	stopped := make(chan struct{})
	timer := time.AfterFunc(stallLimit, func() {
		for stalled := stallLimit; n.mayKeep(view, span, stalled); stalled += stallLimit {
			select {
			case <-time.After(stallLimit):
			case <-stopped:
				return
			case <-n.ctx.Done():
			}
		}
		view.Close()
	})
	return func() {
		timer.Stop()
		close(stopped)
	}
}

// mayKeep reports whether a reader of span that has stalled for so long keeps its view.
func (n *Node) mayKeep(view *fsm.View, span kv.Span, stalled time.Duration) bool {
	current, err := n.view(n.ctx, true)
	if err != nil {
		return false
	}
	defer current.Close()
	if stalled >= longStall {
		span = kv.Span{}
	}
	return current.Covers(view.Meta().Lsn, span)
}
