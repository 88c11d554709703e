package rangefollow

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/rangestore/rangestore/kv"
)

// Cursor says what a consumer holds: its span as of one LSN of one timeline.
// The zero Cursor holds nothing, and is sent an image.
type Cursor struct {
	// StoreID and Timeline are empty until the consumer has met the store.
	StoreID  string `json:"store_id"`
	Timeline uint64 `json:"timeline"`
	LSN      uint64 `json:"lsn"`
}

// Since returns the cursor whose first transaction is the one at lsn, or else
// the next one in the span.
func Since(lsn uint64) Cursor {
	// A new store is at LSN 1, so no key changed before LSN 2.
	return Cursor{LSN: max(lsn, 2) - 1}
}

// Kind says what an [Event] is.
type Kind int

// The kinds of event. Where history is gone, a consumer gets a reset, images,
// the transactions of the spans that were not reset, and a mark.
const (
	// KindTxn is one whole transaction, lease change, split or merge: every
	// record of one LSN, clipped to the followed span.
	KindTxn Kind = iota + 1
	// KindMark says that everything through its LSN has been delivered.
	KindMark
	// KindReset says that history no longer reaches back to the cursor for
	// Spans. Forget their keys; images of them follow.
	KindReset
	// KindImage is some of the items of the spans that were reset.
	KindImage
	// KindAbort says that the stream broke between a reset and its mark. Drop
	// everything since the reset. It is sent only under [Options.Staged].
	KindAbort
)

// String returns the kind's name, such as "reset".
func (k Kind) String() string {
	switch k {
	case KindTxn:
		return "txn"
	case KindMark:
		return "mark"
	case KindReset:
		return "reset"
	case KindImage:
		return "image"
	case KindAbort:
		return "abort"
	}
	return fmt.Sprintf("Kind(%d)", int(k))
}

// Event is one step of a followed span. A consumer may keep what an event
// refers to, but must not change it.
type Event struct {
	Kind Kind
	// LSN is that of the transaction or the mark, or the one that a reset and
	// its images stand at.
	LSN uint64
	// Records are those of a transaction, at most one for each range.
	Records []kv.Record
	// Spans are those of a reset, in key order.
	Spans []kv.Span
	// Ranges, on a reset, are all that overlap the followed span as of LSN, in key
	// order, with their holders. They stand in for the lease changes, splits and
	// merges whose records are gone.
	Ranges []kv.Range
	// Items are those of an image, in key order.
	Items []kv.Item
	// Current is set on a mark that a quorum confirmed to be the store's latest
	// LSN. It may have waited in the stream since, so CurrentAt says what it
	// proves: it covers every write that was acknowledged before that time on
	// this process's clock.
	Current   bool
	CurrentAt time.Time
	// Clock, on a mark, is the store's: no later record has an earlier time. It
	// moves with every write to any range and every renewal of a session, and is
	// zero until the first.
	Clock time.Time
	// Partial is set from a reset up to, but not on, its mark. What the consumer
	// holds meanwhile is not the span as of any one LSN.
	Partial bool

	// Cursor is where to resume once this event is applied. It is safe to save
	// after every event, partial ones included; LSN is not.
	Cursor Cursor
	// Moved holds the positions that this event changed or added, and Retired
	// the ranges whose positions it dropped. A consumer that saves them, and
	// hands them back in [Options.Positions], keeps its gate across restarts.
	Moved   []RangeStreamPosition
	Retired []uint64
}

// Changes yields the changes of a transaction in the order in which it made
// them, each with the id of its range.
func (e Event) Changes() iter.Seq2[uint64, kv.Change] {
	type placed struct {
		rangeID uint64
		change  *kv.Change
	}
	return func(yield func(uint64, kv.Change) bool) {
		var all []placed
		for _, record := range e.Records {
			for i := range record.Changes {
				all = append(all, placed{record.RangeID, &record.Changes[i]})
			}
		}
		slices.SortStableFunc(all, func(a, b placed) int { return cmp.Compare(a.change.Ordinal, b.change.Ordinal) })
		for _, p := range all {
			if !yield(p.rangeID, *p.change) {
				return
			}
		}
	}
}
