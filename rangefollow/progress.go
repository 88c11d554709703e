package rangefollow

// Progress is how far one follower has come in one range. The LSNs are those of
// the records of the range, or of those that it was split or merged from. The
// distance between them grows with other ranges' traffic, so it suits comparisons
// better than it suits people.
type Progress struct {
	RangeID uint64 `json:"range_id"`
	// AppliedLSN is the last record that the follower applied.
	AppliedLSN uint64 `json:"applied_lsn"`
	// StreamedLSN is the last record that was sent to it.
	StreamedLSN uint64 `json:"streamed_lsn"`
	// PrimaryLSN is the last record there is, or 0 while that is not known.
	PrimaryLSN uint64 `json:"primary_lsn"`
}

// ApplyLag is the distance from the last applied record to the last there is.
func (p Progress) ApplyLag() uint64 { return p.PrimaryLSN - min(p.AppliedLSN, p.PrimaryLSN) }

// StreamLag is the distance from the last sent record to the last there is.
func (p Progress) StreamLag() uint64 { return p.PrimaryLSN - min(p.StreamedLSN, p.PrimaryLSN) }

// CaughtUp reports whether the last record is known, and applied.
func (p Progress) CaughtUp() bool { return p.FailoverEligible(0) }

// FailoverEligible reports whether the last record is known, and the follower
// has applied to within maxLag of it.
func (p Progress) FailoverEligible(maxLag uint64) bool {
	return p.PrimaryLSN > 0 && p.ApplyLag() <= maxLag
}
