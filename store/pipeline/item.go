package pipeline

import (
	"time"

	"github.com/rangestore/rangestore/kv"
)

// Item is one step of an input: a transaction, a line of a file, or a piece of an image.
type Item struct {
	// Input names the input that it came from. The pipeline sets it.
	Input string
	// Position is above 0, and says where in its input the item stands: an LSN, say,
	// or a line number. It is the same when the item is read again. So an output
	// that has stored the position of a whole item skips all items at or below it.
	Position uint64
	// Partial is set on all but the last of a run of items that only together
	// bring a copy from one position to another, as a reset and its images do.
	// Positions within a run are in no order, and none is above the last one's.
	// During a run, no other input is polled and no barrier falls.
	Partial bool
	// Time is when the event happened, or zero if that is not known.
	Time time.Time

	// Reset holds spans whose history is gone. Forget their keys; images follow.
	Reset []kv.Span
	// Changes are in the order in which they were made.
	Changes []Change
}

// Change puts or deletes one key.
type Change struct {
	Key, Value []byte
	Deleted    bool
	// ModLSN is the LSN of the change in its source, or 0 if that is not a store.
	ModLSN uint64
}

// Batch is the items that outputs are given together.
type Batch struct {
	// Items may be empty, if only the watermark has moved.
	Items []Item
	// Watermark is the least of those of the unfinished inputs, with Items taken
	// into account. It is zero while there is none. It never goes back, except that
	// a recovery returns it to the checkpoint, together with the items.
	Watermark time.Time
}
