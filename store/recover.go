package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/internal/node"
	"github.com/rangestore/rangestore/store/internal/nodedir"
)

// Recover makes the stopped node in dir the first of a new timeline, after its
// cluster has lost its quorum for good. It keeps all that the node's Raft log
// holds, committed or not; writes that reached only other members are lost.
// [kv.Status] names the best survivor. Otherwise it is like [Restore].
//
// Once begun, a recovery cannot be undone. If it is interrupted, the next
// Recover or [Open] finishes it.
func Recover(ctx context.Context, dir string, opts TimelineOptions) (_ NewTimeline, err error) {
	if err := opts.prepare(dir); err != nil {
		return NewTimeline{}, err
	}
	d, err := nodedir.Open(dir)
	if err != nil {
		return NewTimeline{}, err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	return recoverNode(ctx, d, dir, opts)
}

func recoverNode(ctx context.Context, d *nodedir.Dir, path string, opts TimelineOptions) (NewTimeline, error) {
	var made NewTimeline
	if made.StoreID, made.OldTimeline = d.Store(); made.StoreID == "" {
		return NewTimeline{}, invalid(fmt.Errorf("%s is not the directory of a node that has joined a store", path))
	}
	base, resumed := d.Recovering()
	base = max(base, opts.Base)
	err := node.WithStopped(path, opts.Logger, func(s node.Stopped) (err error) {
		if resumed && s.Meta().Timeline > made.OldTimeline {
			if s.Meta().Timeline >= base {
				return made.finish(s, d)
			}
			return made.begin(s, d, base) // the old log is spent, and may be gone
		}
		if err := s.CheckLog(ctx); err != nil {
			return err
		}
		if err := d.BeginRecovery(base); err != nil {
			return err
		}
		if made.Replayed, err = s.ApplyLog(ctx); err != nil {
			return fmt.Errorf("the recovery is unfinished, and goes on at the next recover or start: %w", err)
		}
		return made.begin(s, d, base)
	})
	if err != nil {
		return NewTimeline{}, err
	}
	return made, nil
}

// recoveryDue reports whether the node must be recovered before it starts, and
// refuses a directory that cannot start at all.
func (s *Store) recoveryDue(opts Options) (bool, error) {
	_, timeline := s.dir.Store()
	_, unfinished := s.dir.Recovering()
	switch {
	case s.dir.Restoring():
		return false, fmt.Errorf("%w: a restore into directory %s was interrupted; run it again", kv.ErrDamaged, opts.Dir)
	case unfinished || opts.Recover == Survivor{}:
		return unfinished, nil
	case opts.Recover.ID != s.ID():
		s.log.Info("not recovering: the survivor is another node", "survivor", opts.Recover.ID, "id", s.ID())
	case opts.Recover.Timeline > timeline:
		return false, invalid(fmt.Errorf("the node cannot leave timeline %d, since directory %s is on timeline %d", opts.Recover.Timeline, opts.Dir, timeline))
	case opts.Recover.Timeline < timeline:
		s.log.Info("not recovering: the node is on a later timeline", "leave", opts.Recover.Timeline, "timeline", timeline)
	default:
		return true, nil
	}
	return false, nil
}

// recoverAtStart carries out what recoveryDue has found.
func (s *Store) recoverAtStart(path string) error {
	made, err := recoverNode(context.Background(), s.dir, path, TimelineOptions{Logger: s.log})
	if err == nil {
		s.log.Warn("recovered on a new timeline, without the writes that only other members held; move their directories away",
			"timeline", made.Timeline, "old_timeline", made.OldTimeline, "kept_through_lsn", made.OldLSN, "replayed", made.Replayed)
	}
	return err
}
