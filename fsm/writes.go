package fsm

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// writeSet is what a batch has written and not yet committed.
//
// Pebble indexes a batch that can be read, and inserts its keys in the order given.
// Both cost more than a put's other work, and most batches are never read. So
// writes wait in a list until a read needs them, and reach Pebble in key order.
type writeSet struct {
	db      *pebble.DB
	indexed *pebble.Batch

	// waiting came after all that is in indexed. Its bytes are in arena.
	waiting []write
	arena   []byte
}

// write has its key at arena[start:middle], and its value at arena[middle:end].
type write struct {
	start, middle, end int
	deleted            bool
}

// reset begins a batch, with the memory of the last one unless that was large.
func (s *writeSet) reset(db *pebble.DB) {
	if cap(s.arena) > batchSize {
		s.waiting, s.arena = nil, nil
	}
	s.db, s.indexed, s.waiting, s.arena = db, db.NewIndexedBatch(), s.waiting[:0], s.arena[:0]
}

func (s *writeSet) add(key, value []byte, deleted bool) {
	start := len(s.arena)
	s.arena = append(append(s.arena, key...), value...)
	s.waiting = append(s.waiting, write{start, start + len(key), len(s.arena), deleted})
}

// index makes every write so far readable through s.indexed.
func (s *writeSet) index() error { return s.moveTo(s.indexed) }

func (s *writeSet) moveTo(batch *pebble.Batch) (err error) {
	// Of two writes to one key, the later must stay the later.
	slices.SortFunc(s.waiting, func(a, b write) int {
		return cmp.Or(bytes.Compare(s.arena[a.start:a.middle], s.arena[b.start:b.middle]), cmp.Compare(a.start, b.start))
	})
	for _, w := range s.waiting {
		if key := s.arena[w.start:w.middle]; w.deleted {
			err = cmp.Or(err, batch.Delete(key, nil))
		} else {
			err = cmp.Or(err, batch.Set(key, s.arena[w.middle:w.end], nil))
		}
	}
	s.waiting, s.arena = s.waiting[:0], s.arena[:0]
	return err
}

func (s *writeSet) commit() error {
	batch := s.db.NewBatch()
	err := cmp.Or(batch.Apply(s.indexed, nil), s.moveTo(batch))
	if err == nil {
		err = batch.Commit(pebble.NoSync)
	}
	return errors.Join(err, batch.Close())
}

func (s *writeSet) close() error { return s.indexed.Close() }
