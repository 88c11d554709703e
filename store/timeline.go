package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/rangestore/rangestore/fsm"
	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/kv"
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

// Restore makes dir the first node of a new timeline, with the keys, ranges and
// tokens of the backup in file. Sessions end, with their keys and leases. The
// node serves as soon as it is opened, and the others join it empty.
//
// The whole file is checked first: one that is cut or altered gives
// [kv.ErrDamaged], and nothing is written. Dir must be absent or empty. If the
// process dies, [Open] refuses dir until Restore has run again.
func Restore(ctx context.Context, file, dir string, opts TimelineOptions) (_ NewTimeline, err error) {
	if err := opts.prepare(dir); err != nil {
		return NewTimeline{}, err
	}
	d, err := nodedir.Open(dir)
	if err != nil {
		return NewTimeline{}, err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	if err := d.CheckVacant(); err != nil {
		return NewTimeline{}, err
	}
	backup, err := os.Open(file)
	if err != nil {
		return NewTimeline{}, err
	}
	defer func() { err = errors.Join(err, backup.Close()) }()
	if _, err := fsm.CheckBackup(hidden.Key{}, cancellable{ctx, backup}); err != nil {
		return NewTimeline{}, backupError(ctx, file, err)
	}
	if _, err := backup.Seek(0, io.SeekStart); err != nil {
		return NewTimeline{}, fmt.Errorf("a backup is read twice, so it must be a regular file: %w", err)
	}

	if err := d.BeginRestore(); err != nil {
		return NewTimeline{}, err
	}
	var made NewTimeline
	err = node.WithStopped(dir, opts.Logger, func(s node.Stopped) error {
		if err := s.Restore(cancellable{ctx, backup}); err != nil {
			return backupError(ctx, file, err)
		}
		made.StoreID, made.OldTimeline = s.Meta().StoreId, s.Meta().Timeline
		return made.begin(s, d, opts.Base)
	})
	if err != nil {
		return NewTimeline{}, errors.Join(err, d.AbandonRestore())
	}
	return made, nil
}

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

// inspectBackup checks the backup in file, and describes it.
func inspectBackup(file string) (_ kv.Manifest, err error) {
	backup, err := os.Open(file)
	if err != nil {
		return kv.Manifest{}, err
	}
	defer func() { err = errors.Join(err, backup.Close()) }()
	manifest, err := fsm.CheckBackup(hidden.Key{}, backup)
	if err != nil {
		return kv.Manifest{}, fmt.Errorf("%s: %w", file, err)
	}
	return manifest, nil
}

// backupError keeps an interrupted read from being blamed on the file.
func backupError(ctx context.Context, file string, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return fmt.Errorf("%s: %w", file, err)
}

type cancellable struct {
	ctx context.Context
	io.Reader
}

func (c cancellable) Read(into []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.Reader.Read(into)
}
