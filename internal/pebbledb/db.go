// Package pebbledb opens Pebble so that it is safe inside someone else's
// process. Left alone, Pebble exits on a fatal error, panics when used after
// Close, and waits for ever on a full disk.
package pebbledb

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/go-hclog"

	"github.com/rangestore/rangestore/kv"
)

// Options configures [Open].
type Options struct {
	Dir    string
	Logger hclog.Logger
	// Comparer is nil for plain byte order. Another must order as bytes do.
	Comparer *pebble.Comparer
	// Collectors note properties of each block and table, for iterators to filter by.
	Collectors []func() pebble.BlockPropertyCollector
	// WAL turns the write-ahead log on. Without it commits must pass
	// pebble.NoSync, and a crash goes back to the last flush.
	WAL bool
	// ReadOnly and MustExist both refuse a directory without a database, with
	// pebble.ErrDBDoesNotExist.
	ReadOnly, MustExist bool
	// CacheSize and MemTableSize are in bytes. Zero takes Pebble's small defaults.
	CacheSize, MemTableSize int64

	// scratch databases are read only once, so their writes need not wait for compactions.
	scratch bool
}

// DB is a Pebble database that counts its users.
type DB struct {
	opts    Options
	options *pebble.Options
	pebble  *pebble.DB
	fs      *patientFS
	*faults

	mu        sync.Mutex
	closed    bool
	users     sync.WaitGroup // added to under mu, while not closed
	snapshots map[*Snapshot]struct{}
}

// Open opens or creates a database. Damage is reported as [kv.ErrDamaged].
func Open(opts Options) (*DB, error) {
	if opts.Logger == nil {
		opts.Logger = hclog.NewNullLogger()
	}
	db := &DB{opts: opts, faults: newFaults(opts.Logger), snapshots: map[*Snapshot]struct{}{}}
	// Pebble's default file system watches the disk on a goroutine that a failed Open leaks.
	db.fs = &patientFS{FS: vfs.Default, faults: db.faults}
	db.options = &pebble.Options{
		FS:               db.fs,
		Comparer:         opts.Comparer,
		DisableWAL:       !opts.WAL,
		ReadOnly:         opts.ReadOnly,
		ErrorIfNotExists: opts.MustExist,
		// Pebble takes the memtables, one in use and one kept for reuse, out of the cache.
		CacheSize:                   opts.CacheSize + 2*opts.MemTableSize,
		MemTableSize:                uint64(opts.MemTableSize),
		MemTableStopWritesThreshold: 3,
		// Every flush spans the key space, so each compaction out of L0 rewrites the
		// whole next level. Gathering more flushes first does that less often.
		L0CompactionThreshold:   16,
		L0StopWritesThreshold:   48,
		LBaseMaxBytes:           256 << 20,
		BlockPropertyCollectors: opts.Collectors,
		// Pinned, so that upgrading Pebble does not change the files by itself.
		FormatMajorVersion: pebble.FormatValueSeparation,
		Logger:             db.faults,
		EventListener:      db.listener(),
	}
	// The default scheduler wakes ten times a second in case more compactions may
	// run at once. Here that is always one, and each starts the next as it ends.
	db.options.Experimental.CompactionScheduler = pebble.NewConcurrencyLimitSchedulerWithNoPeriodicGrantingForTest()
	db.options.TargetFileSizes[0] = 8 << 20
	db.options.Levels[0] = pebble.LevelOptions{BlockSize: 8 << 10, FilterPolicy: bloom.FilterPolicy(10)}
	if opts.scratch {
		db.options.L0StopWritesThreshold = math.MaxInt32
	}
	db.options.EnsureDefaults()

	if err := checkSpaceToOpen(opts.Dir); err != nil && !opts.ReadOnly {
		return nil, err
	}
	err := db.unlessWedged(context.Background(), func() (err error) {
		db.pebble, err = pebble.Open(opts.Dir, db.options)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", opts.Dir, db.classifyOpen(err))
	}
	db.fs.opened.Store(true)
	if !opts.ReadOnly {
		if err := os.RemoveAll(db.stagingDir()); err != nil {
			return nil, errors.Join(err, db.Close())
		}
	}
	return db, nil
}

// Use runs f, and keeps the database open until it returns. F must close its
// iterators, and must not wait for anything but the disk. After Close, Use
// returns [kv.ErrClosed].
func (db *DB) Use(f func(*pebble.DB) error) error {
	db.mu.Lock()
	if db.closed {
		db.mu.Unlock()
		return kv.ErrClosed
	}
	db.users.Add(1)
	db.mu.Unlock()
	defer db.users.Done()

	if err := db.Err(); err != nil {
		return err
	}
	return classify(f(db.pebble))
}

// Flush makes every earlier commit durable, or fails if the disk does.
func (db *DB) Flush() error {
	return db.Use(db.flush)
}

func (db *DB) flush(p *pebble.DB) error {
	trouble := db.nextTrouble()
	flushed, err := p.AsyncFlush()
	if err != nil {
		return err
	}
	select {
	case <-flushed:
		return nil
	case <-trouble.Done():
		return fmt.Errorf("flush %s: %w", db.opts.Dir, context.Cause(trouble))
	}
}

// Close waits for users, closes the snapshots that are left, and flushes what
// has no log. It returns even if the disk has stopped taking writes; the files
// then stay open until it takes them again.
func (db *DB) Close() error {
	db.mu.Lock()
	wasClosed := db.closed
	db.closed = true
	db.mu.Unlock()
	if wasClosed {
		return nil
	}
	return db.unlessWedged(db.nextTrouble(), func() error {
		db.users.Wait()
		var errs []error
		for snapshot := range db.snapshots {
			errs = append(errs, snapshot.pebble.Close())
		}
		if !db.opts.WAL && !db.opts.ReadOnly && db.Err() == nil {
			errs = append(errs, db.flush(db.pebble))
		}
		return errors.Join(append(errs, db.pebble.Close())...)
	})
}

func (db *DB) stagingDir() string {
	return filepath.Join(db.opts.Dir, "staging")
}

// classifyOpen finds damage by ruling out the rest. Pebble does not mark a file
// that is missing or has the wrong size.
func (db *DB) classifyOpen(err error) error {
	errno, fromSystem := errors.AsType[syscall.Errno](err)
	if fromSystem && errno != syscall.ENOENT || errors.Is(err, pebble.ErrDBDoesNotExist) || db.Err() != nil {
		return err
	}
	if lock, lockErr := pebble.LockDirectory(db.opts.Dir, vfs.Default); lockErr != nil || lock.Close() != nil {
		return err
	}
	return fmt.Errorf("%w: %w", kv.ErrDamaged, err)
}

func classify(err error) error {
	if err != nil && pebble.IsCorruptionError(err) && !errors.Is(err, kv.ErrDamaged) {
		return fmt.Errorf("%w: %w", kv.ErrDamaged, err)
	}
	return err
}
