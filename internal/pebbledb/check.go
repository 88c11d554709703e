package pebbledb

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/block"
	"github.com/cockroachdb/pebble/v2/sstable/block/blockkind"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/rangestore/rangestore/kv"
)

// CheckFiles validates the checksums of the tables that now hold the snapshot's
// database. It reads the files themselves, since Pebble's cache hides damage
// from an ordinary read. Damage fails the database, as it does in any read.
func (s *Snapshot) CheckFiles(ctx context.Context) error {
	db := s.db
	tables, err := db.liveTables()
	if err != nil {
		return err
	}
	for _, path := range slices.Sorted(maps.Keys(tables)) {
		if err := ctx.Err(); err != nil {
			return err
		}
		err := checkTable(ctx, path, db.options.MakeReaderOptions())
		missing := errors.Is(err, fs.ErrNotExist)
		if missing {
			live, err := db.liveTables()
			if err != nil {
				return err
			}
			if !live[path] {
				continue // it was compacted away
			}
		}
		if missing || pebble.IsCorruptionError(err) {
			db.Fail(fmt.Errorf("%w: %s: %w", kv.ErrDamaged, path, err))
			return db.Err()
		}
		if err != nil {
			return fmt.Errorf("check %s: %w", path, err)
		}
	}
	return nil
}

// liveTables returns a set of paths. Virtual tables may share a file.
func (db *DB) liveTables() (map[string]bool, error) {
	paths := map[string]bool{}
	err := db.Use(func(p *pebble.DB) error {
		levels, err := p.SSTables()
		for _, table := range slices.Concat(levels...) {
			paths[filepath.Join(db.opts.Dir, table.BackingSSTNum.String()+".sst")] = true
		}
		return err
	})
	return paths, err
}

func checkTable(ctx context.Context, path string, options sstable.ReaderOptions) error {
	file, err := vfs.Default.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // it was only read
	readable, err := sstable.NewSimpleReadable(file)
	if err != nil {
		return err
	}
	table, err := sstable.NewReader(ctx, readable, options)
	if err != nil {
		return err
	}
	return checkBlocks(ctx, table)
}

// checkBlocks also reads the blocks with a key's older values, which Pebble's
// own validation leaves out.
func checkBlocks(ctx context.Context, table *sstable.Reader) error {
	if err := table.ValidateBlockChecksums(); err != nil {
		return err
	}
	layout, err := table.Layout() // which reads the index of the value blocks
	if err != nil {
		return err
	}
	noMetadata := func(*block.Metadata, []byte) error { return nil }
	for _, handle := range layout.ValueBlock {
		buffer, err := table.BlockReader().Read(ctx, block.NoReadEnv, nil, handle, blockkind.SSTableValue, noMetadata)
		if err != nil {
			return err
		}
		buffer.Release()
	}
	return nil
}
