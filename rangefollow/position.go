package rangefollow

import (
	"fmt"

	"github.com/rangestore/rangestore/kv"
)

// RangeStreamPosition is the gate of one range: how far a copy has applied it,
// and the lowest term and epoch that the copy still accepts. It converts to and
// from [kv.Position].
type RangeStreamPosition struct {
	RangeID       uint64 `json:"range_id"`
	AppliedLSN    uint64 `json:"applied_lsn"`
	AcceptedTerm  uint64 `json:"accepted_term"`
	AcceptedEpoch uint64 `json:"accepted_epoch"`
}

// New returns the position of a copy that has applied a range through
// appliedLSN, and accepts nothing below the given term and epoch.
func New(rangeID, appliedLSN, acceptedTerm, acceptedEpoch uint64) RangeStreamPosition {
	return RangeStreamPosition{rangeID, appliedLSN, acceptedTerm, acceptedEpoch}
}

// AtOrigin returns the position that has applied nothing and accepts any
// authority.
func AtOrigin(rangeID uint64) RangeStreamPosition {
	return RangeStreamPosition{RangeID: rangeID}
}

// Authority is the term and epoch that a record was made under, or the lowest
// that a position accepts. The two are separate floors, and equal passes.
type Authority struct {
	Term, Epoch uint64
}

// Authority returns the floors of p.
func (p RangeStreamPosition) Authority() Authority {
	return Authority{Term: p.AcceptedTerm, Epoch: p.AcceptedEpoch}
}

// admit decides whether what was made under made clears the floors in a.
func (a Authority) admit(made Authority) Decision {
	switch {
	case made.Term < a.Term:
		return StaleTerm
	case made.Epoch < a.Epoch:
		return StaleEpoch
	}
	return Apply
}

// Decision is what the gate says of a record. The zero Decision admits nothing.
type Decision int

// The decisions, in the order in which [RangeStreamPosition.Classify] tries them.
const (
	// SkipOtherRange is for a record of another range.
	SkipOtherRange Decision = iota
	// SkipReplayed is for a record at or below the applied LSN.
	SkipReplayed
	// StaleTerm is for a record made in a term below the floor.
	StaleTerm
	// StaleEpoch is for a record made in an epoch below the floor.
	StaleEpoch
	// Apply admits the record.
	Apply
)

// String returns the decision's name, such as "stale_epoch".
func (d Decision) String() string {
	switch d {
	case SkipOtherRange:
		return "skip_other_range"
	case SkipReplayed:
		return "skip_replayed"
	case StaleTerm:
		return "stale_term"
	case StaleEpoch:
		return "stale_epoch"
	case Apply:
		return "apply"
	}
	return fmt.Sprintf("Decision(%d)", int(d))
}

// Classify says what to do with a record. Any LSN above the applied one will
// do, because a range's LSNs have gaps.
func (p RangeStreamPosition) Classify(record kv.Record) Decision {
	switch {
	case record.RangeID != p.RangeID:
		return SkipOtherRange
	case record.LSN <= p.AppliedLSN:
		return SkipReplayed
	}
	return p.Authority().admit(Authority{Term: record.Term, Epoch: record.OwnershipEpoch})
}

// Advance takes the record's LSN and raises each floor to the record's. For
// another range or an old LSN it does nothing. It does not fence: call it on
// records that [RangeStreamPosition.Classify] admitted.
func (p *RangeStreamPosition) Advance(record kv.Record) {
	if record.RangeID != p.RangeID || record.LSN <= p.AppliedLSN {
		return
	}
	p.AppliedLSN = record.LSN
	p.AcceptedTerm = max(p.AcceptedTerm, record.Term)
	p.AcceptedEpoch = max(p.AcceptedEpoch, record.OwnershipEpoch)
}

// CatchupPlan is what the gate makes of a run of records.
type CatchupPlan struct {
	// Apply holds the indices of the admitted records, in order.
	Apply []int
	// Rejected lists the records of a deposed owner. Replays and records of
	// other ranges are only skipped.
	Rejected []Reject
	// Resume is the position after the admitted records.
	Resume RangeStreamPosition
	// Scanned counts the records that were looked at.
	Scanned int
}

// Reject names a record that failed the gate, and why.
type Reject struct {
	LSN    uint64
	Reason Decision
}

// PlanCatchup passes records through the gate in the order given. Each admitted
// one raises the floors for those after it.
func PlanCatchup(from RangeStreamPosition, records []kv.Record) CatchupPlan {
	plan := CatchupPlan{Resume: from, Scanned: len(records)}
	for i, record := range records {
		switch decision := plan.Resume.Classify(record); decision {
		case Apply:
			plan.Apply = append(plan.Apply, i)
			plan.Resume.Advance(record)
		case StaleTerm, StaleEpoch:
			plan.Rejected = append(plan.Rejected, Reject{LSN: record.LSN, Reason: decision})
		case SkipOtherRange, SkipReplayed:
		}
	}
	return plan
}
