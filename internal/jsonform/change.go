package jsonform

import "github.com/rangestore/rangestore/kv"

// Change is one line of a stream of changes. Op is "put" or "delete" for a key
// that was written, "reset" for a span whose keys the reader must forget, and
// "image" for each key that such a span holds as of LSN.
type Change struct {
	LSN     uint64 `json:"lsn"`
	RangeID uint64 `json:"range_id,omitempty"`
	Op      string `json:"op"`
	Item
	Span
}

// ChangeOf returns the form of one of record's changes.
func ChangeOf(record kv.Record, change kv.Change) Change {
	if change.Deleted {
		return Change{LSN: record.LSN, RangeID: record.RangeID, Op: opDelete, Item: KeyOf(change.Item)}
	}
	return Change{LSN: record.LSN, RangeID: record.RangeID, Op: opPut, Item: ItemOf(change.Item)}
}

// ResetOf returns the line that announces an image of span as of lsn.
func ResetOf(lsn uint64, span kv.Span) Change {
	return Change{LSN: lsn, Op: "reset", Span: spanOf(span)}
}

// ImageOf returns the line for one item of an image as of lsn.
func ImageOf(lsn, rangeID uint64, item kv.Item) Change {
	return Change{LSN: lsn, RangeID: rangeID, Op: "image", Item: ItemOf(item)}
}
