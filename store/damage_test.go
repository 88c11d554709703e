package store_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/storetest"
)

// contents opens the node in dir, which then leads, and reads all its keys.
func contents(t *testing.T, dir string) (_ map[string]string, err error) {
	s, err := store.Open(store.Options{Dir: dir})
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil && s.Err() != nil {
			err = s.Err()
		}
		_ = s.Close() // a damaged node may well complain
	}()
	data := map[string]string{}
	for item, err := range s.Client().Scan(within(t, patience), kv.Span{}) {
		if err != nil {
			return nil, err
		}
		data[string(item.Key)] = string(item.Value)
	}
	return data, nil
}

// flipBit flips a bit in one of the bytes that are in use.
func flipBit(data []byte, rng *rand.Rand) []byte {
	data = bytes.Clone(data)
	for len(bytes.Trim(data, "\x00")) > 0 {
		if i := rng.IntN(len(bytes.TrimRight(data, "\x00"))); data[i] != 0 {
			data[i] ^= 1 << rng.IntN(8)
			break
		}
	}
	return data
}

func TestADamagedFileIsNamedOrHarmless(t *testing.T) {
	t.Parallel()
	sound := t.TempDir()
	for run := range 3 { // each leaves a table, and the last only part of the log
		var log smallLog
		opts := store.Options{Dir: sound, Logger: hclog.NewNullLogger()}
		log.configure(0, &opts)
		s := open(t, opts)
		must(t, fill(within(t, patience), s.Client(), fmt.Sprint(run, "/"), 100, 1000))
		put(t, s.Client(), "run", fmt.Sprint(run))
		eventually(t, func() error {
			if log.compactions[0].Load() == 0 {
				return errors.New("the log has not been cut")
			}
			return nil
		})
		must(t, s.Close())
	}
	want, err := contents(t, sound)
	must(t, err)

	rng := rand.New(rand.NewPCG(1, 19))
	must(t, fs.WalkDir(os.DirFS(sound), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(sound, name))
		data = data[:min(len(data), 1<<20)] // bolt's file has a long empty end
		for how, damaged := range map[string][]byte{
			"flipped": flipBit(data, rng), "cut": data[:len(bytes.TrimRight(data, "\x00"))/2], "deleted": nil,
		} {
			dir := filepath.Join(t.TempDir(), "node")
			must(t, os.CopyFS(dir, os.DirFS(sound)))
			must(t, os.Remove(filepath.Join(dir, name)))
			if how != "deleted" {
				must(t, os.WriteFile(filepath.Join(dir, name), damaged, 0o600))
			}
			got, err := contents(t, dir)
			named := (errors.Is(err, kv.ErrDamaged) || errors.Is(err, kv.ErrVersion)) && strings.Contains(err.Error(), dir)
			if !named && !maps.Equal(got, want) {
				t.Errorf("%s %s: %d of %d keys, and %v", name, how, len(got), len(want), err)
			}
		}
		return err
	}))
}

func TestDamageDoesNotSpreadFromALeader(t *testing.T) {
	t.Parallel()
	var log smallLog
	c := storetest.New(t, storetest.Options{Nodes: 3, Configure: log.configure})
	// One transaction goes into one table, so the needle lies far from the blocks
	// that a node reads as it starts.
	txn := kv.Txn{Then: []kv.Op{kv.Put([]byte("b/needle"), []byte("in a haystack"))}}
	for i := range 100 {
		txn.Then = append(txn.Then, kv.Put(fmt.Append(nil, "a/", i), make([]byte, 1000)), kv.Put(fmt.Append(nil, "c/", i), make([]byte, 1000)))
	}
	_, err := c.Client().Txn(within(t, patience), txn)
	must(t, err)
	log.awaitCut(t, c)
	want := sameData(t, c)

	c.Stop(2)
	tables, err := filepath.Glob(filepath.Join(c.Dir(2), "state", "*.sst"))
	must(t, err)
	for _, table := range tables {
		data, err := os.ReadFile(table)
		must(t, err)
		must(t, os.WriteFile(table, bytes.ReplaceAll(data, []byte("haystack"), []byte("Haystack")), 0o600))
	}
	c.Start(2)
	c.WaitReady()
	damaged := c.Store(2)
	elect(t, c, 2)
	added := c.Add() // and so the leader reads all its data
	select {
	case <-damaged.Done():
	case <-within(t, patience).Done():
	}
	if !errors.Is(damaged.Err(), kv.ErrDamaged) {
		t.Fatalf("the damaged leader has the error %v", damaged.Err())
	}

	c.Wipe(2)
	c.Start(2)
	c.WaitReady()
	got := sameData(t, c)
	if delete(got, "elect"); !maps.Equal(got, want) {
		t.Errorf("nodes 0 to %d hold other data than before the damage", added)
	}
}
