package pebbledb_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"github.com/rangestore/rangestore/internal/pebbledb"
	"github.com/rangestore/rangestore/kv"
)

func TestCheckFilesFindsDamageThatTheCacheHides(t *testing.T) {
	flip := func(text string) func(string, []byte) error {
		return func(path string, data []byte) error {
			data[bytes.Index(data, []byte(text))] ^= 1
			return os.WriteFile(path, data, 0o600)
		}
	}
	versioned := *pebble.DefaultComparer
	versioned.Split = func(key []byte) int { return min(len(key), 1) }
	for name, damage := range map[string]func(path string, data []byte) error{
		"a data block":  flip("NEWEST"),
		"a value block": flip("earlier"),
		"a cut file":    func(path string, data []byte) error { return os.Truncate(path, int64(len(data)/2)) },
		"an empty file": func(path string, _ []byte) error { return os.Truncate(path, 0) },
		"a lost file":   func(path string, _ []byte) error { return os.Remove(path) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			db, err := pebbledb.Open(pebbledb.Options{Dir: dir, Comparer: &versioned, CacheSize: 64 << 20})
			check(t, err)
			defer func() { check(t, db.Close()) }()
			set(t, db, "k1", []byte("the NEWEST"))
			set(t, db, "k2", []byte("an earlier one"))
			check(t, db.Flush())
			snapshot, err := db.Snapshot()
			check(t, err)
			check(t, snapshot.Use(func(r pebble.Reader) error { _, err := sizes(r); return err }))
			check(t, snapshot.CheckFiles(t.Context()))

			tables, err := filepath.Glob(filepath.Join(dir, "*.sst"))
			check(t, err)
			data, err := os.ReadFile(tables[0])
			check(t, err)
			check(t, damage(tables[0], data))
			err = snapshot.CheckFiles(t.Context())
			if !errors.Is(err, kv.ErrDamaged) || !errors.Is(db.Err(), kv.ErrDamaged) || !strings.Contains(err.Error(), tables[0]) {
				t.Fatalf("got %v and Err %v, want damage that names the file", err, db.Err())
			}
		})
	}
}

func TestCheckFilesPassesOverTablesThatAreCompactedAway(t *testing.T) {
	db := open(t, t.TempDir())
	snapshot, err := db.Snapshot()
	check(t, err)
	var checking sync.WaitGroup
	defer checking.Wait()
	done := make(chan struct{})
	defer close(done)
	checking.Go(func() {
		for {
			select {
			case <-done:
				return
			default:
			}
			if err := snapshot.CheckFiles(t.Context()); err != nil {
				t.Error(err)
				return
			}
		}
	})
	for range 30 {
		set(t, db, "k", make([]byte, 1<<20))
		check(t, db.Use(func(p *pebble.DB) error { return p.Compact(t.Context(), []byte("a"), []byte("z"), false) }))
	}
}
