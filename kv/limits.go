package kv

import "time"

// Limits on keys, values and one transaction. Passing one earns [ErrLimit].
const (
	MaxKeySize     = 8 << 10
	MaxValueSize   = 2 << 20
	MaxRequestSize = 4 << 20
	MaxResultSize  = 4 << 20
	// MaxRecordsSize bounds the keys and values that one transaction writes,
	// and the keys that it deletes.
	MaxRecordsSize = 16 << 20
	// MaxOps counts the operations, compares and fences of every branch.
	MaxOps         = 10_000
	MaxKeysVisited = 100_000
	// MaxNesting counts the outermost transaction as one level.
	MaxNesting = 8
)

// MaxFollowSpansSize bounds the start and end keys, added up, of the spans that
// one stream follows. There may be [MaxRanges] of them.
const MaxFollowSpansSize = 2 << 20

// MaxSortSize bounds what a sorted read holds while it sorts: the keys that it
// may yet return, and their values if it sorts by those.
const MaxSortSize = 256 << 20

// MaxPreviousSize bounds the previous values that a follower is sent with one
// transaction. Passing it is no error: see [Change.PreviousValueOmitted].
const MaxPreviousSize = 64 << 20

// Limits on sessions and ranges. Ending a session is never refused, so what it
// may hold is limited as keys are attached.
const (
	MinSessionTTL      = time.Second
	MaxSessionTTL      = 365 * 24 * time.Hour
	MaxNameSize        = 256
	MaxMetadataSize    = 4 << 10
	MaxSessionKeys     = 100_000
	MaxSessionKeysSize = 8 << 20
	MaxSessions        = 50_000
	MaxRanges          = 50_000
)
