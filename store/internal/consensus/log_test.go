package consensus

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/rangestore/rangestore/kv"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newLog returns a log in term 2 with entries 1 to n.
func newLog(t *testing.T, n uint64) (l *logStore, path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "raft.db")
	l = reopen(t, nil, path, 0)
	check(t, (&votes{log: l}).SetUint64([]byte(keyCurrentTerm), 2))
	for index := uint64(1); index <= n; index++ {
		check(t, l.StoreLog(&raft.Log{Index: index, Term: 2, Data: fmt.Appendf(nil, "entry number %d", index)}))
	}
	return l, path
}

func reopen(t *testing.T, old *logStore, path string, applied uint64) *logStore {
	t.Helper()
	if old != nil {
		check(t, old.close())
	}
	l, err := openLog(path, applied, 2, offline{})
	check(t, err)
	t.Cleanup(func() { check(t, l.close()) })
	return l
}

func TestLogMatchesASlice(t *testing.T) {
	rng := rand.New(rand.NewPCG(7, 7))
	l, path := newLog(t, 0)
	var want []*raft.Log
	next, applied := uint64(1), uint64(0)
	for step := range uint64(200) {
		switch choice := rng.IntN(8); {
		case choice == 0 && next > applied+1:
			from := applied + 1 + rng.Uint64N(next-applied-1)
			check(t, l.DeleteRange(from, next-1))
			want, next = want[:uint64(len(want))-(next-from)], from
		case choice == 1:
			applied += rng.Uint64N(next - applied)
			through, err := l.cutFor(rng.Int64N(4<<20), applied)
			check(t, err)
			check(t, l.deleteThrough(through))
			for len(want) > 0 && want[0].Index <= through {
				want = want[1:]
			}
			if applied > 0 && through >= applied {
				t.Fatalf("step %d cut through %d, with only %d applied", step, through, applied)
			}
		case choice == 2:
			l = reopen(t, l, path, applied)
		default:
			entry := &raft.Log{Index: next, Term: 2, Data: bytes.Repeat([]byte{byte(step)}, 1<<rng.IntN(22))}
			check(t, l.StoreLog(entry))
			want, next = append(want, entry), next+1
		}
		checkLog(t, l, want, next)
	}
}

func checkLog(t *testing.T, l *logStore, want []*raft.Log, next uint64) {
	t.Helper()
	var size int64
	var got raft.Log
	for _, entry := range want {
		size += sizeOf(entry)
		check(t, l.GetLog(entry.Index, &got))
		if got.Term != entry.Term || !bytes.Equal(got.Data, entry.Data) || got.Extensions != nil {
			t.Fatalf("entry %d came back in term %d with %d bytes", entry.Index, got.Term, len(got.Data))
		}
	}
	if _, _, got := l.bounds(); got != size {
		t.Fatalf("the log counts %d bytes, want %d", got, size)
	}
	for _, index := range []uint64{next - uint64(len(want)) - 1, next} {
		if err := l.GetLog(index, &got); !errors.Is(err, raft.ErrLogNotFound) {
			t.Fatalf("entry %d, outside the log, gave %v", index, err)
		}
	}
}

func TestOpenFinishesAnInstallThatCrashed(t *testing.T) {
	l, path := newLog(t, 5)
	l = reopen(t, l, path, 9)
	checkLog(t, l, nil, 3)
	check(t, l.close())
	if _, err := openLog(path, 8, 2, offline{}); !errors.Is(err, kv.ErrDamaged) {
		t.Errorf("a state from before the install gave %v", err)
	}

	l, path = newLog(t, 1)
	check(t, l.StoreLogs([]*raft.Log{{Index: 2, Term: 1}, {Index: 3, Term: 1}}))
	checkLog(t, reopen(t, l, path, 2), nil, 3) // the state's entry 2 is of term 2
}

func TestADamagedMetaPageIsNotPassedOver(t *testing.T) {
	for page := range 2 {
		l, path := newLog(t, 5)
		check(t, l.close())
		data, err := os.ReadFile(path)
		check(t, err)
		data[page*os.Getpagesize()+metaChecksum] ^= 1
		check(t, os.WriteFile(path, data, 0o600))
		if _, err := openLog(path, 0, 0, offline{}); !errors.Is(err, kv.ErrDamaged) {
			t.Errorf("meta page %d: got %v, want ErrDamaged", page, err)
		}
	}
}

func TestOpenRefusesALogThatDoesNotFitTheState(t *testing.T) {
	l, path := newLog(t, 5)
	check(t, l.deleteThrough(3))
	check(t, l.close())
	if _, err := openLog(path, 2, 2, offline{}); !errors.Is(err, kv.ErrDamaged) {
		t.Errorf("a gap after the state gave %v", err)
	}
	check(t, os.Truncate(path, 0))
	if _, err := openLog(path, 4, 2, offline{}); !errors.Is(err, kv.ErrDamaged) {
		t.Errorf("an emptied file gave %v", err)
	}
}

func TestAFlippedBitInAnEntryIsDamage(t *testing.T) {
	l, path := newLog(t, 5)
	check(t, l.close())
	data, err := os.ReadFile(path)
	check(t, err)
	check(t, os.WriteFile(path, bytes.ReplaceAll(data, []byte("number 3"), []byte("number 7")), 0o600))
	if err := reopen(t, nil, path, 0).GetLog(3, new(raft.Log)); !errors.Is(err, kv.ErrDamaged) {
		t.Fatalf("got %v, want ErrDamaged", err)
	}
}

func TestAVoteIsStoredWholeOrNotAtAll(t *testing.T) {
	l, path := newLog(t, 1)
	v := &votes{log: l}
	check(t, v.SetUint64([]byte(keyVoteTerm), 4))
	check(t, v.Set([]byte(keyVoteCandidate), []byte("a")))
	check(t, v.SetUint64([]byte(keyVoteTerm), 5)) // and a crash before the candidate

	v = &votes{log: reopen(t, l, path, 0)}
	term, err := v.GetUint64([]byte(keyVoteTerm))
	check(t, err)
	candidate, err := v.Get([]byte(keyVoteCandidate))
	check(t, err)
	if term != 4 || string(candidate) != "a" {
		t.Fatalf("the vote is for %q in term %d, want a in term 4", candidate, term)
	}
}

func TestAHalfDoneBootstrapCanBeRepeated(t *testing.T) {
	l, path := newLog(t, 0)
	check(t, (&votes{log: l}).SetUint64([]byte(keyCurrentTerm), 1))
	l = reopen(t, l, path, 0)
	if found, err := raft.HasExistingState(l, &votes{log: l}, raft.NewDiscardSnapshotStore()); found || err != nil {
		t.Fatalf("Raft finds state (%v, %v), and would refuse to bootstrap", found, err)
	}
}
