package fsm

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/go-hclog"
	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// crashAfterOneBatch applies an entry, and leaves m as if it had crashed with
// only the next batch of it on disk.
func (m *member) crashAfterOneBatch(index uint64, data []byte) {
	m.t.Helper()
	before, applied := m.Meta(), make(chan error, 1)
	var files string
	func() {
		m.mu.Lock() // holds Apply between a commit and its publication
		defer m.mu.Unlock()
		go func() {
			_, err := m.Apply(index, m.term, data)
			applied <- err
		}()
		for stored := proto.CloneOf(before); proto.Equal(stored, before) && len(applied) == 0; time.Sleep(time.Millisecond) {
			check(m.t, m.db.Use(func(db *pebble.DB) error {
				r := &reader{source: db}
				r.load(stateKey(spaceMeta), stored)
				return r.close()
			}))
		}
		check(m.t, m.Flush())
		files = m.copyFiles()
	}()
	check(m.t, errors.Join(<-applied, m.Close()))
	m.open(files)
}

func TestCrashesInsideAnEntry(t *testing.T) {
	t.Parallel()
	steady, crashing := newMember(t), newMember(t)
	steady.must(registerReq())
	crashing.must(registerReq())
	requests := repeat(10, func(i int) *kvpb.Request {
		count := &kvpb.Op{Kind: kvpb.Op_KIND_ADD, Key: []byte("count"), Delta: 1}
		req := txnReq(count, putOp(numbered(i, 2), make([]byte, kv.MaxValueSize)))
		if i%2 == 0 {
			return withID(1, uint64(i)+1, 0, req)
		}
		return req
	})
	data := steady.encode(&statepb.Entry{Requests: requests})
	want, err := steady.Apply(2, steady.term, data)
	check(t, err)

	for _, steps := range []uint64{5, 9} {
		crashing.crashAfterOneBatch(2, data)
		if meta := crashing.Meta(); meta.RaftIndex != 1 || meta.Steps != steps {
			t.Fatalf("after a crash: %v, want step %d of entry 2", meta, steps)
		}
	}
	heir := newMember(t)
	check(t, heir.install(crashing.transferTo(heir.cursor())))
	for _, m := range []*member{crashing, heir} {
		got, err := m.Apply(2, m.term, data)
		check(t, err)
		wantEqual(t, "the responses that were left", got.Responses, want.Responses[8:])
		m.wantSameAs(steady)
		wantEqual(t, "a retry from the first batch", []*kvpb.Response{m.do(requests[0])}, want.Responses[:1])
	}
}

// The first part of an entry may trim, and so let a member sweep, without
// taking an LSN.
func TestInstallNeverGoesBackInsideAnEntry(t *testing.T) {
	t.Parallel()
	m := newMember(t)
	m.must(registerReq(), txnReq(putOp("k", nil)), txnReq(putOp("k", make([]byte, kv.MaxValueSize))))
	earlier := m.transferTo(m.cursor())
	m.crashAfterOneBatch(2, m.encode(&statepb.Entry{
		Trims:    []*statepb.Trim{{RangeId: 1, Lsn: 3}},
		Requests: repeat(5, func(i int) *kvpb.Request { return withID(1, uint64(i)+1, 0, txnReq(getOp("k"))) }),
	}))
	m.sweep()
	wantError(t, m.install(earlier), kv.ErrInvalid, "log index 1")
}

func TestBadEntries(t *testing.T) {
	m := newMember(t)
	for _, tc := range []struct {
		data  []byte
		kind  error
		named string
	}{
		{[]byte{formatVersion + 1}, kv.ErrVersion, "log entry 1 has format version 2"},
		{nil, kv.ErrDamaged, "log entry 1 is empty"},
		{[]byte{formatVersion, 0xff}, kv.ErrDamaged, "log entry 1 does not decode"},
	} {
		_, err := m.Apply(1, 1, tc.data)
		wantError(t, err, tc.kind, tc.named)
	}
	if meta := m.Meta(); meta.RaftIndex != 0 {
		t.Fatalf("a bad entry was applied: %v", meta)
	}
}

func TestNewerStateIsRefused(t *testing.T) {
	m := newMember(t)
	meta, err := proto.Marshal(&statepb.Meta{Version: formatVersion + 1})
	check(t, err)
	check(t, m.db.Use(func(db *pebble.DB) error { return db.Set(stateKey(spaceMeta), meta, pebble.NoSync) }))
	check(t, m.Close())
	for range 2 { // the first refusal leaves the directory unlocked and unchanged
		_, err = Open(hidden.Key{}, m.dir, hclog.NewNullLogger())
		wantError(t, err, kv.ErrVersion, "the stored state has format version 2")
	}
}

