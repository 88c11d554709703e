package jsonform

import (
	"cmp"
	"fmt"

	"github.com/rangestore/rangestore/kv"
)

// Span is the form of a [kv.Span]. An empty end is open.
type Span struct {
	Start       *string `json:"start,omitempty"`
	StartBase64 []byte  `json:"start_base64,omitempty"`
	End         *string `json:"end,omitempty"`
	EndBase64   []byte  `json:"end_base64,omitempty"`
}

// SpanOf returns the form of span.
func SpanOf(span kv.Span) Span {
	if string(span.End) == kv.Reserved {
		span.End = nil
	}
	var form Span
	form.Start, form.StartBase64 = textOrBase64(span.Start)
	form.End, form.EndBase64 = textOrBase64(span.End)
	return form
}

// Position is the form of a [kv.Position], which converts to it.
type Position struct {
	RangeID       uint64 `json:"range_id"`
	AppliedLSN    uint64 `json:"applied_lsn"`
	AcceptedTerm  uint64 `json:"accepted_term"`
	AcceptedEpoch uint64 `json:"accepted_epoch"`
}

// Range is the form of a [kv.Range].
type Range struct {
	RangeID uint64 `json:"range_id"`
	Span
	// Holder is empty if, and only if, the range is not leased.
	Holder       string       `json:"holder"`
	Session      kv.SessionID `json:"session,omitempty"`
	Fence        string       `json:"fence,omitempty"`
	Guarded      bool         `json:"guarded"`
	Position     Position     `json:"position"`
	Horizon      uint64       `json:"horizon"`
	Keys         int64        `json:"keys"`
	Bytes        int64        `json:"bytes"`
	Estimated    bool         `json:"estimated,omitempty"`
	HistoryBytes int64        `json:"history_bytes"`
}

// RangeOf returns the form of r.
func RangeOf(r kv.Range) Range {
	form := Range{
		RangeID: r.ID, Span: SpanOf(r.Span), Session: r.Holder, Guarded: r.Guarded,
		Position: Position(r.Position), Horizon: r.Horizon,
		Keys: r.Keys, Bytes: r.Bytes, Estimated: r.Estimated, HistoryBytes: r.HistoryBytes,
	}
	if r.Holder != 0 {
		form.Holder = holderOf(r.Holder, r.HolderName)
		form.Fence = r.Fence().String()
	}
	return form
}

// holderOf names a session, or returns "" for none.
func holderOf(session kv.SessionID, name string) string {
	if session == 0 {
		return ""
	}
	return cmp.Or(name, fmt.Sprintf("session %d", session))
}

// Fence is the form of a [kv.Fence], both whole and in parts.
type Fence struct {
	Fence   string `json:"fence"`
	RangeID uint64 `json:"range_id"`
	Term    uint64 `json:"term"`
	Epoch   uint64 `json:"epoch"`
}

// FenceOf returns the form of f.
func FenceOf(f kv.Fence) Fence {
	return Fence{Fence: f.String(), RangeID: f.RangeID, Term: f.Term, Epoch: f.Epoch}
}
