package fsm

import (
	"testing"
	"time"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

func TestPreviousValuesOfOneLSNAreBounded(t *testing.T) {
	t.Parallel()
	const fit = kv.MaxPreviousSize / kv.MaxValueSize
	m, value := newMember(t), make([]byte, kv.MaxValueSize)
	m.must(splitReq(numbered(fit/2, 6))) // the bound spans records
	for i := range fit + 2 {
		m.must(txnReq(putOp(numbered(i, 6), value)))
	}
	after := m.must(txnReq(putOp("z", value))).Lsn
	m.must(txnReq(&kvpb.Op{Kind: kvpb.Op_KIND_DELETE_SPAN, Span: spanPB("", "z")}))
	m.must(txnReq(putOp("z", nil)))

	var changes []*kvpb.Change
	for _, record := range hear(t, m.follow(Question{Spans: []kv.Span{userKeys()}, After: after, Previous: true})).records {
		changes = append(changes, record.Changes...)
	}
	if len(changes) != fit+3 {
		t.Fatalf("got %d changes, want %d", len(changes), fit+3)
	}
	for i, c := range changes {
		omitted, size := i == fit || i == fit+1, len(value)
		if omitted {
			size = 0
		}
		if c.PreviousValueOmitted != omitted || len(c.Previous.Value) != size || c.Previous.Version != 1 {
			t.Errorf("change %d replaced version %d, of %d bytes; omitted: %v", i, c.Previous.Version, len(c.Previous.Value), c.PreviousValueOmitted)
		}
	}
}

func TestProgressCountsAncestorsRecords(t *testing.T) {
	m := newMember(t)
	applied := m.must(txnReq(putOp("k", nil))).Lsn
	overwrite(m, "k", 100)
	m.now = m.now.Add(10 * time.Second)
	progress := func() *kvpb.RangeProgress {
		v := m.View()
		defer v.Close()
		all, err := v.Progress([]kv.Span{kv.Prefix("k")}, applied, applied+1, m.now)
		check(t, err)
		return all[0]
	}
	// Each reshaping adds a last record and a first one.
	for i, reshape := range []*kvpb.Request{splitReq("m"), mergeReq("m")} {
		m.must(reshape)
		p := progress()
		if p.RecordsBehind != uint64(102+2*i) || p.BehindMicro != 10e6 || p.AppliedLsn != applied || p.StreamedLsn != applied+1 || p.NeedsImage {
			t.Fatalf("after %v, progress is %v", reshape, p)
		}
	}
	trimByPlan(m, time.Time{}, 0)
	if p := progress(); !p.NeedsImage || p.AppliedLsn != 0 {
		t.Fatalf("with history gone, progress is %v", p)
	}
}
