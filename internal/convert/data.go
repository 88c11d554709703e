// Package convert maps between the types of package kv and their wire forms.
// Functions named for a kv type decode and share the message's bytes. Those
// that end in PB encode.
package convert

import (
	"bytes"
	"time"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// Each converts every element, and returns nil for none.
func Each[From, To any](from []From, convert func(From) To) []To {
	if len(from) == 0 {
		return nil
	}
	to := make([]To, len(from))
	for i, element := range from {
		to[i] = convert(element)
	}
	return to
}

// Span decodes a span.
func Span(s *kvpb.Span) kv.Span {
	return kv.Span{Start: s.GetStart(), End: s.GetEnd()}
}

// SpanPB encodes a copy of a span.
func SpanPB(s kv.Span) *kvpb.Span {
	return &kvpb.Span{Start: bytes.Clone(s.Start), End: bytes.Clone(s.End)}
}

// Item decodes an item.
func Item(i *kvpb.Item) kv.Item {
	return kv.Item{
		Key: i.GetKey(), Value: i.GetValue(),
		CreateLSN: i.GetCreateLsn(), ModLSN: i.GetModLsn(), Version: i.GetVersion(),
		Session: kv.SessionID(i.GetSession()),
	}
}

// Fence decodes a fence.
func Fence(f *kvpb.Fence) kv.Fence {
	return kv.Fence{RangeID: f.GetRangeId(), Term: f.GetTerm(), Epoch: f.GetEpoch()}
}

// FencePB encodes a fence.
func FencePB(f kv.Fence) *kvpb.Fence {
	return &kvpb.Fence{RangeId: f.RangeID, Term: f.Term, Epoch: f.Epoch}
}

// Position decodes a position.
func Position(p *kvpb.RangeStreamPosition) kv.Position {
	return kv.Position{
		RangeID: p.GetRangeId(), AppliedLSN: p.GetAppliedLsn(),
		AcceptedTerm: p.GetAcceptedTerm(), AcceptedEpoch: p.GetAcceptedEpoch(),
	}
}

// PositionPB encodes a position.
func PositionPB(p kv.Position) *kvpb.RangeStreamPosition {
	return &kvpb.RangeStreamPosition{
		RangeId: p.RangeID, AppliedLsn: p.AppliedLSN,
		AcceptedTerm: p.AcceptedTerm, AcceptedEpoch: p.AcceptedEpoch,
	}
}

// Range decodes a range.
func Range(r *kvpb.Range) kv.Range {
	return kv.Range{
		ID: r.GetPosition().GetRangeId(), Span: Span(r.GetSpan()),
		Position: Position(r.GetPosition()), Horizon: r.GetHorizon(),
		Holder: kv.SessionID(r.GetHolder()), HolderName: r.GetHolderName(), Guarded: r.GetGuarded(),
		Keys: r.GetKeys(), Bytes: r.GetBytes(), Estimated: r.GetEstimated(), HistoryBytes: r.GetHistoryBytes(),
		Records: r.GetRecords(),
	}
}

// Session decodes a session.
func Session(s *kvpb.Session) kv.Session {
	return kv.Session{
		ID: kv.SessionID(s.GetId()), Name: s.GetName(), Metadata: s.GetMetadata(),
		TTL:  time.Duration(s.GetTtlMs()) * time.Millisecond,
		Keys: int(s.GetKeys()), Leases: int(s.GetLeases()),
	}
}
