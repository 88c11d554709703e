package pebbledb

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/rangestore/rangestore/kv"
)

// tableSize is how many bytes of keys and values go into one ingested table.
const tableSize = 32 << 20

// writeTables turns a scratch database into tables that one ingest can take.
// Those must not overlap, so each carries the part of the clears that lies
// between its first key and the next table's. Within an ingest, a range
// deletion hides only older keys.
func writeTables(dir string, options sstable.WriterOptions, scratch *pebble.DB, clears []kv.Span) (err error) {
	slices.SortFunc(clears, func(a, b kv.Span) int { return bytes.Compare(a.Start, b.Start) })
	iter, err := scratch.NewIter(nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, iter.Close()) }()

	var bounds kv.Span
	iter.First()
	for n := 0; n == 0 || iter.Valid(); n++ {
		file, err := vfs.Default.Create(filepath.Join(dir, fmt.Sprintf("%06d.sst", n)), vfs.WriteCategoryUnspecified)
		if err != nil {
			return err
		}
		table := sstable.NewWriter(objstorageprovider.NewFileWritable(file), options)
		err = copyStaged(table, iter)
		bounds = kv.Span{Start: bounds.End}
		if iter.Valid() {
			bounds.End = bytes.Clone(iter.Key())
		}
		for _, span := range clears {
			if part := span.Intersect(bounds); err == nil && span.Overlaps(bounds) {
				err = table.DeleteRange(part.Start, part.End)
			}
		}
		if err := errors.Join(err, table.Close()); err != nil {
			return err
		}
	}
	return nil
}

func copyStaged(table *sstable.Writer, iter *pebble.Iterator) error {
	for size := 0; size < tableSize && iter.Valid(); iter.Next() {
		staged, err := iter.ValueAndErr()
		if err != nil {
			return err
		}
		if staged[0] == stagedSet {
			err = table.Set(iter.Key(), staged[1:])
		} else {
			err = table.Delete(iter.Key())
		}
		if err != nil {
			return err
		}
		size += len(iter.Key()) + len(staged)
	}
	return iter.Error()
}

func listTables(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	tables := make([]string, len(entries))
	for i, entry := range entries {
		tables[i] = filepath.Join(dir, entry.Name())
	}
	return tables, err
}
