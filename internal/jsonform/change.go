package jsonform

import (
	"iter"

	"github.com/rangestore/rangestore/kv"
)

// The operations that only a stream of changes has.
const (
	opReset = "reset"
	opImage = "image"
	opMark  = "mark"
)

// Change is one line of a stream of changes. Op is "put" or "delete" for a key
// that was written, "reset" for a span whose keys the reader must forget,
// "image" for each key that such a span holds as of LSN, and "mark" once the
// reader holds everything as of LSN again.
type Change struct {
	LSN     uint64 `json:"lsn"`
	RangeID uint64 `json:"range_id,omitempty"`
	Op      string `json:"op"`
	Item
	Span
	Previous             *Item `json:"previous,omitempty"`
	PreviousValueOmitted bool  `json:"previous_value_omitted,omitempty"`
}

// ChangeOf returns the form of a change that was made to a range at lsn.
func ChangeOf(lsn, rangeID uint64, change kv.Change) Change {
	form := Change{LSN: lsn, RangeID: rangeID, Op: opPut, Item: ItemOf(change.Item)}
	if change.Deleted {
		form.Op, form.Item = opDelete, KeyOf(change.Item)
	}
	if change.PreviousValueOmitted {
		form.Previous, form.PreviousValueOmitted = new(KeyOf(*change.Previous)), true
	} else if change.Previous != nil {
		form.Previous = new(ItemOf(*change.Previous))
	}
	return form
}

// ResetOf returns the line that announces an image of span as of lsn.
func ResetOf(lsn uint64, span kv.Span) Change {
	return Change{LSN: lsn, Op: opReset, Span: SpanOf(span)}
}

// ImageOf returns the line for one item of an image as of lsn.
func ImageOf(lsn uint64, item kv.Item) Change {
	return Change{LSN: lsn, Op: opImage, Item: ItemOf(item)}
}

// MarkOf returns the line that ends what a reset began.
func MarkOf(lsn uint64) Change { return Change{LSN: lsn, Op: opMark} }

// LeaseChange is the line, with Op "lease", that gives a range's holder and
// guard as of LSN.
type LeaseChange struct {
	Change
	// Holder is empty if, and only if, the range is not leased.
	Holder  string       `json:"holder"`
	Session kv.SessionID `json:"session,omitempty"`
	Guarded bool         `json:"guarded"`
}

// LeaseChangeOf returns the form of lease. The range's span may be nil.
func LeaseChangeOf(lsn, rangeID uint64, span *kv.Span, lease kv.LeaseChange) LeaseChange {
	form := LeaseChange{
		Change: Change{LSN: lsn, RangeID: rangeID, Op: "lease"},
		Holder: holderOf(lease.Holder, lease.HolderName), Session: lease.Holder, Guarded: lease.Guarded,
	}
	if span != nil {
		form.Span = SpanOf(*span)
	}
	return form
}

// LeaseChangesOf yields the holders that one event of a stream tells of: those of
// the ranges of a reset, and the lease changes among a transaction's records.
func LeaseChangesOf(lsn uint64, ranges []kv.Range, records []kv.Record) iter.Seq[LeaseChange] {
	return func(yield func(LeaseChange) bool) {
		for _, r := range ranges {
			if !yield(LeaseChangeOf(lsn, r.ID, &r.Span, kv.LeaseChange{Holder: r.Holder, HolderName: r.HolderName, Guarded: r.Guarded})) {
				return
			}
		}
		for _, record := range records {
			var span *kv.Span
			if record.Succession != nil {
				span = &record.Succession.Span
			}
			if record.Lease != nil && !yield(LeaseChangeOf(lsn, record.RangeID, span, *record.Lease)) {
				return
			}
		}
	}
}
