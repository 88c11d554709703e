package fsm

import (
	"bytes"
	"cmp"
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/internal/transfer"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// FuzzRequest puts whatever decodes as a request into the log. The inputs of
// one process share a machine, so that each meets what the others left.
func FuzzRequest(f *testing.F) {
	d := &dice{Rand: rand.New(rand.NewPCG(1, 0)), model: newModel(), sequences: map[uint64]uint64{}}
	seeds := []*kvpb.Request{{}, readReq(1, getOp("a")), txnReq(&kvpb.Op{}), mergeReq(""), splitReq(kv.Reserved)}
	for range 100 {
		seeds = append(seeds, d.request())
		d.model.answer(seeds[len(seeds)-1])
	}
	for _, req := range seeds {
		data, err := proto.Marshal(req)
		check(f, err)
		if len(data) < 1000 {
			f.Add(data)
		}
	}
	f.Add([]byte("\x2a\x00\xf8\x07\x01")) // Register, with an unknown field

	m := newMember(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		req := new(kvpb.Request)
		if proto.Unmarshal(data, req) != nil {
			return
		}
		m.t = t
		before, invalid := m.Meta().Lsn, backend.Validate(req)
		resp := m.apply(&statepb.Entry{Requests: []*kvpb.Request{req}}).Responses[0]
		if lsn := m.Meta().Lsn; lsn > before+1 || (lsn != before && (resp.Error != nil || invalid != nil)) {
			t.Fatalf("%v took the store from LSN %d to %d: %v", req, before, lsn, resp)
		}
		if invalid == nil && backend.IsQuery(req) {
			resp = m.do(req)
		}
		if c := resp.Error.GetCode(); c == kvpb.Error_CODE_OUTCOME_UNKNOWN || c == kvpb.Error_CODE_DAMAGED {
			t.Fatalf("%v: %v", req, resp)
		}
		var end []byte
		for r := range m.state.ranges.overlapping(kv.Span{}) {
			if !bytes.Equal(r.Start, end) {
				t.Fatalf("after %v, range %v follows one that ends at %q", req, r, end)
			}
			end = r.End
		}
		hear(t, m.follow(Question{Spans: []kv.Span{userKeys()}, After: before, Previous: true}))
	})
}

// FuzzEntry applies any bytes as a log entry, upkeep included. What they leave
// must always make a backup that passes its checks.
func FuzzEntry(f *testing.F) {
	m, _ := livedIn(f)
	for _, entry := range []*statepb.Entry{
		{Requests: []*kvpb.Request{txnReq(putOp("b", nil)), splitReq("c"), mergeReq("c")}},
		{Trims: []*statepb.Trim{{RangeId: 1, Lsn: 2}}, Recounts: []*statepb.Recount{{RangeId: 3, Keys: -1, Bytes: 9}}},
		{Expiries: []*statepb.Expiry{{Session: 1}}, Removal: &statepb.Removal{Id: "node"}, Marker: 7},
	} {
		f.Add(m.encode(entry))
	}
	for _, data := range [][]byte{{}, {formatVersion + 1}, {formatVersion, 0xff}} {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m.t = t
		before := m.Meta()
		if _, err := m.Apply(before.RaftIndex+1, m.term, data); err != nil {
			wantUnreadable(t, err)
			if m.Err() != nil || !proto.Equal(m.Meta(), before) {
				t.Fatalf("the machine went from %v to %v: %v", before, m.Meta(), err)
			}
			return
		}
		m.sweep()
		_, err := CheckBackup(hidden.Key{}, bytes.NewReader(m.backup()))
		check(t, err)
	})
}

func wantUnreadable(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, kv.ErrDamaged) && !errors.Is(err, kv.ErrVersion) {
		t.Fatalf("unclassified error: %v", err)
	}
}

func FuzzBackup(f *testing.F) {
	old, _ := livedIn(f)
	f.Add(old.transferTo(nil))
	f.Fuzz(func(t *testing.T, frames []byte) { restoreSealed(t, framesOf(frames)) })
}

// FuzzBackupEntry replaces one stored entry, so no input is lost to the framing.
func FuzzBackupEntry(f *testing.F) {
	old, _ := livedIn(f)
	sound := old.transferTo(nil)
	entries := framesOf(sound)[1]
	for i, key := range entries.Keys {
		f.Add(uint(i), key, entries.Values[i])
	}
	f.Fuzz(func(t *testing.T, i uint, key, value []byte) {
		frames := framesOf(sound)
		i %= uint(len(entries.Keys))
		if bytes.Equal(key, entries.Keys[i]) && bytes.Equal(value, entries.Values[i]) {
			return // FuzzBackup's seed restores this one
		}
		frames[1].Keys[i], frames[1].Values[i] = key, value
		restoreSealed(t, frames)
	})
}

