package pebbledb

import (
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/rangestore/rangestore/kv"
)

// Snapshot is the database as of one moment. It holds disk space but no memory,
// and may be used and closed after the database is.
type Snapshot struct {
	db     *DB
	pebble *pebble.Snapshot

	mu     sync.RWMutex
	closed bool
}

// Snapshot returns the database as it is now.
func (db *DB) Snapshot() (*Snapshot, error) {
	s := &Snapshot{db: db}
	err := db.Use(func(p *pebble.DB) error {
		s.pebble = p.NewSnapshot()
		db.mu.Lock()
		defer db.mu.Unlock()
		db.snapshots[s] = struct{}{}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Use is [DB.Use] for the snapshot. F must not use the snapshot again.
func (s *Snapshot) Use(f func(pebble.Reader) error) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.closed {
		return kv.ErrClosed
	}
	return s.db.Use(func(*pebble.DB) error { return f(s.pebble) })
}

// Close waits for the snapshot's users and releases it.
func (s *Snapshot) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	s.closed = true
	// If the database is closed or has failed, its Close takes the snapshot.
	_ = s.db.Use(func(*pebble.DB) error {
		s.db.mu.Lock()
		delete(s.db.snapshots, s)
		s.db.mu.Unlock()
		return s.pebble.Close()
	})
}
