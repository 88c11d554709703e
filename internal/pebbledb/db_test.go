package pebbledb_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"github.com/rangestore/rangestore/internal/pebbledb"
	"github.com/rangestore/rangestore/kv"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string) *pebbledb.DB {
	t.Helper()
	db, err := pebbledb.Open(pebbledb.Options{Dir: dir})
	check(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func set(t *testing.T, db *pebbledb.DB, key string, value []byte) {
	t.Helper()
	check(t, db.Use(func(p *pebble.DB) error { return p.Set([]byte(key), value, pebble.NoSync) }))
}

// sizes returns the length of every value.
func sizes(r pebble.Reader) (map[string]int, error) {
	iter, err := r.NewIter(nil)
	if err != nil {
		return nil, err
	}
	found := map[string]int{}
	for iter.First(); iter.Valid(); iter.Next() {
		found[string(iter.Key())] = len(iter.Value())
	}
	return found, iter.Close()
}

func TestStageAppearsWholeAcrossTables(t *testing.T) {
	dir := t.TempDir()
	db := open(t, dir)
	before, want := map[string]int{}, map[string]int{}
	for _, key := range []string{"a", "b", "k005x", "k035x", "k069x", "z"} {
		set(t, db, key, []byte("old"))
		before[key] = 3
	}
	want["a"], want["z"] = 3, 3
	old, err := db.Snapshot()
	check(t, err)

	stage, err := db.NewStage()
	check(t, err)
	for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(70) { // three tables' worth
		key := fmt.Sprintf("k%03d", i)
		check(t, stage.Set([]byte(key), make([]byte, 1<<20+i)))
		want[key] = 1<<20 + i
	}
	stage.Clear([]byte("k"), []byte("l"))
	check(t, stage.Delete([]byte("b")))
	check(t, stage.Commit())
	check(t, stage.Close())

	check(t, old.Use(func(r pebble.Reader) error {
		got, err := sizes(r)
		if !maps.Equal(got, before) {
			t.Errorf("an older snapshot holds %v, want %v", got, before)
		}
		return err
	}))
	check(t, db.Close())
	check(t, open(t, dir).Use(func(p *pebble.DB) error {
		got, err := sizes(p)
		if !maps.Equal(got, want) {
			t.Errorf("the database holds %v, want %v", got, want)
		}
		return err
	}))
}

func TestUseAfterCloseIsAnError(t *testing.T) {
	db := open(t, t.TempDir())
	snapshot, err := db.Snapshot()
	check(t, err)
	check(t, db.Close())
	_, stageErr := db.NewStage()
	for _, err := range []error{db.Flush(), stageErr, snapshot.Use(func(pebble.Reader) error { return nil })} {
		if !errors.Is(err, kv.ErrClosed) {
			t.Errorf("got %v, want ErrClosed", err)
		}
	}
	snapshot.Close()
	check(t, db.Close())
}

func TestDamageFailsTheDatabaseAndNotTheProcess(t *testing.T) {
	dir := t.TempDir()
	db := open(t, dir)
	set(t, db, "key", []byte("a value to find"))
	check(t, db.Close())
	tables, err := filepath.Glob(filepath.Join(dir, "*.sst"))
	check(t, err)
	data, err := os.ReadFile(tables[0])
	check(t, err)
	data[bytes.Index(data, []byte("to find"))] ^= 1
	check(t, os.WriteFile(tables[0], data, 0o600))

	db = open(t, dir)
	err = db.Use(func(p *pebble.DB) error { _, err := sizes(p); return err })
	if !errors.Is(err, kv.ErrDamaged) || !errors.Is(db.Err(), kv.ErrDamaged) {
		t.Fatalf("read gave %v and Err %v, want ErrDamaged", err, db.Err())
	}
	<-db.Failed()
	check(t, db.Close())
}