// restoreSealed makes a backup of any frames. If it passes its checks, it must
// restore to the same manifest, and begin a timeline that serves.
func restoreSealed(t *testing.T, frames []*statepb.Frame) {
	backup := append([]byte(transfer.BackupHeader), seal(t, frames)...)
	manifest, err := CheckBackup(hidden.Key{}, bytes.NewReader(backup))
	if err != nil {
		wantUnreadable(t, err)
		return
	}
	m := newMember(t)
	check(t, m.Restore(bytes.NewReader(backup)))
	if stored := m.state.manifest(); !reflect.DeepEqual(stored, manifest) {
		t.Fatalf("the backup shows %+v, and restores as %+v", manifest, stored)
	}
	check(t, m.BeginTimeline(Origin{RaftIndex: 2, RaftTerm: 2}))
	m.term = 3
	m.must(openReq("new"))
	m.sweep()
	hear(t, m.follow(Question{Spans: []kv.Span{userKeys()}}))
}

// FuzzReceive also puts the checksum right, to reach the code behind it.
func FuzzReceive(f *testing.F) {
	ahead, m := laggingPair(f)
	for _, transfer := range [][]byte{nil, {0}, {0xff, 0xff, 0xff, 0xff, 0x7f}, ahead.transferTo(nil), ahead.transferTo(m.cursor())} {
		f.Add(transfer, false)
		f.Add(transfer, true)
	}
	state := m.transferTo(nil)
	f.Fuzz(func(t *testing.T, transfer []byte, reseal bool) {
		m.t = t
		if reseal {
			transfer = seal(t, framesOf(transfer))
		}
		if received, err := m.Receive(bytes.NewReader(transfer)); err == nil {
			check(t, received.Close())
		} else if !errors.Is(err, kv.ErrFenced) {
			wantUnreadable(t, err)
		}
		m.wantUntouched(state)
	})
}

func FuzzVersionKey(f *testing.F) {
	for i, key := range points()[1:] {
		f.Add([]byte(points()[i]), uint64(2), []byte(key), uint64(latest))
		f.Add([]byte(key), uint64(0xfffe_0000_0000_0000), []byte(key), uint64(7))
	}
	c := newComparer()
	f.Fuzz(func(t *testing.T, keyA []byte, lsnA uint64, keyB []byte, lsnB uint64) {
		a, b := appendVersionKey(nil, keyA, lsnA), appendVersionKey(nil, keyB, lsnB)
		order := cmp.Or(bytes.Compare(keyA, keyB), cmp.Compare(lsnB, lsnA))
		if got := c.Compare(a, b); got != order {
			t.Fatalf("%q and %q compare as %d, want %d", a, b, got, order)
		}
		prefix, lsn := splitVersionKey(a)
		if !bytes.Equal(userKey(prefix), keyA) || lsn != lsnA || c.Split(a) != len(prefix) {
			t.Fatalf("%q decodes as %q at %d, and splits at %d", a, userKey(prefix), lsn, c.Split(a))
		}
		if span := (kv.Span{Start: keyB}); versionSpan(span).Contains(a) != span.Contains(keyA) {
			t.Fatalf("%q is on the wrong side of %q", keyA, keyB)
		}
		if next := c.ImmediateSuccessor(nil, prefix); (bytes.Compare(next, b) <= 0) != (bytes.Compare(keyA, keyB) < 0) {
			t.Fatalf("%q is on the wrong side of %q, the successor of %q", b, next, prefix)
		}
		// Pebble's indexes hold keys that are cut anywhere.
		for n := range len(a) {
			cut := a[:n+1]
			i, j := c.Split(cut), c.Split(b)
			if cmp.Or(bytes.Compare(cut[:i], b[:j]), c.ComparePointSuffixes(cut[i:], b[j:])) != c.Compare(cut, b) {
				t.Fatalf("%q and %q sort differently by prefix and by bytes", cut, b)
			}
		}
	})
}

func TestComparer(t *testing.T) {
	var prefixes, suffixes [][]byte
	for _, key := range points()[:10] {
		prefixes = append(prefixes, appendKeyPrefix(nil, []byte(key)))
	}
	for _, lsn := range []uint64{0, 2, 256, 0xfffe_0000_0000_0000, latest} {
		suffixes = append(suffixes, appendLSN(nil, lsn))
	}
	// The check also wants a prefix to be one without its first bytes. Only
	// external tables need that, and we ingest none, so those are split for it.
	c := *newComparer()
	c.Split = func(key []byte) int {
		if key[0] == spaceVersions {
			return newComparer().Split(key)
		}
		if slices.ContainsFunc(suffixes, func(s []byte) bool { return len(key) > len(s) && bytes.HasSuffix(key, s) }) {
			return len(key) - lsnSize
		}
		return len(key)
	}
	c.Compare = func(a, b []byte) int {
		if a[0] == spaceVersions && b[0] == spaceVersions {
			return newComparer().Compare(a, b)
		}
		i, j := c.Split(a), c.Split(b)
		return cmp.Or(bytes.Compare(a[:i], b[:j]), bytes.Compare(a[i:], b[j:]))
	}
	check(t, pebble.CheckComparer(&c, prefixes, slices.Clone(suffixes)))
	check(t, pebble.CheckComparer(newComparer(), [][]byte{stateKey(spaceMeta), stateKey(spaceRecords, 1, 1), stateKey(spaceRanges, 256)}, nil))
}
