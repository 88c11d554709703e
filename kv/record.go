package kv

import "time"

// Record is what one command did to one range. There is at most one for each
// range and LSN, so LSNs are dense in the store and sparse in a range.
type Record struct {
	RangeID, LSN uint64
	// Term and OwnershipEpoch are the authority that the record was made under.
	Term, OwnershipEpoch uint64
	// Time is the leader's clock at commit. It never goes back.
	Time    time.Time
	Changes []Change
	// Lease is set if the range's holder or guard changed.
	Lease *LeaseChange
	// Succession is set on the first and the last record of a range.
	Succession *Succession
}

// Change is one key written or deleted. A transaction that writes a key twice
// leaves only the last change.
type Change struct {
	// Item is the key as written. A deleted one has only Key and ModLSN.
	Item
	Deleted bool
	// Previous is what was replaced, if the key existed and it was asked for.
	Previous *Item
	// PreviousValueOmitted says that Previous lacks its value, because those of
	// the transaction within the followed span have passed [MaxPreviousSize].
	PreviousValueOmitted bool
	// Ordinal orders the changes of one transaction across its records.
	Ordinal uint32
}

// LeaseChange gives a range's holder and guard after a record.
type LeaseChange struct {
	// Holder is zero if the range is now unleased.
	Holder     SessionID
	HolderName string
	Guarded    bool
}

// Succession ties a range to the ones that it was split or merged from, in its
// first record, or into, in its last.
type Succession struct {
	Span                     Span
	Predecessors, Successors []uint64
}
