package fsm

import (
	"cmp"
	"fmt"

	"github.com/tidwall/btree"

	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
)

// tail reads the records of some ranges in LSN order, from their own indexes.
// It holds no iterator, so it can be left and taken up again with a new reader.
type tail struct {
	// unread has the ranges that have not been looked at yet.
	unread []*statepb.Range
	after  uint64
	queue  *btree.BTreeG[upcoming]
	// recent, unless nil, spares reads. Its records lack their running totals.
	recent *recent
}

// upcoming is a range's next record.
type upcoming struct {
	rng  *statepb.Range
	lsn  uint64
	kept *recentRecord // or nil
}

func newTail(ranges []*statepb.Range, after uint64, recent *recent) *tail {
	// At one LSN older ranges come first, so a range retires before its
	// successors begin.
	inOrder := func(a, b upcoming) bool {
		return cmp.Or(cmp.Compare(a.lsn, b.lsn), cmp.Compare(a.rng.Id, b.rng.Id)) < 0
	}
	return &tail{unread: ranges, after: after, recent: recent, queue: btree.NewBTreeGOptions(inOrder, btree.Options{NoLocks: true})}
}

// next returns the next record, or nil at the end.
func (t *tail) next(r *reader) (upcoming, *statepb.Record) {
	for _, rng := range t.unread {
		// The two ranges that a store begins with have no first record.
		t.enqueue(r, rng, max(t.after, rng.Horizon, 1))
	}
	t.unread = nil

	next, ok := t.queue.PopMin()
	var record *statepb.Record
	switch {
	case next.kept != nil:
		record = next.kept.record()
	case ok && r.nextRecord(next.rng.Id, next.lsn-1) != 0:
		record = r.record()
	default:
		return upcoming{}, nil
	}
	t.enqueue(r, next.rng, next.lsn)
	return next, record
}

func (t *tail) enqueue(r *reader, rng *statepb.Range, after uint64) {
	if after >= rng.Lsn {
		return
	}
	if kept := t.recent.next(rng.Id, after); kept != nil {
		t.queue.Set(upcoming{rng, kept.lsn, kept})
	} else if lsn := r.nextRecord(rng.Id, after); lsn != 0 {
		t.queue.Set(upcoming{rng: rng, lsn: lsn})
	} else {
		r.fail(fmt.Errorf("%w: range %d has lost its records from LSN %d to %d", kv.ErrDamaged, rng.Id, after+1, rng.Lsn))
	}
}
