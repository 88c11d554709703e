package fsm

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/internal/transfer"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// livedIn returns a member with history, retired ranges, a lease, a session's key,
// a token and a remembered answer. Keys a and z stay when the session ends.
func livedIn(t testing.TB) (*member, *kvpb.Fence) {
	m := newMember(t)
	ephemeral := putOp("e", nil)
	ephemeral.Session = 1
	m.must(txnReq(putOp("a", []byte("old"))), splitReq("m"), txnReq(putOp("a", []byte("new"))), openReq("owner"), txnReq(ephemeral), registerReq())
	m.must(withID(1, 1, 1, txnReq(putOp("z", []byte("last")))))
	token := &kvpb.CreateToken{Grant: &kvpb.Grant{Name: "reader", Right: kvpb.Grant_RIGHT_READ}, Hash: make([]byte, sha256.Size)}
	m.must(&kvpb.Request{Op: &kvpb.Request_CreateToken{CreateToken: token}})
	p := m.must(acquireReq(1, spanPB("m", ""))).Ranges[0].Position
	return m, &kvpb.Fence{RangeId: p.RangeId, Term: p.AcceptedTerm, Epoch: p.AcceptedEpoch}
}

func (m *member) backup() []byte {
	v := m.View()
	defer v.Close()
	var out bytes.Buffer
	check(m.t, v.Backup(&out))
	return out.Bytes()
}

func TestTimelineLeavesNothingValid(t *testing.T) {
	t.Parallel()
	const base = 1000
	old, fence := livedIn(t)
	m := newMember(t)
	check(t, m.Restore(bytes.NewReader(old.backup())))
	m.wantSameAs(old)
	check(t, m.BeginTimeline(Origin{Floor: base, RaftIndex: 2, RaftTerm: 2}))
	m.crash()
	m.term = 3

	for _, r := range m.listRanges() {
		want := &kvpb.RangeStreamPosition{RangeId: r.Position.RangeId, AppliedLsn: base, AcceptedTerm: base, AcceptedEpoch: base}
		if !proto.Equal(r.Position, want) || r.Horizon != base || r.Holder != 0 || r.HistoryBytes != 0 {
			t.Errorf("a range begins the timeline as %v", r)
		}
	}
	joiner := newMember(t)
	check(t, joiner.install(m.transferTo(nil)))
	m.sweep()
	joiner.wantSameAs(m)
	for space, want := range map[byte]int{spaceRanges: 3, spaceVersions: 2, spaceTokens: 1, spaceRecords: 0, spaceSessions: 0, spaceSessionKeys: 0, spaceClients: 0, spaceAnswers: 0} {
		if got := m.stored(space); got != want {
			t.Errorf("space %c has %d entries, want %d", space, got, want)
		}
	}

	fenced := txnReq(putOp("z", nil))
	fenced.GetTxn().Fences = []*kvpb.Fence{fence}
	wantError(t, backend.DecodeError(m.do(fenced).Error), kv.ErrFenced, "was replaced")
	wantError(t, backend.DecodeError(m.do(withID(1, 2, 1, txnReq())).Error), backend.ErrForgotten, "")
	wantError(t, backend.DecodeError(m.do(readReq(base-1, getOp("a"))).Error), kv.ErrTrimmed, "")

	client, session := m.must(registerReq()).Client, m.must(openReq("heir")).Sessions[0].Id
	p := m.must(acquireReq(session, spanPB("x", "y"))).Ranges[0].Position
	if client != base+1 || session != base+1 || p.RangeId <= base || p.AcceptedTerm != base+3 || p.AcceptedEpoch != base+1 {
		t.Errorf("the timeline goes on with client %d, session %d and %v", client, session, p)
	}
	m.must(txnReq(putOp("a", []byte("newer"))))
	if m.listRanges()[0].HistoryBytes == 0 {
		t.Error("a write left no history")
	}
	m.apply(&statepb.Entry{Trims: m.planTrims(time.Time{}, 0)})
	if left := m.listRanges()[0].HistoryBytes; left != 0 {
		t.Errorf("%d bytes of history are left after a trim of all", left)
	}
}

func TestBaseIsAboveEveryCounter(t *testing.T) {
	t.Parallel()
	m, _ := livedIn(t)
	last := m.Meta().Lsn
	check(t, m.BeginTimeline(Origin{RaftIndex: 2, RaftTerm: 2}))
	if got := m.Meta().Timeline; got != last+2 { // ending the session takes an LSN
		t.Fatalf("after LSN %d and with no clock, the base is %d", last, got)
	}
	session := m.must(repeat(50, func(int) *kvpb.Request { return openReq("takes no LSN") })...).Sessions[0].Id
	check(t, m.BeginTimeline(Origin{RaftIndex: 2, RaftTerm: 2}))
	if got := m.Meta().Timeline; got <= session {
		t.Fatalf("after session %d, the base is %d", session, got)
	}
}

