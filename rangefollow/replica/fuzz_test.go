package replica

import (
	"bytes"
	"errors"
	"reflect"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow"
)

func FuzzLabel(f *testing.F) {
	f.Add(encodeLabel(42))
	f.Add(encodeLabel(42)[:50])
	f.Add([]byte("rangestore replica format 2\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		commits, err := decodeLabel(text)
		if err == nil && !bytes.Equal(encodeLabel(commits), text) {
			t.Fatalf("%q passes for a label of %d commits", text, commits)
		}
		if err != nil && !errors.Is(err, kv.ErrDamaged) && !errors.Is(err, kv.ErrVersion) {
			t.Fatalf("unclassified error: %v", err)
		}
	})
}

func FuzzItem(f *testing.F) {
	f.Add(appendItem(nil, kv.Item{CreateLSN: 2, ModLSN: 1 << 63, Version: 300, Session: 4, Value: []byte("value")}))
	f.Add([]byte{1, 2, 3, 0x80})
	f.Fuzz(func(t *testing.T, stored []byte) {
		item, err := decodeItem([]byte("key"), stored)
		if err != nil {
			if !errors.Is(err, kv.ErrDamaged) {
				t.Fatalf("unclassified error: %v", err)
			}
			return
		}
		if again, err := decodeItem(item.Key, appendItem(nil, item)); err != nil || !reflect.DeepEqual(again, item) {
			t.Fatalf("%+v comes back as %+v, %v", item, again, err)
		}
	})
}

// FuzzContents loads a database with any span, cursor and position in it.
func FuzzContents(f *testing.F) {
	f.Add([]byte(`{"Start":"YQ==","End":"bg=="}`), numberedKey(tagState, 3)[1:],
		[]byte(`{"cursor":{"store_id":"s","timeline":1,"lsn":9},"current_at":"2026-01-02T03:04:05Z"}`), rangefollow.New(1, 9, 2, 2).EncodeJSON())
	f.Add([]byte(`null`), []byte{3}, []byte(`{"cursor":{"lsn":-1}}`), []byte(`{}`))
	db, err := pebble.Open("", &pebble.Options{FS: vfs.NewMem()})
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { _ = db.Close() })
	f.Fuzz(func(t *testing.T, span, commit, saved, position []byte) {
		stateKey := append([]byte{tagState}, commit...)
		err := errors.Join(
			db.Set([]byte{tagSpan}, span, pebble.NoSync),
			db.Set(stateKey, saved, pebble.NoSync),
			db.Set(numberedKey(tagPosition, 1), position, pebble.NoSync),
		)
		var held contents
		d := &disk{dir: &directory{commits: 3}}
		loaded := d.load(db, &held) == nil
		if err := errors.Join(err, db.Delete(stateKey, pebble.NoSync)); err != nil {
			t.Fatal(err)
		}
		if p, err := rangefollow.DecodeJSON(position); loaded && (err != nil || held.positions[0] != p || d.commits < 3) {
			t.Fatalf("loaded %+v at commit %d, from the position %q", held, d.commits, position)
		}
	})
}
