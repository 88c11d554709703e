package fsm

import (
	"testing"
	"time"

	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

const ample = 1 << 40

func overwrite(m *member, key string, times int) {
	m.must(repeat(times, func(int) *kvpb.Request { return txnReq(putOp(key, make([]byte, 1000))) })...)
}

// trimByPlan trims and sweeps, after which the same plan must be empty.
func trimByPlan(m *member, before time.Time, budget int64) {
	m.t.Helper()
	m.apply(&statepb.Entry{Trims: m.planTrims(before, budget)})
	m.sweep()
	if again := m.planTrims(before, budget); again != nil {
		m.t.Fatalf("the plan left %v", again)
	}
}

func TestBusyRangeNeverPushesOutQuietOne(t *testing.T) {
	m := newMember(t)
	m.must(splitReq("m"))
	overwrite(m, "quiet", 20)
	const budget = 100 << 10
	for range 5 {
		overwrite(m, "busy", 2*minRangeDeletion)
		trimByPlan(m, time.Time{}, budget)
		busy, quiet := m.listRanges()[0], m.listRanges()[1]
		if kept := busy.HistoryBytes + quiet.HistoryBytes; quiet.Horizon != 0 || kept > budget || kept < budget*3/4 {
			t.Fatalf("with a budget of %d: busy %v, quiet %v", budget, busy, quiet)
		}
		if versions, records := m.stored(spaceVersions), m.stored(spaceRecords); max(versions, records) > budget/1000 {
			t.Fatalf("%d versions and %d records are left on disk", versions, records)
		}
	}
}

func TestTrimByAge(t *testing.T) {
	const record = recordOverhead + changeOverhead + 2 + 1000
	for _, tc := range []struct {
		name                   string
		data, old, young, kept int
	}{
		{"all are young", 0, 0, 30, 30},
		{"the old go", 0, 30, 7, 7},
		{"all go", 0, 30, 0, 0},
		{"a small tail stays", 5 * record * smallTail, 30, 0, 5},
		{"the young count toward the tail", 5 * record * smallTail, 30, 2, 5},
		{"the young may be more than the tail", 5 * record * smallTail, 30, 8, 8},
	} {
		t.Run(tc.name, func(t *testing.T) {
			m := newMember(t)
			if tc.data > 0 {
				m.must(txnReq(putOp("data", make([]byte, tc.data))))
			}
			if tc.old > 0 {
				overwrite(m, "k", tc.old)
			}
			if m.now = m.now.Add(time.Hour); tc.young > 0 {
				overwrite(m, "k", tc.young)
			}
			trimByPlan(m, m.now, ample)
			if kept := m.stored(spaceRecords); kept != tc.kept || m.listRanges()[0].HistoryBytes != int64(kept*record) {
				t.Fatalf("%d records are kept, want %d: %v", kept, tc.kept, m.listRanges())
			}
		})
	}
}

func TestMergingWithEmptyRangeKeepsTail(t *testing.T) {
	for name, reshape := range map[string][]*kvpb.Request{
		"that was never written": {mergeReq("m")},
		"that was split off":     {splitReq("l"), mergeReq("l")},
		"that was emptied":       {txnReq(putOp("z", nil)), txnReq(&kvpb.Op{Kind: kvpb.Op_KIND_DELETE, Key: []byte("z")}), mergeReq("m")},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMember(t)
			m.must(splitReq("m"))
			after := m.must(txnReq(putOp("data", make([]byte, 100_000)))).Lsn
			overwrite(m, "k", 3)
			for _, req := range reshape {
				m.must(req)
				m.now = m.now.Add(time.Hour)
				for trims := m.planTrims(m.now, ample); trims != nil; trims = m.planTrims(m.now, ample) {
					m.apply(&statepb.Entry{Trims: trims})
				}
			}
			changes := 0
			for _, event := range m.follow(Question{Spans: []kv.Span{kv.Span{End: []byte("m")}}, After: after}) {
				if event.GetRestart() != nil {
					t.Fatalf("the follower was sent an image of %v", event.GetRestart().Spans)
				}
				changes += len(event.GetRecord().GetChanges())
			}
			if changes != 3 {
				t.Fatalf("the follower was sent %d changes, want 3", changes)
			}
		})
	}
}

func TestRetiredRangesGo(t *testing.T) {
	reshape := func(m *member, times int) {
		m.must(repeat(2*times, func(i int) *kvpb.Request { return []*kvpb.Request{splitReq("m"), mergeReq("m")}[i%2] })...)
	}
	retiredCount := func(m *member) int { return m.stored(spaceRanges) - len(m.listRanges()) - 1 }

	t.Run("over the budget, and not with age", func(t *testing.T) {
		m := newMember(t)
		reshape(m, 5)
		if trimByPlan(m, m.now.Add(time.Second), ample); retiredCount(m) != 15 {
			t.Fatalf("%d old ranges are left of 15", retiredCount(m))
		}
		if trimByPlan(m, time.Time{}, 0); retiredCount(m) != 0 || m.stored(spaceRecords) != 0 {
			t.Fatalf("%d ranges and %d records are left", retiredCount(m), m.stored(spaceRecords))
		}
	})
	t.Run("once no follower can use them", func(t *testing.T) {
		m := newMember(t)
		reshape(m, 2)
		m.must(txnReq(putOp("k", nil)))
		live := m.listRanges()[0].Position
		// Each plan takes one generation.
		for trims := []*statepb.Trim{{RangeId: live.RangeId, Lsn: live.AppliedLsn}}; trims != nil; trims = m.planTrims(time.Time{}, ample) {
			m.apply(&statepb.Entry{Trims: trims})
		}
		if retiredCount(m) != 0 {
			t.Fatalf("%d ranges are left", retiredCount(m))
		}
	})
	t.Run("when there are too many", func(t *testing.T) {
		m := newMember(t)
		reshape(m, maxRetired/3+10)
		if trimByPlan(m, time.Time{}, ample); retiredCount(m) != maxRetired {
			t.Fatalf("%d ranges are left, want %d", retiredCount(m), maxRetired)
		}
	})
}

func TestBackgroundWorkSpansManyReads(t *testing.T) {
	t.Parallel()
	const keys = 2*keysPerRead + 5
	m := newMember(t)
	putKeys(m, keys, 6, 0)
	m.must(splitReq(numbered(5, 6)))
	v := m.View()
	defer v.Close()
	recounts, err := v.Recount(t.Context())
	check(t, err)
	m.must(txnReq(putOp("later", nil)))
	m.apply(&statepb.Entry{Recounts: append(recounts, recounts...)})
	if r := m.listRanges(); r[0].Keys != 5 || r[1].Keys != keys-5+1 || r[1].Bytes != (keys-5)*6+5 || r[1].Estimated {
		t.Fatalf("after a recount: %v", r)
	}

	m.must(txnReq(&kvpb.Op{Kind: kvpb.Op_KIND_DELETE_SPAN, Span: spanPB("", "later")}))
	m.must(repeat(keys, func(int) *kvpb.Request { return txnReq(putOp("later", nil)) })...)
	if h := hear(t, m.follow(Question{Spans: []kv.Span{kv.Prefix("z")}, After: m.Meta().Lsn - keys})); h.records != nil || len(h.mark.Positions) != 1 {
		t.Fatalf("a follower of other keys got %d records and the mark %v", len(h.records), h.mark)
	}
	trimByPlan(m, time.Time{}, 0)
	if versions := m.stored(spaceVersions); versions != 1 {
		t.Fatalf("%d versions are left, want 1", versions)
	}
}
