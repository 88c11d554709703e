package fsm

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// laggingPair returns two members of which the second has missed a write to a
// leased range.
func laggingPair(t testing.TB) (ahead, behind *member) {
	ahead, behind = newMember(t), newMember(t)
	for _, m := range []*member{ahead, behind} {
		m.must(txnReq(putOp("a", []byte("old"))), openReq("s"), acquireReq(1, spanPB("", "")))
	}
	write := txnReq(putOp("a", []byte("new")))
	write.GetTxn().Fences = []*kvpb.Fence{{RangeId: 1, Term: 1, Epoch: 3}}
	ahead.must(write)
	return ahead, behind
}

// framesOf returns the frames before the checksum, as far as they decode.
func framesOf(transfer []byte) (frames []*statepb.Frame) {
	for in := bytes.NewReader(transfer); ; {
		frame := new(statepb.Frame)
		if protodelim.UnmarshalFrom(in, frame) != nil || frame.End != nil {
			return frames
		}
		frames = append(frames, frame)
	}
}

// seal writes frames with a checksum that is right.
func seal(t testing.TB, frames []*statepb.Frame) []byte {
	var out bytes.Buffer
	for _, frame := range frames {
		_, err := protodelim.MarshalTo(&out, frame)
		check(t, err)
	}
	sum := sha256.Sum256(out.Bytes())
	_, err := protodelim.MarshalTo(&out, &statepb.Frame{End: sum[:]})
	check(t, err)
	return out.Bytes()
}

// wantUntouched checks that m works, holds state, and has staged nothing.
func (m *member) wantUntouched(state []byte) {
	m.t.Helper()
	staged, err := os.ReadDir(filepath.Join(m.dir, "staging"))
	if len(staged) > 0 || (err != nil && !errors.Is(err, os.ErrNotExist)) {
		m.t.Fatalf("staged files are left: %v, %v", staged, err)
	}
	if !bytes.Equal(m.transferTo(nil), state) {
		m.t.Fatal("the state has changed")
	}
}

func TestDamagedTransferChangesNothing(t *testing.T) {
	t.Parallel()
	ahead, behind := laggingPair(t)
	transfer, state := ahead.transferTo(behind.cursor()), behind.transferTo(nil)
	for i := range transfer {
		if i%4 == 0 || i == len(transfer)-1 {
			wantError(t, behind.install(transfer[:i]), kv.ErrDamaged, "transfer")
		}
		altered := slices.Clone(transfer)
		altered[i] ^= 1
		wantError(t, behind.install(altered), kv.ErrDamaged, "transfer")
	}
	behind.wantUntouched(state)
	check(t, behind.install(transfer))
	behind.wantSameAs(ahead)
}

func TestUnfitTransferIsRefused(t *testing.T) {
	t.Parallel()
	ahead, behind := laggingPair(t)
	transfer, state := ahead.transferTo(behind.cursor()), behind.transferTo(nil)
	for _, tc := range []struct {
		named  string
		kind   error
		change func(first, entries *statepb.Frame)
	}{
		{"the transfer has format version 2", kv.ErrVersion, func(first, _ *statepb.Frame) { first.Meta.Version++ }},
		{"does not begin with a manifest", kv.ErrDamaged, func(first, _ *statepb.Frame) { first.Meta.Version = 0 }},
		{"of store other", kv.ErrWrongStore, func(first, _ *statepb.Frame) { first.Meta.StoreId = "other" }},
		{"timeline 2", kv.ErrWrongStore, func(first, _ *statepb.Frame) { first.Meta.Timeline++ }},
		{"builds on LSN 4", kv.ErrInvalid, func(first, _ *statepb.Frame) { first.BaseLsn++ }},
		{"of log index 0", kv.ErrInvalid, func(first, _ *statepb.Frame) { first.Meta.RaftIndex = 0 }},
		{"malformed entry", kv.ErrDamaged, func(_, entries *statepb.Frame) { entries.Keys[0] = stateKey(spaceMeta) }},
		{"fails the gate (stale_epoch)", kv.ErrFenced, func(_, entries *statepb.Frame) {
			stale, err := proto.Marshal(&statepb.Record{Term: 1, Epoch: 2})
			check(t, err)
			entries.Values[slices.IndexFunc(entries.Keys, func(key []byte) bool { return key[0] == spaceRecords })] = stale
		}},
	} {
		frames := framesOf(transfer)
		tc.change(frames[0], frames[1])
		wantError(t, behind.install(seal(t, frames)), tc.kind, tc.named)
		behind.wantUntouched(state)
	}
}

