package fsm

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

func selectOp(s *kvpb.Selection) *kvpb.Op {
	return &kvpb.Op{Kind: kvpb.Op_KIND_SCAN, Span: spanPB("", ""), Selection: s}
}

func compactReq(lsn uint64) *kvpb.Request {
	return &kvpb.Request{Op: &kvpb.Request_Compact{Compact: &kvpb.Compact{Lsn: lsn}}}
}

// scanned runs op as a streamed scan.
func (m *member) scanned(op *kvpb.Op) (*kvpb.OpResult, error) {
	v, result := m.View(), new(kvpb.OpResult)
	defer v.Close()
	req := &kvpb.ScanRequest{Span: op.Span, Selection: op.Selection, Limit: op.Limit, KeysOnly: op.KeysOnly}
	return result, v.Scan(req, func(page *kvpb.ScanPage) error {
		result.Items, result.Count, result.More = append(result.Items, page.Items...), page.Count, page.More
		return nil
	})
}

// selected is what op makes of the items of a plain scan.
func selected(op *kvpb.Op, items []*kvpb.Item) *kvpb.OpResult {
	s, want := op.Selection, &kvpb.OpResult{Count: uint64(len(items))}
	for i, item := range items {
		if !s.CountOnly && uint64(i) < cmp.Or(s.Candidates, latest) &&
			item.ModLsn >= s.MinModLsn && item.ModLsn <= cmp.Or(s.MaxModLsn, latest) &&
			item.CreateLsn >= s.MinCreateLsn && item.CreateLsn <= cmp.Or(s.MaxCreateLsn, latest) {
			want.Items = append(want.Items, item)
		}
	}
	slices.SortStableFunc(want.Items, func(a, b *kvpb.Item) int {
		if s.Descending {
			a, b = b, a
		}
		return [...]int{
			bytes.Compare(a.Key, b.Key), bytes.Compare(a.Value, b.Value), cmp.Compare(a.Version, b.Version),
			cmp.Compare(a.CreateLsn, b.CreateLsn), cmp.Compare(a.ModLsn, b.ModLsn), cmp.Compare(a.Session, b.Session),
		}[s.Order]
	})
	if want.More = op.Limit != 0 && uint64(len(want.Items)) > op.Limit; want.More {
		want.Items = want.Items[:op.Limit]
	}
	for _, item := range want.Items {
		if op.KeysOnly {
			item.Value = nil
		}
	}
	return want
}

func TestSelectionIsAPlainScanFilteredSortedAndCut(t *testing.T) {
	t.Parallel()
	m, random := newMember(t), rand.New(rand.NewPCG(1, 2))
	for range 120 { // values are large enough for several pages
		key := fmt.Sprint("k", random.IntN(40))
		if random.IntN(6) == 0 {
			m.must(txnReq(&kvpb.Op{Kind: kvpb.Op_KIND_DELETE, Key: []byte(key)}))
		} else {
			m.must(txnReq(putOp(key, bytes.Repeat([]byte{byte(random.IntN(9))}, 12<<10))))
		}
	}
	last := m.Meta().Lsn
	sometimes := func(n uint64) uint64 { return (1 + random.Uint64N(n)) * (random.Uint64N(4) / 3) }
	for range 300 {
		op := selectOp(&kvpb.Selection{
			At: sometimes(last), MinCreateLsn: sometimes(last), MaxCreateLsn: sometimes(last), MinModLsn: sometimes(last), MaxModLsn: sometimes(last),
			Order: kvpb.Compare_Field(random.IntN(6)), Descending: random.IntN(2) == 0, Candidates: sometimes(30), CountOnly: random.IntN(20) == 0,
		})
		op.Limit, op.KeysOnly = random.Uint64N(4)*random.Uint64N(8), random.IntN(3) == 0
		want := selected(op, m.do(readReq(op.Selection.At, selectOp(nil))).Txn.Ops[0].Items)
		streamed, err := m.scanned(op)
		check(t, err)
		for how, got := range map[string]*kvpb.OpResult{
			"a scan": streamed, "a read": m.do(readReq(0, op)).Txn.Ops[0], "a command": m.must(txnReq(op)).Txn.Ops[0],
		} {
			if !proto.Equal(got, want) {
				t.Fatalf("%v as %s: %d items of %d, want %d of %d, or their order", op, how, len(got.Items), got.Count, len(want.Items), want.Count)
			}
		}
	}
}

func TestSelectorHoldsLittle(t *testing.T) {
	t.Parallel()
	limited, large := newSelector(&kvpb.Selection{Descending: true}, 3), make([]byte, 1<<20)
	for i := range 1000 {
		_, err := limited.offer(version{key: fmt.Append(nil, i), value: large})
		if check(t, err); len(limited.kept) > 6 || limited.size > 1<<10 {
			t.Fatalf("for a limit of 3, it holds %d keys in %d bytes", len(limited.kept), limited.size)
		}
	}
	unlimited := newSelector(&kvpb.Selection{Descending: true}, 0)
	var err error
	for range kv.MaxSortSize / len(large) {
		_, err = unlimited.offer(version{key: large})
	}
	wantError(t, err, kv.ErrLimit, "keys to sort")
}

