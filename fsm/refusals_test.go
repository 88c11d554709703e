package fsm

import (
	"testing"
	"time"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/kv/kvpb"
)

func TestRefusalsNameThePresentHolderAndAreBounded(t *testing.T) {
	m := newMember(t)
	m.must(openReq("old"), openReq("new"))
	acquire := func(session uint64, start, end string) *kvpb.Range {
		return m.must(acquireReq(session, spanPB(start, end))).Ranges[0]
	}
	fenceOf := func(r *kvpb.Range) *kvpb.Fence { return convert.FencePB(convert.Range(r).Fence()) }
	write := func(key string, fences ...*kvpb.Fence) {
		req := txnReq(putOp(key, nil))
		req.GetTxn().Fences = fences
		m.now = m.now.Add(time.Second)
		m.do(req)
	}
	kept, merged := fenceOf(acquire(1, "a", "b")), fenceOf(acquire(1, "m", "n"))
	write("a", kept)
	write("a") // refused, but not for a fence
	wantEqual(t, "refusals while the leases last", m.Refusals(), nil)

	m.must(endReq(1))
	same, wider := acquire(2, "a", "b"), acquire(2, "k", "p")
	write("a", kept)
	write("m", fenceOf(same), merged)
	write("a", kept)
	wantEqual(t, "refusals", m.Refusals(), []*kvpb.Refusal{
		{Fence: kept, Count: 2, TimeUnixMicro: m.now.UnixMicro(), Range: same},
		{Fence: merged, Count: 1, TimeUnixMicro: m.now.Add(-time.Second).UnixMicro(), Range: wider},
	})

	var unknown *kvpb.Fence
	for i := range uint64(2 * maxRefusals) {
		unknown = &kvpb.Fence{RangeId: 1000 + i, Term: 1, Epoch: 1}
		write("a", unknown)
	}
	if all := m.Refusals(); len(all) != maxRefusals || all[0].Fence.RangeId != unknown.RangeId || all[0].Range != nil {
		t.Fatalf("there are %d refusals, the first %v", len(all), all[0])
	}
}
