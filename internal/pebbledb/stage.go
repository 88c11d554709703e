package pebbledb

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2"

	"github.com/rangestore/rangestore/kv"
)

const (
	stageBatchSize    = 1 << 20
	stageMemTableSize = 16 << 20
)

// The first byte of a staged value says what to do with its key.
const (
	stagedDelete byte = iota
	stagedSet
)

// Stage gathers any amount of changes on disk, in any order, and then makes
// them appear in one durable step. A scratch database sorts them, so memory
// stays bounded. A crash before Commit has ended leaves no trace.
//
// A Stage is for one goroutine at a time, and must be closed.
type Stage struct {
	target  *DB
	dir     string
	scratch *DB
	pending pebble.Batch
	clears  []kv.Span
}

// NewStage starts an empty stage.
func (db *DB) NewStage() (*Stage, error) {
	s := &Stage{target: db}
	err := db.Use(func(*pebble.DB) (err error) {
		if err := os.MkdirAll(db.stagingDir(), 0o700); err != nil {
			return err
		}
		if s.dir, err = os.MkdirTemp(db.stagingDir(), ""); err != nil {
			return err
		}
		s.scratch, err = Open(Options{
			Dir: filepath.Join(s.dir, "scratch"), Logger: db.opts.Logger, MemTableSize: stageMemTableSize, scratch: true,
		})
		if err != nil {
			return errors.Join(err, os.RemoveAll(s.dir))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Clear removes what the database holds in [start, end), but nothing that is
// staged, whenever it was. End must not be empty, and the spans must not overlap.
func (s *Stage) Clear(start, end []byte) {
	s.clears = append(s.clears, kv.Span{Start: start, End: end})
}

// Set stages a copy of key and value. The last change to a key wins.
func (s *Stage) Set(key, value []byte) error {
	return s.add(key, stagedSet, value)
}

// Delete stages the removal of key.
func (s *Stage) Delete(key []byte) error {
	return s.add(key, stagedDelete, nil)
}

func (s *Stage) add(key []byte, action byte, value []byte) error {
	op := s.pending.SetDeferred(len(key), 1+len(value))
	copy(op.Key, key)
	op.Value[0] = action
	copy(op.Value[1:], value)
	if err := op.Finish(); err != nil {
		return err
	}
	if s.pending.Len() < stageBatchSize {
		return nil
	}
	return s.spill()
}

// spill moves the pending batch to the scratch database. A full disk would
// stall the commit, so it gives up at the first background error.
func (s *Stage) spill() error {
	scratch, encoded := s.scratch, s.pending.Repr()
	s.pending = pebble.Batch{}
	return scratch.unlessWedged(scratch.nextTrouble(), func() error {
		return scratch.Use(func(p *pebble.DB) error {
			batch := p.NewBatch()
			if err := batch.SetRepr(encoded); err != nil {
				return err
			}
			return batch.Commit(pebble.NoSync)
		})
	})
}

// Seal does the slow part of Commit ahead of time. Nothing may be staged after.
func (s *Stage) Seal() error {
	if s.scratch == nil {
		return nil
	}
	if err := s.spill(); err != nil {
		return err
	}
	err := s.target.Use(func(target *pebble.DB) error {
		options := s.target.options.MakeWriterOptions(0, target.TableFormat())
		return s.scratch.Use(func(scratch *pebble.DB) error {
			return writeTables(s.dir, options, scratch, s.clears)
		})
	})
	if err != nil {
		return err
	}
	return s.dropScratch()
}

// Commit applies the stage. The caller must not write to the staged keys
// meanwhile. After an error it may have been applied or not, but only whole.
func (s *Stage) Commit() error {
	if err := s.Seal(); err != nil {
		return err
	}
	return s.target.Use(func(p *pebble.DB) error {
		tables, err := listTables(s.dir)
		if err != nil || len(tables) == 0 {
			return err
		}
		// Without a log, an ingest is either durable ahead of older writes or
		// merely queued behind them. Flushing on both sides rules out each.
		if err := s.target.flush(p); err != nil {
			return err
		}
		if err := p.Ingest(context.Background(), tables); err != nil {
			return err
		}
		return s.target.flush(p)
	})
}

// Close removes the stage's files.
func (s *Stage) Close() error {
	return errors.Join(s.dropScratch(), os.RemoveAll(s.dir))
}

func (s *Stage) dropScratch() error {
	scratch := s.scratch
	if scratch == nil {
		return nil
	}
	s.scratch = nil
	scratch.fail(kv.ErrClosed) // so that Close does not flush
	scratch.fs.discarding.Store(true)
	return errors.Join(scratch.Close(), os.RemoveAll(scratch.opts.Dir))
}
