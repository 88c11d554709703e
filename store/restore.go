package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/rangestore/rangestore/fsm"
	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/internal/node"
	"github.com/rangestore/rangestore/store/internal/nodedir"
)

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