func TestWhatAWritingTransactionSees(t *testing.T) {
	t.Parallel()
	m := newMember(t)
	m.must(openReq("s"), txnReq(&kvpb.Op{Kind: kvpb.Op_KIND_PUT, Key: []byte("a"), Value: []byte("old"), Session: 1}))
	for _, first := range []bool{true, false} {
		key := fmt.Append(nil, first)
		absent := &kvpb.Compare{Key: key, Field: kvpb.Compare_FIELD_VERSION, Relation: kvpb.Compare_RELATION_EQUAL}
		req := txnReq(putOp(string(key), nil), selectOp(&kvpb.Selection{At: 2}),
			&kvpb.Op{Kind: kvpb.Op_KIND_TXN, Txn: &kvpb.Txn{Compares: []*kvpb.Compare{absent}}}, getOp(string(key)))
		req.GetTxn().ComparesFirst = first
		if ops := m.must(req).Txn.Ops; ops[1].Count != 1 || ops[2].Txn.Succeeded != first || len(ops[3].Items) != 1 {
			t.Errorf("with compares first %v: %v", first, ops)
		}
	}

	keep := &kvpb.Op{Kind: kvpb.Op_KIND_PUT, Key: []byte("a"), KeepValue: true, KeepSession: true}
	m.must(txnReq(keep, putOp("b", []byte("other"))))
	if item := m.do(readReq(0, getOp("a"))).Txn.Ops[0].Items[0]; string(item.Value) != "old" || item.Session != 1 || item.Version != 2 {
		t.Errorf("a put that keeps everything left %v", item)
	}
	m.must(endReq(1))
	wantError(t, backend.DecodeError(m.do(txnReq(keep)).Error), kv.ErrNotFound, `"a"`)

	keep.Value = []byte("v")
	wantError(t, backend.DecodeError(m.do(txnReq(keep)).Error), kv.ErrInvalid, "keep the value")
	wantError(t, backend.DecodeError(m.do(txnReq(selectOp(&kvpb.Selection{Order: 9}))).Error), kv.ErrInvalid, "order field")
}

func TestCompactionBindsOnlySelectionsAndLasts(t *testing.T) {
	t.Parallel()
	m, behind := newMember(t), newMember(t)
	for _, each := range []*member{m, behind} {
		each.must(repeat(4, func(i int) *kvpb.Request { return txnReq(putOp("a", fmt.Append(nil, i))) })...)
	}
	if resp := m.must(compactReq(3)); resp.Lsn != 5 {
		t.Fatalf("compacting moved the LSN to %d", resp.Lsn)
	}
	wantError(t, backend.DecodeError(m.do(compactReq(6)).Error), kv.ErrFutureLSN, "6")
	check(t, backend.DecodeError(m.do(readReq(2, getOp("a"))).Error))

	m.restart()
	check(t, behind.install(m.transferTo(behind.cursor())))
	restored := newMember(t)
	check(t, restored.install(m.transferTo(nil)))
	check(t, restored.BeginTimeline(Origin{Floor: 100}))
	for _, each := range []*member{m, behind, restored} {
		if floor := each.do(readReq(0)).Compacted; floor != 3 {
			t.Fatalf("the floor is %d", floor)
		}
		below := selectOp(&kvpb.Selection{At: 2})
		_, err := each.scanned(below)
		wantError(t, err, kv.ErrTrimmed, "compacted at 3")
		for _, req := range []*kvpb.Request{readReq(0, below), txnReq(putOp("b", nil), below), compactReq(3)} {
			wantError(t, backend.DecodeError(each.do(req).Error), kv.ErrTrimmed, "compacted at 3")
		}
	}

	// A command is refused by the horizon, whether or not the member has swept.
	atFloor := txnReq(selectOp(&kvpb.Selection{At: 3}))
	m.must(atFloor)
	m.apply(&statepb.Entry{Trims: m.planTrims(m.now.Add(time.Hour), 1)})
	wantError(t, backend.DecodeError(m.do(atFloor).Error), kv.ErrTrimmed, "history")
}

// A command may read the past, so what a member has swept or was sent must not show.
func TestPastReadsInCommandsAgreeOnEveryMember(t *testing.T) {
	swept, unswept, installed := newMember(t), newMember(t), newMember(t)
	both := func(entry *statepb.Entry) {
		swept.apply(entry)
		unswept.apply(entry)
	}
	run := func(req *kvpb.Request) { both(&statepb.Entry{Requests: []*kvpb.Request{req}}) }
	for i := range 24 {
		key := string(rune('a' + i%5))
		run(txnReq(putOp(key, []byte{byte(i)})))
		switch i {
		case 5:
			run(splitReq("b", "d"))
		case 9, 19:
			run(txnReq(&kvpb.Op{Kind: kvpb.Op_KIND_DELETE, Key: []byte("c")}))
		case 14:
			run(mergeReq("d"))
		}
	}
	both(&statepb.Entry{Trims: swept.planTrims(time.Time{}, 1000)})
	swept.sweep()
	check(t, installed.install(swept.transferTo(installed.cursor())))

	answered, refused := 0, 0
	for at := uint64(1); at < 30; at++ {
		for _, span := range []*kvpb.Span{spanPB("", ""), spanPB("a", "b"), spanPB("c", "e"), spanPB("c", "c")} {
			req := txnReq(putOp("z", nil), &kvpb.Op{Kind: kvpb.Op_KIND_SCAN, Span: span, Selection: &kvpb.Selection{At: at}})
			want := unswept.do(req)
			for _, m := range []*member{swept, installed} {
				if got := m.do(req); !proto.Equal(got, want) {
					t.Fatalf("%v at %d: one member answers %v, and another %v", span, at, got, want)
				}
			}
			if want.Error != nil {
				refused++
			} else if len(want.Txn.Ops[1].Items) > 0 {
				answered++
			}
		}
	}
	if answered == 0 || refused == 0 {
		t.Fatalf("%d reads found keys and %d were refused, want some of each", answered, refused)
	}
}
