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

// ChangeOf returns the form of a change that was made to a range at lsn.
func ChangeOf(lsn, rangeID uint64, change kv.Change) Change {
	if change.Deleted {
		return Change{LSN: lsn, RangeID: rangeID, Op: opDelete, Item: KeyOf(change.Item)}
	}
	return Change{LSN: lsn, RangeID: rangeID, Op: opPut, Item: ItemOf(change.Item)}
}

// ResetOf returns the line that announces an image of span as of lsn.
func ResetOf(lsn uint64, span kv.Span) Change {
	return Change{LSN: lsn, Op: "reset", Span: spanOf(span)}
}

// ImageOf returns the line for one item of an image as of lsn.
func ImageOf(lsn uint64, item kv.Item) Change {
	return Change{LSN: lsn, Op: "image", Item: ItemOf(item)}
}
