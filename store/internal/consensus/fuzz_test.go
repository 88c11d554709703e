package consensus

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/raft"
	"go.etcd.io/bbolt"

	"github.com/rangestore/rangestore/kv"
)

// unsyncedLog returns a log whose bolt the test writes to behind its back.
func unsyncedLog(f *testing.F) *logStore {
	bolt, err := openBolt(filepath.Join(f.TempDir(), "raft.db"), bbolt.Options{NoSync: true})
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { _ = bolt.Close() })
	return &logStore{bolt: bolt, keeper: offline{}}
}

// FuzzLogEntry stores an entry with any trailer, and then with its own.
func FuzzLogEntry(f *testing.F) {
	trailer := trailerOf(&raft.Log{Index: 1, Term: 2, Data: []byte("data")}, 132)
	f.Add(uint64(2), byte(0), []byte("data"), trailer)
	f.Add(uint64(3), byte(0), []byte("data"), trailer)
	f.Add(uint64(2), byte(5), []byte{}, trailer[:7])
	l := unsyncedLog(f)
	f.Fuzz(func(t *testing.T, term uint64, kind byte, data, trailer []byte) {
		stored := raft.Log{Index: 1, Term: term, Type: raft.LogType(kind), Data: data, Extensions: trailer}
		var got raft.Log
		check(t, l.bolt.StoreLog(&stored))
		if end, err := l.read(1, &got); err == nil && !bytes.Equal(trailer, trailerOf(&stored, end)) {
			t.Fatalf("%+v passes for sound", stored)
		} else if err != nil && !errors.Is(err, kv.ErrDamaged) {
			t.Fatalf("unclassified error: %v", err)
		}

		stored.Extensions = trailerOf(&stored, 1000)
		check(t, l.bolt.StoreLog(&stored))
		end, err := l.read(1, &got)
		if err != nil || end != 1000 || got.Term != term || got.Type != stored.Type || !bytes.Equal(got.Data, data) || got.Extensions != nil {
			t.Fatalf("%+v comes back as %+v, ending at %d: %v", stored, got, end, err)
		}
	})
}

func FuzzVote(f *testing.F) {
	v := &votes{log: unsyncedLog(f)}
	key := []byte(keyVoteCandidate)
	if err := v.store(keyVoteCandidate, 7, []byte("candidate")); err != nil {
		f.Fatal(err)
	}
	vote, _ := v.log.bolt.Get(key)
	for _, value := range [][]byte{vote, vote[1:], {}, {0, 0, 0, 0}} {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		check(t, v.log.bolt.Set(key, value))
		term, candidate, err := v.load(keyVoteCandidate)
		if err == nil {
			check(t, v.store(keyVoteCandidate, term, candidate))
			if again, _ := v.log.bolt.Get(key); !bytes.Equal(again, value) {
				t.Fatalf("%x passes for a vote for %q in term %d, which is %x", value, candidate, term, again)
			}
		} else if !errors.Is(err, kv.ErrDamaged) {
			t.Fatalf("unclassified error: %v", err)
		}

		check(t, v.store(keyVoteCandidate, 7, value))
		if term, candidate, err := v.load(keyVoteCandidate); err != nil || term != 7 || !bytes.Equal(candidate, value) {
			t.Fatalf("a vote for %q comes back as one for %q in term %d: %v", value, candidate, term, err)
		}
	})
}

// FuzzMetaPages overwrites a part of bolt's two meta pages, and cuts the file.
func FuzzMetaPages(f *testing.F) {
	path := filepath.Join(f.TempDir(), "raft.db")
	bolt, err := openBolt(path, bbolt.Options{})
	if err == nil {
		err = errors.Join(bolt.StoreLog(&raft.Log{Index: 7}), bolt.Close())
	}
	sound, readErr := os.ReadFile(path)
	if err := errors.Join(err, readErr); err != nil {
		f.Fatal(err)
	}
	f.Add(false, byte(0), []byte{}, uint16(0))
	f.Add(false, byte(metaPageSize), []byte{1}, uint16(0))
	f.Add(true, byte(metaPages), []byte{0xff}, uint16(0))
	f.Add(true, byte(0), []byte{}, uint16(20_000))
	f.Fuzz(func(t *testing.T, second bool, offset byte, patch []byte, cut uint16) {
		file := bytes.Clone(sound)
		page := file[:os.Getpagesize()]
		if second {
			page = file[len(page):][:len(page)]
		}
		copy(page[offset:], patch)
		check(t, os.WriteFile(path, file[:max(len(file)-int(cut), 1)], 0o600))
		if index, err := LastIndex(path); (err == nil && index != 7) || (err != nil && !errors.Is(err, kv.ErrDamaged)) {
			t.Fatalf("the log ends at %d, %v; want 7 or damage", index, err)
		}
	})
}
