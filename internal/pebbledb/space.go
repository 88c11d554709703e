package pebbledb

import (
	"errors"
	"fmt"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	// spaceRetry is how often a write that found the disk full is tried again.
	spaceRetry = 250 * time.Millisecond
	// spaceToOpen is the least that Open needs for its new manifest.
	spaceToOpen = 1 << 20
	// A disk is nearly full with less than 1/reserveShare of it free, or
	// maxReserve. That is room for a flush and a compaction.
	reserveShare = 8
	maxReserve   = 256 << 20
)

// IsDiskFull reports whether err would pass if space were freed.
func IsDiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// Shortage says why the database should be given no more data for now: its disk
// is nearly full, or has just failed a flush or compaction. Otherwise it is nil.
func (db *DB) Shortage() error {
	if err := db.recentTrouble(); err != nil {
		return fmt.Errorf("storage cannot write: %w", err)
	}
	usage, err := vfs.Default.GetDiskUsage(db.opts.Dir)
	if reserve := min(usage.TotalBytes/reserveShare, maxReserve); err == nil && usage.AvailBytes < reserve {
		return fmt.Errorf("the disk has less than %d MiB free: %w", reserve>>20, syscall.ENOSPC)
	}
	return nil
}

func checkSpaceToOpen(dir string) error {
	if usage, err := vfs.Default.GetDiskUsage(dir); err == nil && usage.TotalBytes > 0 && usage.AvailBytes < spaceToOpen {
		return fmt.Errorf("open %s: %w", dir, syscall.ENOSPC)
	}
	return nil
}

// patientFS lets Pebble outlast a full disk. A table that does not fit fails,
// which frees its space, but only after a pause, since Pebble tries again at
// once. Any other write waits for room, since Pebble would treat it as fatal.
type patientFS struct {
	vfs.FS
	faults *faults
	// opened is set after Open, which has a caller to report to instead.
	opened atomic.Bool
	// discarding drops all writes to a database that is about to be deleted. A
	// stalled commit would otherwise keep it open, and the disk full, for ever.
	discarding atomic.Bool
}

// again reports whether a write to a file should be repeated after err.
func (fs *patientFS) again(name string, err error) bool {
	if !IsDiskFull(err) || !fs.opened.Load() {
		return false
	}
	fs.faults.backgroundError(err)
	time.Sleep(spaceRetry)
	return filepath.Ext(name) != ".sst"
}

func (fs *patientFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	for {
		file, err := fs.FS.Create(name, category)
		if err == nil {
			return patientFile{file, fs, name}, nil
		}
		if !fs.again(name, err) {
			return nil, err
		}
	}
}

func (fs *patientFS) Unwrap() vfs.FS { return fs.FS }

// patientFile repeats no sync: after a failed one the kernel may have dropped the data.
type patientFile struct {
	vfs.File
	fs   *patientFS
	name string
}

func (f patientFile) Write(p []byte) (written int, err error) {
	for !f.fs.discarding.Load() {
		n, err := f.File.Write(p[written:])
		if written += n; !f.fs.again(f.name, err) {
			return written, err
		}
	}
	return len(p), nil
}
