package fsm

import (
	"fmt"
	"testing"
	"time"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

func withKey(key, fingerprint string, req *kvpb.Request) *kvpb.Request {
	return &kvpb.Request{Op: req.Op, Idempotency: &kvpb.Idempotency{Key: []byte(key), Fingerprint: []byte(fingerprint)}}
}

func TestAReceiptLastsForItsWindowWhereverTheStateGoes(t *testing.T) {
	t.Parallel()
	first, put := newMember(t), withKey("a", "f", txnReq(putOp("k", nil)))
	wantReplay := func(m *member) {
		t.Helper()
		lsn := m.Meta().Lsn
		if resp := m.must(put); !resp.Replayed || resp.Lsn != 2 || m.Meta().Lsn != lsn {
			t.Fatalf("the retry got %v, and the store went from LSN %d to %d", resp, lsn, m.Meta().Lsn)
		}
	}
	if resp := first.must(put, put); !resp.Replayed || first.Meta().Lsn != 2 {
		t.Fatalf("a retry in the same entry got %v", resp)
	}
	wantError(t, backend.DecodeError(first.do(withKey("a", "g", put)).Error), backend.ErrKeyReused, "idempotency key")
	first.restart()
	wantReplay(first)

	m := newMember(t)
	check(t, m.install(first.transferTo(nil)))
	m.wantSameAs(first)
	wantReplay(m)
	check(t, m.BeginTimeline(Origin{Floor: 100, RaftIndex: 1, RaftTerm: 1}))
	m.now = m.now.Add(receiptWindow)
	wantReplay(m)

	m.must(withKey("later", "f", put))
	m.now = m.now.Add(time.Microsecond)
	if m.must(put).Replayed || !m.must(withKey("later", "f", put)).Replayed {
		t.Fatal("the wrong receipt expired")
	}
}

func TestExpiredReceiptsLeaveNothing(t *testing.T) {
	t.Parallel()
	m := newMember(t)
	m.must(repeat(maxExpiredReceipts+1, func(i int) *kvpb.Request { return withKey(fmt.Sprint(i), "", endReq(0)) })...)
	m.now = m.now.Add(2 * receiptWindow)
	for _, want := range []int{1, 0} {
		m.apply(new(statepb.Entry))
		if n, times := m.stored(spaceReceipts), m.stored(spaceReceiptTimes); n != want || times != want {
			t.Fatalf("%d receipts and %d times are stored, want %d", n, times, want)
		}
	}
	if size := m.Meta().ReceiptsSize; size != 0 {
		t.Fatalf("no receipts take %d bytes", size)
	}
}

func TestFullReceiptsRefuseNewKeysAndForgetNone(t *testing.T) {
	t.Parallel()
	m := newMember(t)
	m.must(txnReq(putOp("big", make([]byte, kv.MaxValueSize))))
	large := func(i int) *kvpb.Request { return withKey(fmt.Sprint(i), "", txnReq(getOp("big"))) }
	m.must(repeat(maxReceiptsSize/kv.MaxValueSize, large)...)

	put := withKey("new", "", txnReq(putOp("k", nil)))
	wantError(t, backend.DecodeError(m.do(put).Error), kv.ErrOverloaded, "64 MiB")
	if !m.must(large(0)).Replayed || m.Meta().Lsn != 2 {
		t.Fatalf("a receipt is gone, or the refused write ran: LSN %d", m.Meta().Lsn)
	}
	m.must(txnReq(putOp("without a key", nil)))
	m.now = m.now.Add(2 * receiptWindow)
	if m.must(put).Replayed {
		t.Fatal("the refusal for lack of room was remembered")
	}
}

func TestReceiptsAgeAfterAClockWasSetBack(t *testing.T) {
	t.Parallel()
	m, put := newMember(t), withKey("a", "", txnReq(putOp("k", nil)))
	m.must(put)
	m.now = m.now.Add(-24 * time.Hour)
	for i, want := range []bool{true, true, false} {
		if m.must(put).Replayed != want {
			t.Fatalf("after %d windows, replayed is not %v", i, want)
		}
		m.now = m.now.Add(receiptWindow)
	}
}
