package store

import (
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/rangestore/rangestore/store/internal/node"
	"github.com/rangestore/rangestore/store/internal/nodedir"
)

// maxBase leaves the counters that go on from a base room never to overflow.
const maxBase = 1 << 62

// ErrReopen is what [Store.Err] matches if the node found a later timeline before
// it had received anything of its own. Its directory is then a new node's: close
// the store and open it again, and it joins that timeline.
var ErrReopen = errors.New("this node holds nothing, and starts afresh under a new id")

// TimelineOptions configures [Restore] and [Recover].
type TimelineOptions struct {
	// Base is the least LSN at which the new timeline may begin. The default is
	// the Unix time in microseconds, which is above all that the old one can have
	// handed out unless a clock was wrong. Then give one that is.
	Base uint64
	// Logger takes the storage's logging. The default is silent.
	Logger hclog.Logger

	_ [0]func() // not comparable, so that fields of any type can be added
}

// NewTimeline describes what [Restore] or [Recover] has made.
type NewTimeline struct {
	StoreID string
	// Timeline is the new base: LSNs, terms, epochs and ids go on from it.
	Timeline uint64
	// OldTimeline is the timeline that was left. Its writes through OldLSN are
	// kept, and any later ones are lost. OldTime is its leader's clock then. Both
	// are zero if this call only finished a recovery that had got past them.
	OldTimeline, OldLSN uint64
	OldTime             time.Time
	// Replayed counts the log entries that a recovery applied. Some may never
	// have been committed.
	Replayed uint64
}

func (o *TimelineOptions) prepare(dir string) error {
	if o.Logger == nil {
		o.Logger = hclog.NewNullLogger()
	}
	switch {
	case dir == "":
		return invalid(errors.New("a node needs a directory"))
	case o.Base > maxBase:
		return invalid(fmt.Errorf("the base is %d, at most %d", o.Base, uint64(maxBase)))
	}
	return nil
}

// begin moves the state to a new timeline, and then the rest of the node.
func (t *NewTimeline) begin(s node.Stopped, d *nodedir.Dir, base uint64) error {
	if old := s.Meta(); old.Timeline == t.OldTimeline {
		t.OldLSN, t.OldTime = old.Lsn, time.UnixMicro(old.TimeUnixMicro)
	}
	now := uint64(max(time.Now().UnixMicro(), 0))
	if err := s.BeginTimeline(d.NodeID(), t.StoreID, max(base, now)); err != nil {
		return err
	}
	return t.finish(s, d)
}

// finish gives a state that is on its new timeline the log and identity to match.
func (t *NewTimeline) finish(s node.Stopped, d *nodedir.Dir) error {
	if err := s.ResetLog(); err != nil {
		return err
	}
	t.Timeline = s.Meta().Timeline
	return d.BeginTimeline(t.StoreID, t.Timeline)
}

// yield returns the error with which a node stops that has found a later
// timeline. If it holds nothing, its directory becomes a new node's.
func (s *Store) yield(path string, superseded error) error {
	keep := fmt.Errorf("%w; move this node's directory away, since it may hold writes that the new timeline lacks, "+
		"and start it again to join as a new member", superseded)
	if _, index := s.node.Group().LastEntry(); index > 0 {
		return keep
	}
	// Only a stopped node is sure to receive nothing more.
	if s.closeErr = s.closeParts(1); s.closeErr != nil {
		return keep
	}
	if held, err := node.Inspect(path); err != nil || held.RaftIndex+held.Unapplied > 0 {
		return errors.Join(keep, err)
	}
	if err := s.dir.Renew(); err != nil {
		return errors.Join(keep, err)
	}
	return fmt.Errorf("%w; %w", superseded, ErrReopen)
}
