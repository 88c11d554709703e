package kv

// Verification is the result of comparing what the members hold on disk.
type Verification struct {
	// LSN is the point at which they were compared.
	LSN         uint64
	Members     []VerifiedMember
	Differences []Difference
}

// VerifiedMember is a voter or a learner.
type VerifiedMember struct {
	ID, Name string
	// Err says why the member could not be compared, or is nil.
	Err error
}

// Difference is one part of the state that members do not agree on.
type Difference struct {
	Part Part
	// RangeID is 0 for a part that belongs to no range.
	RangeID uint64
	Span    Span
	// Members names those outside the largest group that agrees, or all of them
	// if no group is the largest.
	Members []string
}

// Part is a share of a member's state that is compared on its own.
type Part string

// Each range has the first three parts, and the store as a whole has the others.
const (
	PartDescriptor Part = "descriptor" // bounds, position, lease and sizes
	PartKeys       Part = "keys"       // the latest keys and values
	PartHistory    Part = "history"    // records, and replaced values
	PartSessions   Part = "sessions"
	PartRequests   Part = "requests" // the answers kept for retries
	PartTokens     Part = "tokens"
	PartMeta       Part = "meta" // counters, and the place in the log
)