func TestOutcomeListsRenewals(t *testing.T) {
	m := newMember(t)
	m.must(openReq("a"))
	got := m.apply(&statepb.Entry{
		Expiries: []*statepb.Expiry{{Session: 1, Renewals: 1}},
		Requests: []*kvpb.Request{openReq("b"), endReq(1)},
	}).Renewals
	if len(got) != 2 || got[0] != (Renewal{Session: 1}) || got[1] != (Renewal{Session: 2, Count: 1, TTL: 10 * time.Second}) {
		t.Fatalf("got %v, want the end of session 1 and the start of 2", got)
	}
}

func TestConfigurationIsKept(t *testing.T) {
	m := newMember(t)
	waited := make(chan error)
	go func(machine *Machine) { waited <- machine.WaitForIndex(t.Context(), 3) }(m.Machine)
	check(t, m.ApplyConfiguration(4, 2, []byte("voters")))
	check(t, m.ApplyConfiguration(2, 1, []byte("replayed")))
	check(t, <-waited)
	m.restart()
	if meta := m.Meta(); string(meta.Configuration) != "voters" || meta.ConfigurationIndex != 4 || meta.RaftIndex != 4 || meta.Lsn != 1 {
		t.Fatalf("got %v", meta)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	wantError(t, m.WaitForIndex(ctx, 5), context.Canceled, "")
}

func TestViewOutlivesTrimsButNotClose(t *testing.T) {
	m := newMember(t)
	m.must(txnReq(putOp("k", []byte("old"))))
	v := m.View()
	defer v.Close()
	m.must(txnReq(putOp("k", []byte("new"))), splitReq("k"))
	m.apply(&statepb.Entry{Trims: m.planTrims(time.Time{}, 0)})
	m.sweep()
	read := readReq(0, getOp("k"))
	if resp := v.Query(read); resp.Lsn != 2 || string(resp.Txn.Ops[0].Items[0].Value) != "old" {
		t.Fatalf("got %v, want the old value", resp)
	}
	check(t, m.Close())
	if resp := v.Query(read); resp.Error.GetCode() != kvpb.Error_CODE_CLOSED {
		t.Fatalf("after Close: %v", resp)
	}
}

func TestWatcherNamesOnlyWhatChanged(t *testing.T) {
	m := newMember(t)
	m.must(splitReq("b"), splitReq("c"), splitReq("d"))
	w := m.Watch(kv.Prefix("a"), kv.Prefix("c1"), kv.Prefix("c3"))
	m.must(txnReq(putOp("b", nil), putOp("c", nil), putOp("d", nil)), txnReq(putOp("c1", nil)))
	for _, want := range []string{`[["c", "d")]`, `[]`} {
		view, changed := w.View()
		if view.Close(); fmt.Sprint(changed) != want {
			t.Errorf("changed: %v, want %s", changed, want)
		}
	}
}

func TestWatcher(t *testing.T) {
	m := newMember(t)
	m.must(splitReq("m"))
	w := m.Watch(kv.Prefix("x"))
	for _, step := range []struct {
		what  string
		do    func()
		woken bool
	}{
		{"a write to another range", func() { m.must(txnReq(putOp("a", nil))) }, false},
		{"a write to its range", func() { m.must(txnReq(putOp("n", nil))) }, true},
		{"a merge", func() { m.must(mergeReq("m"), splitReq("m")) }, true},
		{"wanting an LSN that is reached", func() { w.Want(m.Meta().Lsn) }, true},
		{"wanting the next LSN", func() { w.Want(m.Meta().Lsn + 1) }, false},
		{"reaching it elsewhere", func() { m.must(txnReq(putOp("a", nil))) }, true},
		{"passing it", func() { m.must(txnReq(putOp("a", nil))) }, false},
		{"an install", func() { check(t, m.install(m.transferTo(nil))) }, true},
		{"a write after Close", func() { w.Close(); m.must(txnReq(putOp("x", nil))) }, false},
	} {
		step.do()
		woken := len(w.Woken()) > 0
		if woken {
			<-w.Woken()
		}
		if woken != step.woken {
			t.Errorf("after %s: woken is %t", step.what, woken)
		}
	}
}

func TestReadManifest(t *testing.T) {
	m := newMember(t)
	m.must(splitReq("m"), txnReq(putOp("z", nil)))
	check(t, m.Close())
	got, err := ReadManifest(hidden.Key{}, m.dir)
	check(t, err)
	if got.StoreID != "test" || got.LSN != 3 || got.RaftIndex != 1 || len(got.Ranges) != 2 || got.Ranges[1].Position.AppliedLSN != 3 {
		t.Fatalf("got %+v", got)
	}
}
