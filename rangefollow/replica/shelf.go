package replica

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rangestore/rangestore/rangefollow"
)

// edition is the copy as of one LSN, shared by its readers.
type edition struct {
	snapshot
	lsn uint64
	// users counts the readers, and the shelf while this is its latest.
	users atomic.Int64
}

func (e *edition) release() {
	if e.users.Add(-1) == 0 {
		e.close()
	}
}

// shelf is where the writer leaves the latest edition for readers. They never
// read storage directly, because Pebble shows a batch before it is synced, and
// a kill could then take back what was read.
type shelf struct {
	mu        sync.RWMutex
	latest    *edition
	state     state
	positions map[uint64]rangefollow.RangeStreamPosition
	// withdrawn, once set, is the answer to every read.
	withdrawn error
}

func newShelf(held contents) *shelf {
	s := &shelf{positions: map[uint64]rangefollow.RangeStreamPosition{}}
	for _, p := range held.positions {
		s.positions[p.RangeID] = p
	}
	s.publish(held.snapshot, held.state, nil)
	return s
}

func (s *shelf) publish(keys snapshot, now state, moves moves) {
	next := &edition{snapshot: keys, lsn: now.lsn()}
	next.users.Store(1)

	s.mu.Lock()
	old := s.latest
	s.latest, s.state = next, now
	for id, p := range moves {
		if p == nil {
			delete(s.positions, id)
		} else {
			s.positions[id] = *p
		}
	}
	s.mu.Unlock()
	if old != nil {
		old.release()
	}
}

// confirm notes that the latest edition lacked nothing at the given time.
func (s *shelf) confirm(at time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state.CurrentAt = at
}

func (s *shelf) withdraw(reason error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.withdrawn = cmp.Or(s.withdrawn, reason)
}

// borrow returns the latest edition, which the caller must release.
func (s *shelf) borrow() (*edition, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	switch {
	case s.withdrawn != nil:
		return nil, s.withdrawn
	case s.latest.lsn == 0:
		return nil, ErrNotReady
	}
	s.latest.users.Add(1)
	return s.latest, nil
}

func (s *shelf) err() error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.withdrawn
}

func (s *shelf) lsn() uint64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.latest.lsn
}

func (s *shelf) cursor() rangefollow.Cursor {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.state.Cursor
}

// retire lets go of the latest edition, once the writer is closed.
func (s *shelf) retire() {
	s.withdraw(errClosed)
	s.latest.release()
}

func (s *shelf) currentAt() time.Time {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.state.CurrentAt
}

func (s *shelf) describe() (rangefollow.Cursor, []rangefollow.RangeStreamPosition) {
	s.mu.RLock()
	cursor, positions := s.state.Cursor, slices.Collect(maps.Values(s.positions))
	s.mu.RUnlock()
	slices.SortFunc(positions, func(a, b rangefollow.RangeStreamPosition) int { return cmp.Compare(a.RangeID, b.RangeID) })
	return cursor, positions
}