func TestBackupIsCheckedToItsEnd(t *testing.T) {
	t.Parallel()
	m, _ := livedIn(t)
	backup := m.backup()
	manifest, err := CheckBackup(hidden.Key{}, bytes.NewReader(backup))
	if err != nil || manifest.LSN != m.Meta().Lsn || len(manifest.Ranges) != 2 {
		t.Fatalf("the manifest is %+v, %v", manifest, err)
	}
	refused := func(backup []byte, kind error, naming string) {
		t.Helper()
		_, err := CheckBackup(hidden.Key{}, bytes.NewReader(backup))
		wantError(t, err, kind, naming)
	}
	version := len(transfer.BackupHeader) - 1
	for i := range backup {
		refused(backup[:i], kv.ErrDamaged, "cut short")
		for bit := range 8 {
			altered := slices.Clone(backup)
			if altered[i] ^= 1 << bit; i == version && bit > 0 {
				refused(altered, kv.ErrVersion, "the backup has format version")
			} else {
				refused(altered, kv.ErrDamaged, "")
			}
		}
	}
	refused(append(slices.Clone(backup), 0), kv.ErrDamaged, "after its end")
	frames := framesOf(backup[version+1:])
	frames[0].Meta.Version++
	refused(append([]byte(transfer.BackupHeader), seal(t, frames)...), kv.ErrVersion, "state has format version 2")
}

// digests returns the member's sums at a marker, by part and range.
func (m *member) digests() map[string]string {
	m.t.Helper()
	m.apply(&statepb.Entry{Marker: 7})
	m.must(txnReq(putOp("after the marker", []byte(m.dir))))
	v, err := m.Pinned(m.t.Context(), 7, 0)
	check(m.t, err)
	defer v.Close()
	digests, err := v.Digests(m.t.Context())
	check(m.t, err)
	sums := map[string]string{}
	for _, d := range digests {
		sums[fmt.Sprint(d.Part, " ", d.RangeId)] = string(d.Sum)
	}
	return sums
}

func TestDigestsNameWhatDiffers(t *testing.T) {
	t.Parallel()
	build := func() *member {
		m, _ := livedIn(t)
		m.apply(&statepb.Entry{Trims: []*statepb.Trim{{RangeId: 1, Lsn: 3}, {RangeId: 3, Lsn: 4}}})
		return m
	}
	want := build().digests()
	for _, tc := range []struct {
		key     []byte // an entry that gets an unknown field, which changes nothing else
		differs string
	}{
		{nil, ""},
		{appendVersionKey(nil, []byte("a"), 4), "keys 3"},
		{appendVersionKey(nil, []byte("z"), 6), "keys 4"},
		{stateKey(spaceRecords, 4, 6), "history 4"},
		{stateKey(spaceRanges, 4), "descriptor 4"},
		{stateKey(spaceSessions, 1), "sessions 0"},
		{stateKey(spaceAnswers, 1, 1), "requests 0"},
		{stateKey(spaceTokens, 1), "tokens 0"},
		{stateKey(spaceMeta), "meta 0"},
	} {
		m := build()
		check(t, m.db.Use(func(db *pebble.DB) error {
			if tc.key == nil {
				return nil
			}
			value, closer, err := db.Get(tc.key)
			check(t, err)
			defer func() { check(t, closer.Close()) }()
			return db.Set(tc.key, append(slices.Clone(value), 0xf8, 0x07, 1), pebble.NoSync)
		}))
		m.sweep()
		got := m.digests()
		maps.DeleteFunc(got, func(part, sum string) bool { return want[part] == sum })
		if differs := strings.Join(slices.Sorted(maps.Keys(got)), ", "); differs != tc.differs {
			t.Errorf("after altering %q and sweeping, %q differs; want %q", tc.key, differs, tc.differs)
		}
	}
}

func TestPinsAreBounded(t *testing.T) {
	t.Parallel()
	m := newMember(t)
	for marker := range uint64(maxPins + 1) {
		m.apply(&statepb.Entry{Marker: marker + 1})
	}
	_, err := m.Pinned(t.Context(), 1, 0)
	wantError(t, err, kv.ErrUnavailable, "no view")
	v, err := m.Pinned(t.Context(), 2, 1)
	check(t, err)
	defer v.Close()
	if got := v.Meta().RaftIndex; got != 1 {
		t.Fatalf("the marker at index 2 pinned index %d", got)
	}
}