func TestCrashBeforeInstallLeavesNoTrace(t *testing.T) {
	ahead, behind := laggingPair(t)
	check(t, behind.Flush())
	state := behind.transferTo(nil)
	received, err := behind.Receive(bytes.NewReader(ahead.transferTo(nil)))
	check(t, err)
	behind.crash()
	behind.wantUntouched(state)
	check(t, received.Close())
}

func TestDisagreeingCursor(t *testing.T) {
	ahead, _ := laggingPair(t)
	for name, change := range map[string]func(*kvpb.Cursor){
		"store":    func(c *kvpb.Cursor) { c.StoreId = "other" },
		"timeline": func(c *kvpb.Cursor) { c.Timeline++ },
		"LSN":      func(c *kvpb.Cursor) { c.Lsn++ },
		"position": func(c *kvpb.Cursor) { c.Positions[0].AcceptedEpoch++ },
	} {
		cursor := ahead.cursor()
		if change(cursor); !bytes.Equal(ahead.transferTo(cursor), ahead.transferTo(nil)) {
			t.Errorf("a member with another %s is not sent everything", name)
		}
	}
	v := ahead.View()
	defer v.Close()
	q := Question{Spans: []kv.Span{userKeys()}, After: 4, First: true, Positions: []*kvpb.RangeStreamPosition{{RangeId: 2, AppliedLsn: 4}}}
	wantError(t, v.Answer(q, func(*kvpb.FollowBatch) error { return errors.New("sent") }), kv.ErrWrongStore, "range 2 at LSN 4")
}

func TestSparseTransfersAreSmall(t *testing.T) {
	t.Parallel()
	const ranges, keysEach, valueSize, manifest = 20, 100, 1000, 4 << 10
	key := func(r, i int) string { return numbered(r, 2) + "/" + numbered(i, 3) }
	write := func(m *member, r, keys int) {
		m.must(repeat(keys, func(i int) *kvpb.Request { return txnReq(putOp(key(r, i), make([]byte, valueSize))) })...)
	}
	ahead, behind := newMember(t), newMember(t)
	ahead.must(splitReq(repeat(ranges-1, func(r int) string { return numbered(r+1, 2) })...))
	for r := range ranges {
		write(ahead, r, keysEach)
	}
	for _, tc := range []struct {
		missed string
		do     func()
		values int
	}{
		{"everything", func() {}, ranges * keysEach},
		{"nothing", func() {}, 0},
		{"ten writes", func() { write(ahead, 3, 10) }, 10},
		{"ten writes, a split and a merge", func() {
			write(ahead, 3, 5)
			ahead.must(splitReq(key(3, 2)), mergeReq(numbered(3, 2)))
			write(ahead, 3, 5)
		}, 10},
		{"only trims", func() {
			// A retired range goes one pass after its heirs are trimmed past it.
			ahead.apply(&statepb.Entry{Trims: ahead.planTrims(ahead.now.Add(1e9), ample)})
			trimByPlan(ahead, ahead.now.Add(1e9), ample)
		}, 0},
		{"writes to one range that was trimmed", func() {
			for range 5 {
				write(ahead, 7, keysEach)
			}
			last := ahead.listRanges()[7].Position
			ahead.apply(&statepb.Entry{Trims: []*statepb.Trim{{RangeId: last.RangeId, Lsn: last.AppliedLsn}}})
		}, keysEach},
	} {
		tc.do()
		transfer := ahead.transferTo(behind.cursor())
		if least := tc.values * valueSize; len(transfer) < least || len(transfer) > least*11/10+manifest {
			t.Errorf("having missed %s, a member is sent %d bytes for %d of values", tc.missed, len(transfer), least)
		}
		check(t, behind.install(transfer))
		behind.wantSameAs(ahead)
	}
}
