package replica

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/rangestore/rangestore/rangefollow"
)

// cohort is a holding that is being followed: a replica of several spans, on a
// share of the set's storage. The holding's state and positions are those that
// it began with, until it has been stopped.
type cohort struct {
	*holding
	shelf    *shelf
	writer   *writer
	follower *rangefollow.Follower

	// level is set from a mark until a reset: no image or long tail is under way.
	level atomic.Bool
	stop  context.CancelFunc
	// stopped is closed once the writer is, with closeErr.
	stopped  chan struct{}
	closeErr error
}

func (s *Set) startCohort(h *holding) (*cohort, error) {
	follower, err := rangefollow.NewFollower(s.source, h.spans[0], rangefollow.Options{
		MoreSpans: h.spans[1:], From: h.state.Cursor, Positions: h.positions,
		Staged: true, Name: s.opts.Name, Logger: s.opts.Logger,
	})
	if err != nil {
		return nil, err
	}
	keys, err := s.depot.snapshot()
	if err != nil {
		return nil, err
	}
	c := &cohort{holding: h, follower: follower, stopped: make(chan struct{})}
	c.shelf = newShelf(contents{state: h.state, positions: h.positions, snapshot: keys})
	c.writer = newWriter(h.storage, c.shelf, h.state, nil)

	ctx, stop := context.WithCancel(s.life)
	c.stop = stop
	s.loop.Go(func() {
		defer close(c.stopped)
		err := follower.Run(ctx, rangefollow.SinkFunc(func(events []rangefollow.Event) error { return c.apply(events, s.work.Raise) }))
		if ctx.Err() == nil {
			s.fail(err)
		}
		c.closeErr = c.writer.close()
	})
	return c, nil
}

// apply is the cohort's Sink. It calls levelled when that has come about.
func (c *cohort) apply(events []rangefollow.Event, levelled func()) error {
	if err := c.writer.Apply(events); err != nil {
		return err
	}
	if events[len(events)-1].Partial {
		c.level.Store(false)
	} else if !c.level.Load() && slices.ContainsFunc(events, func(e rangefollow.Event) bool { return e.Kind == rangefollow.KindMark }) {
		if err := c.writer.settle(); err != nil {
			return err
		}
		c.level.Store(true)
		levelled()
	}
	return nil
}

// show returns once the cohort can be read at lsn or later.
func (c *cohort) show(ctx context.Context, lsn uint64) error {
	for c.shelf.lsn() < lsn {
		// Below its floor, the cohort shows nothing even if it has passed lsn.
		next := max(lsn, c.shelf.cursor().LSN+1)
		if c.shelf.lsn() >= lsn {
			break
		}
		if err := c.follower.WaitFor(ctx, next); err != nil {
			return err
		}
		if err := c.writer.settle(); err != nil {
			return err
		}
	}
	return nil
}

// wait returns once the cohort has stopped, and brings its holding up to date.
func (c *cohort) wait() error {
	<-c.stopped
	c.state.Cursor, c.positions = c.shelf.describe()
	return c.closeErr
}
