package fsm

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/go-hclog"

	"github.com/rangestore/rangestore/internal/access"
	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/internal/pebbledb"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
)

const (
	blockCacheSize = 40 << 20
	memTableSize   = 32 << 20
)

// Machine is one member's state.
type Machine struct {
	db *pebbledb.DB

	// writing is held to change state, and to publish it.
	writing sync.Mutex
	state   *state

	mu       sync.Mutex
	current  *frozen // holds one reference
	watchers map[*Watcher]struct{}
	watched  atomic.Bool // there are watchers

	pins     pins
	refusals refusals
}

// state is what applying an entry needs in memory. Between batches, all of it is
// also on disk.
type state struct {
	meta     *statepb.Meta
	ranges   table
	sessions map[uint64]*statepb.Session
	memory   *memory
	tokens   *access.Table
	heads    headCache
	hot      *hotCache
	recent   *recent
	writes   writeSet // of the batch under way
}

func newState() *state {
	return &state{
		meta: new(statepb.Meta), ranges: newTable(), sessions: map[uint64]*statepb.Session{},
		memory: newMemory(), tokens: access.NewTable(nil),
	}
}

// Open opens the state in dir, or creates that of a new store. It reads the
// ranges, sessions and request memory, but no keys and no history.
func Open(_ hidden.Key, dir string, log hclog.Logger) (*Machine, error) {
	db, err := pebbledb.Open(pebbledb.Options{
		Dir: dir, Logger: log, Comparer: newComparer(), CacheSize: blockCacheSize, MemTableSize: memTableSize,
		Collectors: []func() pebble.BlockPropertyCollector{newLSNCollector},
	})
	if err != nil {
		return nil, err
	}
	m := &Machine{db: db, watchers: map[*Watcher]struct{}{}}
	if err := m.load(); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", dir, err), db.Close())
	}
	return m, nil
}

// load reads the state from disk and publishes it.
func (m *Machine) load() error {
	s := newState()
	s.hot, s.recent = newHotCache(), newRecent()
	err := m.db.Use(func(db *pebble.DB) error {
		r := &reader{source: db}
		s.read(r)
		if err := r.close(); err != nil || s.meta.Version != 0 {
			return err
		}
		return newBatch(s, db).genesis()
	})
	if err != nil {
		return err
	}
	m.state = s
	return m.publish([]kv.Span{{}})
}

func (s *state) read(r *reader) {
	if !r.load(stateKey(spaceMeta), s.meta) {
		return
	}
	if err := checkVersion("the stored state", s.meta.Version); err != nil {
		r.fail(err)
		return
	}
	s.ranges = readRanges(r, s.meta.Lsn)
	for key, data := range r.entries(spaceSpan(spaceSessions)) {
		if session := new(statepb.Session); r.decode(data, session) {
			s.sessions[keyNumber(key, 0)] = session
		}
	}
	s.memory.read(r)
	s.tokens = readTokens(r)
}

func checkVersion(what string, version uint32) error {
	if version > formatVersion {
		return fmt.Errorf("%w: %s has format version %d, and this build knows up to %d",
			kv.ErrVersion, what, version, formatVersion)
	}
	return nil
}

// Flush makes everything applied so far survive a crash.
func (m *Machine) Flush() error { return m.db.Flush() }

// DurableIndex returns the last Raft entry that a crash would not undo.
func (m *Machine) DurableIndex() (uint64, error) {
	meta := new(statepb.Meta)
	err := m.db.Use(func(db *pebble.DB) error {
		r := new(reader)
		r.iter, r.err = db.NewIter(&pebble.IterOptions{OnlyReadGuaranteedDurable: true})
		r.load(stateKey(spaceMeta), meta)
		return r.close()
	})
	return meta.RaftIndex, err
}

// Meta returns the store's own state as of the last commit. It must not be changed.
func (m *Machine) Meta() *statepb.Meta {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.current.meta
}

// WaitForIndex returns once the Raft entry at index has been applied.
func (m *Machine) WaitForIndex(ctx context.Context, index uint64) error {
	for {
		m.mu.Lock()
		current := m.current
		m.mu.Unlock()
		if current.meta.RaftIndex >= index {
			return nil
		}
		select {
		case <-current.replaced:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Shortage says why the disk should be given no more data for now, or is nil.
func (m *Machine) Shortage() error { return m.db.Shortage() }

// Failed is closed when the storage has met damage or a fatal error.
func (m *Machine) Failed() <-chan struct{} { return m.db.Failed() }

// Err says why the storage failed, or is nil.
func (m *Machine) Err() error { return m.db.Err() }

// Close flushes the state. Views that are still open fail from then on.
func (m *Machine) Close() error {
	defer m.pins.close()
	return m.db.Close()
}
